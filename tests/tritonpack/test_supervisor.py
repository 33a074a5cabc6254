"""`tritonpack serve` as a process: how it starts, fails and stops."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import urllib3

import tritonpack
from tests import checkpoints
from tests.conftest import ROOT, build_into, command
from tritonpack.errors import ServerFailed, StartError
from tritonpack.repository.layout import find
from tritonpack.serve.binary import find_triton
from tritonpack.serve.control import Control
from tritonpack.serve.ports import Ports, settle
from tritonpack.serve.process import TritonProcess, state
from tritonpack.serve.supervisor import Server, Settings
from tritonpack_client import Client, Overloaded, Unauthorized
from tritonpack_loadtest import LoadTest, Outcome, run

FREE_PORTS = ["--http-port", "0", "--grpc-port", "0", "--metrics-port", "0"]


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    """A model for which a request is real work."""
    root = tmp_path_factory.mktemp("slow")
    folder = checkpoints.save(root / "model", hidden_size=256, intermediate_size=1024, num_hidden_layers=3)
    build_into(root / "repository", folder)
    return root / "repository"


@contextmanager
def serving(repository, *more, **environment):
    words = [sys.executable, "-m", "tritonpack", "serve", "--repository", repository, *FREE_PORTS, *more]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with subprocess.Popen(words, env=os.environ | environment, **pipes) as process:
        try:
            said = ""
            while "Ready" not in said:
                said += process.stdout.readline() or pytest.fail(said)
            family = psutil.Process(process.pid).children(recursive=True)
            regions = {each.path for p in family for each in p.memory_maps() if each.path.startswith("/dev/shm/")}
            urls = dict(re.findall(r"(\w+) +(\w+://\S+)", said))
            yield SimpleNamespace(process=process, urls=urls, family=family, regions=regions)
        finally:
            process.terminate()


def assert_gone(server):
    deadline = time.monotonic() + 20
    while any(state(each) != psutil.STATUS_ZOMBIE for each in server.family):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert len(server.regions) >= 3
    assert not any(Path(region).exists() for region in server.regions)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_answers_work_in_flight_and_leaves_nothing(number, slow):
    body = {"inputs": [{"name": "text", "datatype": "BYTES", "shape": [200, 1], "data": ["the " * 150] * 200}]}
    with serving(slow) as server, ThreadPoolExecutor() as pool:
        assert urllib3.request("GET", server.urls["health"]).status == 200
        url = f"{server.urls['HTTP']}/v2/models/tiny/infer"
        replies = [pool.submit(urllib3.request, "POST", url, json=body, timeout=120) for _ in range(4)]
        while (
            urllib3.request("GET", f"{server.urls['HTTP']}/v2/models/tiny_v1_tokenize/stats").json()["model_stats"][0][
                "inference_count"
            ]
            < 4 * 200
        ):
            time.sleep(0.01)
        assert not all(reply.done() for reply in replies)
        server.process.send_signal(number)
        assert [reply.result().status for reply in replies] == [200] * 4
        assert server.process.wait(30) == 0
    assert_gone(server)


@pytest.mark.quiet
def test_during_the_stop_delay_it_is_unready_and_still_answers(slow):
    with serving(slow, "--stop-delay-seconds", "4") as server:
        server.process.terminate()
        while urllib3.request("GET", server.urls["health"]).status == 200:
            time.sleep(0.01)
        assert (
            urllib3.request("POST", f"{server.urls['HTTP']}/v2/models/tiny/generate", json={"text": "a"}).status == 200
        )
        assert server.process.wait(30) == 0


def test_a_client_takes_a_stopping_server_for_a_busy_one(slow):
    with Server(Settings(slow)) as server:
        server._control.unload(server.models)
        for url in (server.http_url, server.grpc_url):
            with pytest.raises(Overloaded):
                Client("tiny", url, timeout=1).classify("a")


def test_a_killed_supervisor_takes_triton_with_it(slow):
    with serving(slow) as server:
        server.process.kill()
    assert_gone(server)


@pytest.mark.parametrize(("step", "number"), [("encode", signal.SIGKILL), ("decode", signal.SIGSTOP)])
def test_a_lost_worker_ends_the_server(step, number, slow):
    with serving(slow) as server:
        (worker,) = (each for each in server.family if f"tiny_v1_{step}" in each.cmdline()[1])
        worker.send_signal(number)
        assert server.process.wait(30) == 1
        assert "one of its workers" in server.process.stdout.read()
    assert_gone(server)


def test_a_hung_worker_ends_the_server(slow, tmp_path):
    repository = shutil.copytree(slow, tmp_path / "repository")
    with (repository / "tiny_v1_decode/1/model.py").open("a") as shim:
        shim.write(
            "import os, time\nexecute = TritonPythonModel.execute\nTritonPythonModel.execute = "
            f"lambda *given: time.sleep(600 * os.path.exists({str(tmp_path / 'hang')!r})) or execute(*given)\n"
        )
    with Server(Settings(repository, pulse=0.3)) as server:
        (tmp_path / "hang").touch()
        with pytest.raises(ServerFailed, match="tiny_v1 has stopped answering"):
            server.watch()
        assert urllib3.request("GET", f"http://127.0.0.1:{server.ports.health}/ready").status == 503


@pytest.mark.quiet
def test_overload_is_refused_and_the_server_recovers(slow, tmp_path):
    (tmp_path / "long.txt").write_text("the " * 150)
    trial = find(slow, "tiny").manifest().variants[0].trials[0]
    with Server(Settings(slow, p99_ms=100)) as server:
        # These texts are several times as long as those that the build timed.
        test = LoadTest(model="tiny", url=server.http_url, samples=tmp_path / "long.txt", timeout_ms=20_000, warmup=0)
        flood = run(test.model_copy(update={"rate": min(trial.texts_per_second, 2000), "duration": 2}))
        after = run(test.model_copy(update={"rate": 10, "duration": 1}))
    assert {record.outcome for record in flood.records} == {Outcome.OK, Outcome.REFUSED}
    assert {record.outcome for record in after.records} == {Outcome.OK}


def test_chinese_in_the_c_locale(zoo, tmp_path):
    plain = {"LANG": "C", "LC_ALL": "C"}
    words = ["build", zoo.folders["classify"], "--name", "tiny", "--repository", tmp_path / "模型", "--no-verify"]
    assert command(*words, env=os.environ | plain).returncode == 0
    (expected,) = tritonpack.load("classify", zoo.repository).classify("这部电影")
    # As if the checkout lay in a folder with such a name.
    code = shutil.copytree(ROOT / "ensemble", tmp_path / "代码")
    with serving(tmp_path / "模型", PYTHONPATH=str(code), **plain) as server:
        done = command("infer", "tiny", "这部电影", "--url", server.urls["gRPC"], env=os.environ | plain)
    assert f'"label": "{expected.label}"' in done.stdout


def test_a_busy_port_gives_one_message(slow):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = command("serve", "--repository", slow, *FREE_PORTS, "--grpc-port", port)
    assert done.returncode == 2
    assert done.stderr == f"Error: Port {port} is already in use. Stop what holds it, or give another --grpc-port.\n"


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("tiny_v1_encode/1/fp32.weights", "模型/tiny_v1_encode/1/fp32.weights is missing or damaged. Copy"),
        ("tiny_v1_decode/1/model.py", "SyntaxError"),
        ("tiny_v1_tokenize/config.pbtxt", "模型/tiny_v1_tokenize/config.pbtxt is missing or damaged"),
    ],
)
def test_a_model_that_cannot_load_gives_one_message(file, message, slow, tmp_path):
    repository = shutil.copytree(slow, tmp_path / "模型")
    (repository / file).write_text("not what it was")
    done = command("serve", "--repository", repository, *FREE_PORTS)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert message in done.stderr


def test_a_worker_that_dies_while_loading_does_not_hang_the_start(slow, tmp_path):
    repository = shutil.copytree(slow, tmp_path / "repository")
    (repository / "tiny_v1_encode/1/model.py").write_text("import os\nos.kill(os.getpid(), 9)\n")
    done = command("serve", "--repository", repository, *FREE_PORTS)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)


def test_a_key_is_needed_once_one_is_set_and_beyond_loopback(slow, tmp_path):
    with pytest.raises(StartError, match="TRITONPACK_API_KEY"):
        Server(Settings(slow, host="0.0.0.0"))
    with pytest.raises(StartError, match="only on loopback"):
        Server(Settings(slow, host="0.0.0.0", allow_keyless=True))._binary(tmp_path)
    with Server(Settings(slow, key="s3cret=")) as server:
        for url in (server.http_url, server.grpc_url):
            assert Client("tiny", url, key="s3cret=").classify("a")
            with pytest.raises(Unauthorized, match="Give the server's key"):
                Client("tiny", url, key="wrong").classify("a")


def test_the_live_version_and_the_one_before_are_served(zoo, tmp_path):
    for task in ("ner", "embed", "classify"):
        build_into(tmp_path, zoo.folders[task])
    assert list(Server(Settings(tmp_path, names=["tiny_v1"])).models) == ["tiny_v1"]
    with Server(Settings(tmp_path)) as server:
        tasks = {name: Client(name, server.http_url).describe().task.name for name in server.models}
    assert tasks == {"tiny_v2": "embed", "tiny": "classify", "tiny_v3": "classify"}


def test_a_plain_tritonserver_serves_a_moved_repository(slow, tmp_path):
    repository, binary = shutil.copytree(slow, tmp_path / "elsewhere"), find_triton(tmp_path)
    port = settle("127.0.0.1", Ports()).http
    flags = [f"--model-repository={repository}", "--model-control-mode=explicit", "--load-model=tiny"]
    flags += ["--http-address=127.0.0.1", f"--http-port={port}", "--allow-grpc=false", "--allow-metrics=false"]
    with closing(TritonProcess([*binary.command, *flags], binary.environment, print, verbose=True)) as triton:
        while not Control("127.0.0.1", port, None).ready():
            assert triton.running()
            time.sleep(0.1)
        (answer,) = Client("tiny", f"http://127.0.0.1:{port}").classify("a film")
    assert answer.scores == pytest.approx(tritonpack.load("tiny", slow).classify("a film")[0].scores, abs=1e-5)
