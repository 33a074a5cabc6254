"""The real Triton on loopback, serving the puppet model as itself, and under the name of each task."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from tritonclient.grpc.model_config_pb2 import TYPE_FP32, TYPE_STRING, ModelConfig

from tritonpack.serve.binary import find_triton
from tritonpack_client.endpoint import KEY_HEADER
from tritonpack_client.tasks import CLASSIFY, TASKS

KEY = "the-puppets-key"
fetch = build_opener(ProxyHandler({})).open


@dataclass(frozen=True)
class Server:
    http: str
    grpc: str
    metrics: str
    pid: int


def free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_until(condition, seconds=90):
    """The first true value of `condition`, which may fail to connect until then."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if value := condition():
                return value
        time.sleep(0.05)
    raise TimeoutError(f"{condition} did not hold in {seconds} s")


def _config(name, task, **fields):
    inputs = [{"name": n, "data_type": TYPE_STRING, "dims": [1], "optional": n in task.optional} for n in task.inputs]
    return ModelConfig(
        name=name,
        max_batch_size=256,
        input=inputs,
        output=[{"name": "score", "data_type": TYPE_FP32, "dims": [1]}],
        parameters={"task": {"string_value": task.name}},
        **fields,
    )


def _write_repository(folder):
    configs = [
        _config("puppet", CLASSIFY, backend="python", dynamic_batching={}, instance_group=[{"kind": "KIND_CPU"}])
    ]
    for task in TASKS.values():
        inputs = dict(zip(CLASSIFY.inputs, task.inputs, strict=False))
        step = {"model_name": "puppet", "model_version": -1, "input_map": inputs, "output_map": {"score": "score"}}
        configs.append(_config(task.name, task, platform="ensemble", ensemble_scheduling={"step": [step]}))
    for config in configs:
        (folder / config.name / "1").mkdir(parents=True)
        (folder / config.name / "config.pbtxt").write_text(str(config))
    shutil.copy(Path(__file__).with_name("puppet_model.py"), folder / "puppet" / "1" / "model.py")


@contextmanager
def serve_puppet(folder):
    _write_repository(folder / "models")
    binary = find_triton(folder)
    ports = dict(zip(("http", "grpc", "metrics"), free_ports(3), strict=True))
    command = [
        *binary.command,
        f"--model-repository={folder / 'models'}",
        *(f"--{name}-port={port}" for name, port in ports.items()),
        *(f"--{name}-address=127.0.0.1" for name in ports),
        f"--http-restricted-api=inference,model-config:{KEY_HEADER}={KEY}",
        f"--grpc-restricted-protocol=inference,model-config:{KEY_HEADER}={KEY}",
        "--exit-timeout-secs=8",  # With none, it ends before the model unloads, and leaves its shared memory behind.
    ]
    log = folder / "triton.log"
    with log.open("w") as output:
        triton = subprocess.Popen(command, env=binary.environment, stdout=output, stderr=output, process_group=0)
    try:
        metrics = f"http://127.0.0.1:{ports['metrics']}/metrics"  # The last of the three to listen.
        wait_until(lambda: triton.poll() is not None or fetch(metrics, timeout=5).read())
        if triton.poll() is not None:
            raise RuntimeError(log.read_text())
        yield Server(f"http://127.0.0.1:{ports['http']}", f"grpc://127.0.0.1:{ports['grpc']}", metrics, triton.pid)
    finally:
        triton.terminate()
        with suppress(subprocess.TimeoutExpired):
            triton.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(triton.pid, signal.SIGKILL)
        triton.wait()
