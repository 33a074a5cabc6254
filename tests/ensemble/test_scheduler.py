"""The scheduler, on an engine that runs a batch only when the test lets it."""

import threading
import time
from queue import SimpleQueue

import numpy as np
import pytest

from tritonpack_ensemble import scheduler as module
from tritonpack_ensemble.admission import CROWD, Flood
from tritonpack_ensemble.backlog import Backlog, Job
from tritonpack_ensemble.engine import Candidate, Output
from tritonpack_ensemble.errors import Expired, Overloaded, Stuck
from tritonpack_ensemble.manifest import Behaviour, Limits, Manifest, Signature, Source
from tritonpack_ensemble.providers import DEFAULT
from tritonpack_ensemble.scheduler import EncoderScheduler
from tritonpack_ensemble.sequences import Tokens
from tritonpack_ensemble.tuning import Tuning


class Rig:
    """A token takes 1 ms by the scheduler's clock. Until `finish`, the engine holds job 0 and any but job 7."""

    threads, candidate = 1, Candidate(None, DEFAULT)

    def __init__(self, monkeypatch, limits, first, **tuning):
        self.now, self.batches, self.outcomes = 1.0, [], {}
        self.entered, self.free = SimpleQueue(), threading.Event()
        monkeypatch.setattr(module, "time", self)
        manifest = Manifest(
            source=Source(model=""),
            behaviour=Behaviour(task="", max_tokens=512),
            signature=Signature(packed=True, inputs={}, outputs=(), per_token=False, vocabulary=9, token_types=1),
            limits=limits or Limits(),
        )
        self.scheduler = EncoderScheduler(manifest, self, 1, tuning=Tuning(**tuning))
        self.free.set()
        self.add(-1, 500)
        while -1 not in self.outcomes:
            time.sleep(0.001)
        self.free.clear()
        self.add(0, first)
        for _ in range(2):
            self.entered.get()

    def monotonic(self):
        return self.now

    def run(self, sequences):
        self.entered.put(None)
        if sequences[0].ids[0] != 7:
            self.free.wait()
        self.batches.append([each.ids[0] for each in sequences])
        self.now += sum(len(each.ids) for each in sequences) / 1000
        if 13 in self.batches[-1]:
            raise RuntimeError
        return Output([np.array([[len(each.ids)]]) for each in sequences], 0)

    def add(self, name, *lengths, **options):
        sequences = [Tokens([name] * length, length) for length in lengths]
        self.scheduler.admit(Job(sequences, lambda outcome: self.outcomes.update({name: outcome}), self.now, **options))

    def finish(self):
        self.free.set()
        self.scheduler.close()
        return self.batches[2:]


@pytest.fixture
def rig(monkeypatch):
    made = []
    yield lambda limits=None, first=10, **tuning: made.append(Rig(monkeypatch, limits, first, **tuning)) or made[-1]
    made[-1].finish()


def test_what_waits_is_batched_and_answered_in_its_own_order(rig):
    rig = rig()
    rig.add(1, 30, 5, 12)
    rig.add(2, 7)
    assert [sorted(batch) for batch in rig.finish()] == [[1, 1, 1, 2]]
    assert (rig.outcomes[1].tolist(), rig.outcomes[2].tolist()) == ([[30], [5], [12]], [[7]])


@pytest.mark.parametrize(("delay", "expected"), [(0.008, [2, 1, 3]), (0, [1, 2, 3])])
def test_short_passes_long_until_long_is_due(delay, expected):
    backlog, order = Backlog(padded=False), []
    for name, length, arrival in ((1, 400, 0), (2, 10, 0), (3, 10, 3.2)):
        backlog.add(Job([Tokens([name] * length, 0)], print, arrival), 512, delay)
    while backlog:
        order += [piece.job.sequences[0].ids[0] for piece in backlog.take(512, only_short=False)]
    assert order == expected


def test_short_does_not_wait_for_a_long_one_that_is_running(rig):
    rig = rig(first=400)
    rig.add(7, 10)
    rig.entered.get(timeout=30)
    while 7 not in rig.outcomes:
        time.sleep(0.001)
    assert 0 not in rig.outcomes


def test_bulk_yields_and_never_causes_a_live_refusal(rig):
    rig = rig(p99_ms=100)
    rig.add(1, *[10] * 500, bulk=True)
    rig.now += 5
    rig.add(2, 10)
    assert rig.finish()[0] == [2]
    assert len(rig.outcomes[1]) == 500


def admitted(rig, count, **options):
    for name in range(100, 100 + count):
        try:
            rig.add(name, 10, **options)
        except Overloaded:
            return name - 100
    return count


def test_what_would_miss_the_sla_is_refused(rig):
    rig = rig(p99_ms=104)
    assert admitted(rig, 100) == 13  # With the 10 ms that are running, the next would take 150 ms: over 1.4 SLAs.


def test_after_a_refusal_only_what_is_safe_is_admitted_for_a_while(rig):
    rig = rig(p99_ms=104)
    assert admitted(rig, 100) == 13
    rig.add(1, 2)  # It passes them all.
    with pytest.raises(Overloaded):
        rig.now += 0.1
        rig.add(2, 2)
    rig.now += 1
    rig.add(3, 2)


def test_without_a_stated_sla_a_crowd_is_served(rig):
    assert admitted(rig(), 100) == CROWD - 1


def test_what_would_miss_its_own_timeout_is_refused(rig):
    rig = rig()
    assert admitted(rig, 100, deadline=rig.now + 0.105) == 9


@pytest.mark.parametrize(("limits", "expected"), [(Limits(queue_requests=5), 5), (Limits(queue_tokens=75), 7)])
def test_the_queue_is_bounded(limits, expected, rig):
    assert admitted(rig(limits), 100, bulk=True) == expected


def test_work_past_its_deadline_is_not_run(rig):
    rig = rig()
    rig.add(1, 10, deadline=rig.now + 1)
    rig.add(2, 10)
    rig.now += 2
    rig.add(3, 10)
    assert rig.finish() == [[2, 3]]
    assert isinstance(rig.outcomes[1], Expired)


def test_a_failed_batch_fails_only_its_own_jobs(rig):
    rig = rig()
    rig.add(13, 200, 200)
    rig.add(1, 500)
    assert rig.finish() == [[13], [1]]
    assert (type(rig.outcomes[13]), rig.outcomes[1].tolist()) == (RuntimeError, [[500]])


def test_a_stuck_engine_is_not_taken_for_overload(rig):
    rig = rig()
    rig.now += 1000
    with pytest.raises(Stuck):
        rig.add(1, 10)


def test_a_flood_is_shed_only_once_a_queues_worth_has_passed_and_only_until_it_ebbs():
    flood = Flood(Limits(rows=1024, queue_requests=2000))
    assert not any(flood.sheds(100) for _ in range(100))
    assert [flood.sheds(size) for size in (1000, 1000, 1000, 300, 10, 1000)] == [False, False, True, True, False, False]
