import shutil

import pytest

from tests.conftest import snapshot
from tritonpack.repository.layout import find
from tritonpack.repository.pbtxt import read_tuning
from tritonpack.repository.publish import store_tuning
from tritonpack.serve.supervisor import Server, Settings
from tritonpack.tune.bench import Bench
from tritonpack.tune.search import changes, search
from tritonpack.tune.tuner import replicas
from tritonpack_client import Client
from tritonpack_ensemble.tuning import Tuning

CURRENT = Tuning(p99_ms=100)
UNUSUAL = Tuning(p99_ms=80, threads=2, batch_tokens=64, row_length=32, preferred_batch_sizes=(4,))


class Imagined:
    """Two threads and rows of 32 each shorten the tail. Whether capacity follows is up to the test."""

    def __init__(self, gain):
        self.gain = gain

    def tail_ms(self, tuning, rate):
        return 200 - 50 * (tuning.threads == 2) - 50 * (tuning.row_length == 32) - 5 * (tuning.batch_tokens == 128)

    def capacity(self, tuning, guess, budget_seconds, seed):
        return 100 if tuning == CURRENT else 100 * self.gain


@pytest.mark.parametrize(
    ("gain", "expected"), [(1.2, Tuning(p99_ms=100, threads=2, row_length=32)), (1.02, CURRENT), (0.5, CURRENT)]
)
def test_a_winner_must_win_a_second_time(gain, expected):
    tuned = search(Imagined(gain), CURRENT, list(changes(4, packed=True)), 50, 600, print)
    assert (tuned.tuning, tuned.improved, tuned.untried) == (expected, expected != CURRENT, 0)


def test_the_budget_ends_the_search():
    tuned = search(Imagined(2), CURRENT, list(changes(4, packed=True)), 50, 0, print)
    assert (tuned.improved, tuned.untried) == (False, 11)


def test_replicas_keep_headroom():
    assert [replicas(rate, 500) for rate in (1, 400, 401)] == [1, 1, 2]


def test_a_trial_runs_on_a_real_server_and_leaves_the_repository_alone(zoo):
    before = snapshot(zoo.repository)
    assert (
        Bench(find(zoo.repository, "embed"), None, 2000, 1).tail_ms(UNUSUAL.model_copy(update={"p99_ms": 2000}), 100)
        < 6000
    )
    assert snapshot(zoo.repository) == before


def test_stored_settings_change_one_file_and_no_answer(zoo, served, tmp_path):
    repository = shutil.copytree(zoo.repository, tmp_path / "repository")
    store_tuning(find(repository, "classify"), UNUSUAL)
    changed = dict(snapshot(repository).items() - snapshot(zoo.repository).items())
    assert list(changed) == ["classify_v1_encode/config.pbtxt"]
    assert b"preferred_batch_size: [4]" in changed["classify_v1_encode/config.pbtxt"]
    assert read_tuning(find(repository, "classify")) == UNUSUAL
    texts = [f"a film {'and ' * n}" for n in range(40)]
    with Server(Settings(repository, names=["classify"])) as server:
        found, expected = ([a.score for a in Client("classify", s.http_url).classify(texts)] for s in (server, served))
    assert found == pytest.approx(expected, abs=1e-5)
