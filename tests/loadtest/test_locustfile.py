"""loadtest/locustfile.py under plain `locust`."""

import json
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlencode

import psutil
import pytest

from tests.loadtest.puppet_server import fetch, free_ports, wait_until

LOCUST = [sys.executable, "-m", "locust", "-f", str(Path(__file__).parents[2] / "loadtest" / "locustfile.py")]
TEST = ["--model", "classify", "--rate", "100", "--warmup", "0", "--report", "out"]


@pytest.fixture
def locust():
    with ExitStack() as started:

        def start(*flags):
            process = started.enter_context(subprocess.Popen([*LOCUST, *map(str, flags)], stdin=subprocess.DEVNULL))
            started.callback(process.kill)
            return process

        yield start


def written_report():
    with suppress(OSError):
        Path("out/report.html").stat()  # Written last.
        return json.loads(Path("out/report.json").read_text())


def listening(process):
    return {found.laddr.ip for found in psutil.Process(process.pid).net_connections() if found.status == "LISTEN"}


def test_104_ms_exits_1_though_locust_rounds_it_to_100(locust, server, texts):
    process = locust("--headless", "--host", server.http, *TEST, "--duration", 1, "--samples", texts("!delay 104"))
    assert process.wait(90) == 1
    assert written_report()["p99_ms"] >= 104


def test_a_server_that_is_down_exits_1_and_bad_input_2(locust, down_url):
    down = locust("--headless", "--host", down_url, *TEST)
    bad = locust("--headless", "--host", down_url, *TEST, "--p99-ms", "fast")
    assert (down.wait(90), bad.wait(90)) == (1, 2)
    assert written_report()["passed"] is False


def test_workers_share_one_schedule(locust, server):
    [port] = free_ports(1)
    flags = ["--master", "--master-bind-port", port, "--expect-workers", 2, "--duration", 2, "--p99-ms", 5000]
    master = locust("--headless", "--host", server.grpc, *TEST, *flags, "--json-file", "counted")
    assert wait_until(lambda: listening(master)) <= {"127.0.0.1", "::ffff:127.0.0.1"}
    workers = [locust("--worker", "--master-port", port) for _ in range(2)]
    assert [process.wait(90) for process in (master, *workers)] == [0, 0, 0]
    assert (written_report()["requests"], written_report()["errors"]) == (200, 0)
    assert [entry["num_requests"] for entry in json.loads(Path("counted.json").read_text())] == [200]


def test_the_web_page_is_on_loopback_and_runs_test_after_test(locust, server):
    [port] = free_ports(1)
    process = locust("--web-port", port, *TEST)
    page = f"http://127.0.0.1:{port}"

    def state():
        return json.load(fetch(f"{page}/stats/requests"))["state"]

    def start(seconds):
        fetch(f"{page}/swarm", urlencode({"host": server.http, "duration": seconds, "p99_ms": 5000}).encode())

    assert wait_until(lambda: listening(process)) == {"127.0.0.1"}
    start(600)
    wait_until(lambda: state() == "running")
    fetch(f"{page}/stop", b"")
    assert "stopped before the schedule's end" in wait_until(written_report)["checks"][0]["detail"]
    start(1)
    report = wait_until(lambda: (report := written_report()) and report["seconds"] == 1 and report)
    assert (report["requests"], report["errors"]) == (100, 0)
