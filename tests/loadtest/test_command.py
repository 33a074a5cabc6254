"""`tritonpack loadtest`, as a user runs it."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.loadtest.puppet_server import KEY, wait_until

COMMAND = [str(Path(sys.executable).with_name("tritonpack")), "loadtest", "classify"]


def loadtest(*flags):
    return subprocess.run([*COMMAND, *map(str, flags)], capture_output=True, text=True, timeout=120)


def test_a_healthy_server_passes(server):
    done = loadtest("--url", server.http, "--rate", 250, "--duration", 2, "--p99-ms", 5000)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "ms against an SLA of 5000 ms" in done.stdout


def test_errors_fail_and_neither_text_nor_key_is_written(server, texts, tmp_path):
    flags = ["--samples", texts("!fail my-diagnosis"), "--rate", 100, "--duration", 1, "--warmup", 0]
    done = loadtest("--url", server.http, *flags, "--report", "out")
    written = [done.stdout + done.stderr, *(file.read_text(encoding="utf-8") for file in (tmp_path / "out").iterdir())]
    assert (done.returncode, len(written)) == (1, 4)
    for text in written:
        assert "100 error 500" in text
        assert "my-diagnosis" not in text and KEY not in text


def test_a_server_that_is_down_exits_1_with_a_report(down_url, tmp_path):
    assert loadtest("--url", down_url, "--report", "out").returncode == 1
    assert json.loads((tmp_path / "out" / "report.json").read_text())["passed"] is False


def test_bad_input_exits_2_with_its_cause(down_url):
    done = loadtest("--url", down_url, "--rate", -1)
    assert done.returncode == 2
    assert "--rate should be greater than 0" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_command(server, ending):
    with subprocess.Popen([*COMMAND, "--url", server.http, "--duration", "600"], stderr=subprocess.PIPE) as command:
        try:
            [child] = wait_until(psutil.Process(command.pid).children)
            wait_until(child.net_connections)
            assert KEY not in " ".join(child.cmdline())
            command.send_signal(ending)
            # The child shares this pipe, so it closes only when both have ended.
            assert b"Traceback" not in command.communicate(timeout=60)[1]
        finally:
            command.kill()
    assert command.returncode != 0
