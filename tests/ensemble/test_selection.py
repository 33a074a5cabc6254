"""What serves on a host other than the one that built it."""

import dataclasses
import time

import pytest

from tests import checkpoints
from tests.conftest import build_into
from tests.machines import write_tree
from tritonpack.precision.gate import Gate, answers, open_model
from tritonpack_client.samples import Sample
from tritonpack_ensemble import selection
from tritonpack_ensemble.engine import Candidate, Engine
from tritonpack_ensemble.errors import LoadError
from tritonpack_ensemble.host import this_cpu
from tritonpack_ensemble.pipeline import start_scheduler
from tritonpack_ensemble.providers import DEFAULT
from tritonpack_ensemble.tasks import open_task


@pytest.fixture(scope="module")
def version(tmp_path_factory):
    root = tmp_path_factory.mktemp("selection")
    return build_into(root / "repository", checkpoints.save_embedder(root / "model"), precision=None).version


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def provider(name, delays, error=0.0, held_up=None):
    """Computes in the precisions in `delays`, taking that long, and is off by `error`.
    In the precision `held_up`, it waits as if other processes had the CPU."""

    def spend(precision):
        compute(delays[precision])
        time.sleep(0.05 * (precision == held_up))

    def open_session(use):
        session = DEFAULT.open(use)
        run = session.run
        session.run = lambda *given: spend(use.precision) or [run(*given)[0] * (1 + error)]
        return session

    return dataclasses.replace(DEFAULT, name=name, native=delays.__contains__, open=open_session)


def choose(version, monkeypatch, *providers):
    monkeypatch.setattr(selection, "present_providers", lambda: list(providers))
    said = []
    scheduler = start_scheduler(version, version.manifest().model_copy(update={"host": "another"}), said.append)
    scheduler.close()
    return str(scheduler.engine.candidate), said


def test_the_fastest_here_is_served(version, monkeypatch):
    providers = provider("plain", {"fp32": 0.1}), provider("other", {"fp32": 0.2, "bf16": 0})
    assert choose(version, monkeypatch, *providers) == ("bf16 on the other provider", [])


def test_a_busy_moment_does_not_turn_the_choice(version, monkeypatch):
    noisy = provider("plain", {"fp32": 0.03, "bf16": 0.015}, held_up="bf16")
    assert choose(version, monkeypatch, noisy)[0] == "bf16 on the plain provider"


def test_a_busy_moment_does_not_turn_the_gates_timing(version):
    manifest, samples = version.manifest(), [Sample(1, {"text": "a film"})]
    noisy = provider("plain", {"fp32": 0.03, "bf16": 0.015}, held_up="bf16")
    candidates = [Candidate(variant.model_copy(update={"trials": ()}), noisy) for variant in manifest.variants]
    with open_model(version, manifest, candidates[0]) as model:
        gate = Gate(version, manifest, samples, answers(model, samples))
    fp32, bf16 = (gate.judge([each]).trials[0].texts_per_second for each in candidates)
    assert bf16 > 1.5 * fp32


def test_an_emulated_precision_is_not_served(version, monkeypatch):
    assert choose(version, monkeypatch, provider("plain", {"fp32": 0.05}))[0] == "fp32 on the plain provider"


def test_one_that_misses_its_probes_is_not_served(version, monkeypatch):
    wrong = provider("wrong", {"bf16": 0}, error=0.2)
    chosen, (said,) = choose(version, monkeypatch, provider("plain", {"fp32": 0.05}), wrong)
    assert chosen == "fp32 on the plain provider"
    assert "passes over bf16 on the wrong provider" in said
    with pytest.raises(LoadError, match="answers its probes"):
        choose(version, monkeypatch, provider("wrong", {"fp32": 0, "bf16": 0}, error=float("nan")))


@pytest.mark.parametrize(("machine", "loaded"), [("sapphire-rapids", ["bf16"]), ("genoa", ["bf16", "fp32"])])
def test_what_cannot_win_on_this_cpu_is_not_even_loaded(machine, loaded, version, monkeypatch, tmp_path):
    monkeypatch.setattr(selection, "this_cpu", lambda: this_cpu(write_tree(tmp_path, machine)))
    ranked = [Candidate(variant, DEFAULT) for variant in reversed(version.manifest().variants)]
    monkeypatch.setattr(selection, "by_trials", lambda *_: ranked)
    manifest, started = version.manifest().model_copy(update={"host": "another"}), []

    def start(candidate):
        started.append(candidate.variant.precision)
        return Engine(version, manifest, candidate)

    selection.choose(version, manifest, start, open_task(version, manifest).tokenize(manifest.probes).sequences, print)
    assert started == loaded
