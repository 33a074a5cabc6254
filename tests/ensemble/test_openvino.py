"""Our graphs in OpenVINO's runtime, against the same graphs on the default provider."""

import subprocess
import sys
import threading
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from tests import checkpoints
from tests.conftest import build_into
from tests.tritonpack.test_precision import samples  # noqa: F401
from tritonpack.repository.layout import find
from tritonpack_ensemble import providers, selection
from tritonpack_ensemble.backlog import Job
from tritonpack_ensemble.engine import Candidate, Engine
from tritonpack_ensemble.pipeline import start_scheduler
from tritonpack_ensemble.providers import DEFAULT
from tritonpack_ensemble.sequences import Tokens
from tritonpack_ensemble.tuning import Tuning

OPENVINO = replace(providers.OPENVINO, native=lambda precision: precision != "fp32")
"""Even where it is slow."""
pytestmark = pytest.mark.skipif(not OPENVINO.present(), reason="OpenVINO is installed only on x86-64.")
SEQUENCES = [Tokens(list(range(5, 5 + length)), length) for length in (1, 3, 7, 16, 17, 33, 40)]


@pytest.fixture(autouse=True)
def _on_any_cpu(monkeypatch):
    monkeypatch.setattr(selection, "present_providers", lambda: [DEFAULT, OPENVINO])


@pytest.fixture
def int8(samples, tmp_path):  # noqa: F811
    model = checkpoints.save_embedder(tmp_path / "model")
    return build_into(tmp_path / "repository", model, precision="int8", samples=samples).version


@pytest.mark.parametrize(("family", "pooling"), [("bert", "cls"), ("mpnet", "mean"), ("modernbert", "mean")])
def test_it_passes_the_gate_and_threads_get_their_own_answers(family, pooling, samples, tmp_path):  # noqa: F811
    model = checkpoints.save_embedder(tmp_path / "model", family, pooling)
    version = build_into(tmp_path / "repository", model, precision=None, samples=samples).version
    manifest = version.manifest()
    lower = manifest.variants[1:]
    assert not selection.trial_on(lower[-1], OPENVINO).verdict.failures
    for variant in lower:
        expected = Engine(version, manifest, Candidate(variant, DEFAULT)).probe(SEQUENCES)
        engine, found = Engine(version, manifest, Candidate(variant, OPENVINO), callers=2), {}

        def answer(place, engine=engine, found=found):
            (found[place],) = engine.probe([SEQUENCES[place]])

        threads = [threading.Thread(target=answer, args=(place,)) for place in range(len(SEQUENCES))]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
        for place, states in enumerate(expected):
            assert np.vdot(found[place], states) / np.linalg.norm(found[place]) / np.linalg.norm(states) > 0.995


def test_a_short_text_passes_a_long_one_that_holds_the_only_stream(int8, monkeypatch):
    monkeypatch.setattr(selection, "present_providers", lambda: [OPENVINO])
    manifest, answered = int8.manifest(), threading.Event()
    with closing(start_scheduler(int8, manifest, pytest.fail, Tuning(), cpus=1)) as scheduler:
        session = scheduler.engine._session
        stream = session._idle.get()
        try:
            scheduler.admit(Job([Tokens([5] * 97, 97)], lambda _: None, time.monotonic()))
            while not scheduler._runs:
                time.sleep(0.001)
            scheduler.admit(Job(SEQUENCES[:1], lambda _: answered.set(), time.monotonic()))
            assert answered.wait(30)
        finally:
            session._idle.put(stream)


@pytest.mark.parametrize(
    ("lead", "serving", "chosen"), [(1.2, False, OPENVINO), (1.2, True, DEFAULT), (2, True, OPENVINO)]
)
def test_a_server_takes_it_only_for_a_wide_lead(lead, serving, chosen, zoo):
    manifest = find(zoo.repository, "embed").manifest()
    (variant,) = manifest.variants
    timed = [
        variant.trials[0].model_copy(update={"provider": provider.name, "texts_per_second": speed})
        for provider, speed in ((DEFAULT, 1), (OPENVINO, lead))
    ]
    int8 = variant.model_copy(update={"precision": "int8", "trials": timed})
    assert selection.by_trials(manifest.model_copy(update={"variants": (int8,)}), serving)[0].provider is chosen


def test_its_telemetry_is_never_loaded():
    code = """
import tritonpack_ensemble.openvino_session
from openvino.tools.ovc.telemetry_utils import tm
print(tm.__name__)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip().endswith("telemetry_stub")
