"""Figures join a version's record only if they are that version's, on one server."""

import errno
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conftest import build_into
from tests.lifecycle.test_commands import run
from tritonpack.lifecycle.recording import Recorder, record
from tritonpack.repository.layout import find
from tritonpack.repository.records import Figure, Measured, read_record, record_file
from tritonpack.serve.view import host_kind
from tritonpack.tune import tuner
from tritonpack.tune.search import Tuned
from tritonpack_client import Client
from tritonpack_client.tasks import Status
from tritonpack_ensemble.tuning import Tuning
from tritonpack_loadtest import Check, Gate, LoadTest, Search
from tritonpack_loadtest.report import Step

FIGURE = Figure(rate=10, p99_ms=5)


@pytest.fixture(scope="module")
def report(served):
    """Of 120 requests. A busy host must not decide whether it counts."""
    real = Gate.of(model="classify", url=served.http_url, rate=120, duration=1, warmup=0, p99_ms=20_000).run()
    assert real.traffic == (120, 120)
    return real.model_copy(update={"checks": []})


@pytest.fixture
def copy(zoo, tmp_path):
    return shutil.copytree(zoo.repository, tmp_path / "copy")


def conclude(repository, url, report, requests=120, name="classify"):
    """As if the server had got so many of the report's requests."""
    recorder = Recorder(repository, LoadTest(model=name, url=url))
    with Client(name, url) as client:
        for _ in range(requests):
            client.classify("a")
    return recorder.conclude(report)


def test_a_steady_run_and_a_search_are_recorded_side_by_side(served, copy, report):
    assert conclude(copy, served.http_url, report) == f"Recorded for classify_v1 on {host_kind()}."
    steps = [Step(rate=9, achieved_rate=9, p99_ms=1, failed_checks=[], sent=10, answered=10)] * 2
    search = report.model_copy(update={"search": Search(capacity=345, limited_by="generator", steps=steps)})
    assert conclude(copy, served.grpc_url, search, 20, "classify_v1").startswith("Recorded")
    (line,) = (line for line in run(copy, "versions", "classify").splitlines() if host_kind() in line)
    assert f"{report.p99_ms:,.1f} ms at 120/s" in line and "345/s or more within 20000 ms" in line


def test_what_may_be_anothers_figure_is_not_recorded(served, three, copy, report, tmp_path, monkeypatch):
    assert "counted 60 answers and the test 120" in conclude(copy, served.http_url, report, 60)
    assert "counted 150 answers and the test 120" in conclude(copy, served.http_url, report, 150)
    late = [Check(name="generator", passed=False, detail="")]
    for change in ({"errors": 10}, {"shape": "burst"}, {"checks": late}):
        assert "takes a search, or a steady run" in conclude(copy, served.http_url, report.model_copy(update=change), 0)
    build_into(tmp_path / "other", three.folders[1], "classify")
    assert "does not hold the server's classify_v1" in conclude(tmp_path / "other", served.http_url, report)
    recorder = Recorder(copy, LoadTest(model="classify", url=served.http_url))
    now = Client("classify", served.http_url).status()
    monkeypatch.setattr(Client, "status", lambda _: Status(now.parameters | {"loaded": "again"}, now.answered + 120))
    assert "changed during the test" in recorder.conclude(report)
    assert not list(tmp_path.glob("*/.records"))


def test_tune_records_its_capacity_even_if_nothing_was_better(copy, monkeypatch):
    monkeypatch.setattr(tuner, "search", lambda *_: Tuned(Tuning(), 200, 200, False, 0))
    version, _ = tuner.tune("ner", copy, None, 80, 20, print)
    assert read_record(version) == {host_kind(): Measured(capacity=Figure(rate=200, p99_ms=80))}


def test_writers_at_once_lose_nothing_and_a_record_fits_no_other_version(copy):
    version, hosts = find(copy, "ner"), [f"host {number}" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda host: record(version, host, Measured(latency=FIGURE)), hosts))
    assert sorted(read_record(version)) == hosts
    shutil.copy(record_file(version), record_file(find(copy, "qa")))
    assert read_record(find(copy, "qa")) == {}


def test_a_read_only_repository_is_no_failure(copy, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("os.mkdir", refuse)
    assert "cannot be written (Read-only" in record(find(copy, "ner"), "host", Measured(latency=FIGURE))


def test_recording_needs_nothing_that_the_load_tests_image_lacks():
    lacking = "import sys; sys.modules.update(onnxruntime=None, tokenizers=None, sentencepiece=None, sentencex=None)"
    subprocess.run([sys.executable, "-c", f"{lacking}; import tritonpack.lifecycle.recording"], check=True)
