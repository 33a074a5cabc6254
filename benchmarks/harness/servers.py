"""Each kind of server, started on loopback, and how it is called."""

import base64
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import psutil
from tritonclient.http import InferResult

from benchmarks import traffic
from benchmarks.builds import only
from benchmarks.engines.with_tritonpack import FIELDS
from benchmarks.harness.entrants import Setting
from benchmarks.harness.study import Study
from benchmarks.textbook import recipe
from tritonpack.serve.ports import Ports, settle
from tritonpack.serve.supervisor import Server, Settings

_INFINITY = "import os; os.cpu_count = lambda: 16; from infinity_emb.cli import cli; cli()"
"""Each replica holds three threads of a pool that is sized by the CPUs, so on two CPUs, two replicas never answer."""


@dataclass(frozen=True)
class Endpoint:
    port: int
    pid: int
    request: Callable[[str], bytes]
    read: Callable[[bytes], object] = bytes


def _tritonpack_answer(output: str, body: bytes) -> object:
    _, header_length = json.JSONDecoder().raw_decode(body.decode("latin-1"))
    return InferResult.from_response_body(body, header_length=header_length).as_numpy(output)[0]


@contextmanager
def _tritonpack(study: Study, setting: Setting, p99_ms: float | None) -> Iterator[Endpoint]:
    """The first workload's SLA is the server's default for the task, and is left unstated."""
    name, stated = study.subject.label, None if p99_ms == study.subject.workloads[0].p99_ms else p99_ms
    with only(study.repository, name, setting.precision) as copy, Server(Settings(copy, p99_ms=stated)) as server:
        read = partial(_tritonpack_answer, FIELDS[study.subject.task])
        yield Endpoint(server.ports.http, server.triton.pid, partial(traffic.triton_request, name), read)


@contextmanager
def _triton(study: Study, setting: Setting, _: float | None) -> Iterator[Endpoint]:
    with recipe.serve(study.spec(setting), setting.batch, study.environment().variables(setting.threads)) as server:
        yield Endpoint(*server, partial(traffic.triton_request, study.subject.task))


def _infinity_request(task: str, text: str) -> bytes:
    if task == "embed":
        return traffic.post("/embeddings", {"input": [text], "encoding_format": "base64"})
    return traffic.post("/classify", {"input": [text]})


def _infinity_answer(body: bytes) -> object:
    (found,) = json.loads(body)["data"]
    if isinstance(found, list):
        return [each["score"] for each in sorted(found, key=lambda each: each["label"])]
    return np.frombuffer(base64.b64decode(found["embedding"]), np.float32)


@contextmanager
def _infinity(study: Study, setting: Setting, _: float | None) -> Iterator[Endpoint]:
    environment, port = study.environment(f"infinity-{setting.engine}"), settle("127.0.0.1", Ports()).http
    flags = {
        "host": "127.0.0.1",
        "port": port,
        "engine": setting.engine,
        "device": "cpu",
        "device-id": ",".join(map(str, range(setting.replicas))),
        "batch-size": setting.batch,
        "log-level": "error",
    }
    switches, folder = ["--no-model-warmup", "--no-trust-remote-code"], None
    if setting.engine == "torch":
        dtype = {"fp32": "float32", "bf16": "bfloat16"}.get(setting.precision, setting.precision)
        flags |= {"model-id": study.subject.model, "dtype": dtype}
        # BetterTransformer's fused layer has no int8 form.
        switches += ["--no-bettertransformer"] * (dtype == "int8")
    else:
        # Optimum 2 finds the file that Infinity names only if the path to it is relative.
        folder = study.exported(setting.engine) / f"onnx-{setting.precision}"
        flags |= {"model-id": ".", "served-model-name": "model", "pooling-method": "mean"}
        switches += ["--onnx-disable-optimize"]  # The export already is.
    words = [environment.program(), "-c", _INFINITY, "v2", *switches]
    words += (f"--{key}={each}" for key, each in flags.items())
    with tempfile.TemporaryFile("w+") as log, tempfile.TemporaryDirectory() as home:
        variables = environment.variables(setting.threads) | {"INFINITY_HOME": home}
        child = subprocess.Popen(words, env=variables, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
        try:
            process = psutil.Process(child.pid)
            while not any(each.status == psutil.CONN_LISTEN for each in process.net_connections()):
                time.sleep(0.1)
                if child.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(f"Infinity failed:\n{log.read()[-3000:]}")
            yield Endpoint(port, process.pid, partial(_infinity_request, study.subject.task), _infinity_answer)
        finally:
            child.kill()
            child.wait()


SERVERS = {"tritonpack": _tritonpack, "triton": _triton, "infinity": _infinity}
