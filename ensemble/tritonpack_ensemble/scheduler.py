"""A model's one scheduler: a bounded backlog, and the engine threads that work it off."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from tritonpack_ensemble.admission import OVERLOADED, Admission, Outlook
from tritonpack_ensemble.backlog import Backlog, Job, Piece
from tritonpack_ensemble.cores import Seat
from tritonpack_ensemble.engine import Engine, Runner
from tritonpack_ensemble.errors import Expired, Overloaded, Stuck
from tritonpack_ensemble.manifest import Manifest
from tritonpack_ensemble.providers import DEFAULT
from tritonpack_ensemble.sequences import Floats
from tritonpack_ensemble.tuning import Tuning
from tritonpack_ensemble.widening import Wide

_SHARE_OF_SLA = 0.3
"""How long a batch may take while others are waiting for their answers."""
FEW_SEQUENCES = 8
"""Somebody is waiting on a request with fewer. Without such requests, batches are as large as is useful."""
_SMOOTHING = 0.9
_HURRIED_SECONDS, _STUCK_SECONDS = 5.0, 300.0

Replies = list[tuple[Job, Floats | Exception]]


class Batch(NamedTuple):
    """One run of an engine, for the metrics."""

    requests: int
    """Those that began in this batch."""
    queue_seconds: float
    sequences: int
    tokens: int
    slots: int
    compute_seconds: float

    @staticmethod
    def of(begun: Sequence[Job], start: float, sequences: int, tokens: int, slots: int, end: float) -> "Batch":
        waited = sum(start - job.arrival for job in begun if not job.bulk)
        return Batch(len(begun), waited, sequences, tokens, slots, end - start)


class Appetite(NamedTuple):
    """The batches that suit an engine, in tokens."""

    fewest: int = 96
    """A smaller batch spends its time reading the weights."""
    most: int = DEFAULT.batch_tokens
    row_lengths: tuple[int, ...] = ()
    """The only ones that the engine takes, if it does not take all."""
    on_gpu: bool = False
    seats: int = 0
    """The most sentences in a translator's running batch."""
    ceiling: float = math.inf
    """No sentence joins a running batch of so many tokens, even from a small request."""


class Run(NamedTuple):
    start: float
    tokens: int
    long: bool


class Scheduler(ABC):
    """Runs `engine` on as many threads as fit the CPUs. While batches come singly, they go to `wide`.
    `copies` of the engine serve the threads on other NUMA nodes.

    For an engine on a GPU, `cpus` is how many batches are in flight, and they take no turns on the CPUs.

    Without a `tuning`, nobody is waiting on an SLA: nothing is refused, and batches are as large as is useful.
    """

    def __init__(
        self,
        manifest: Manifest,
        engine: Runner,
        cpus: int,
        wide: Runner | None = None,
        tuning: Tuning | None = None,
        observe: Callable[[Batch], None] = lambda _: None,
        appetite: Appetite | None = None,
        copies: Mapping[int, Runner] | None = None,
    ) -> None:
        self._copies = copies or {}
        self._appetite = appetite or Appetite(most=engine.candidate.provider.batch_tokens)
        self.engine, self._wide_engine, self._observe = engine, wide, observe
        self._wide = Wide((wide or engine).threads)
        self._engines = max(1, cpus // engine.threads)
        self._tuning = tuning or Tuning()
        self._admission = Admission(manifest.limits, tuning) if tuning else None
        self._backlog = self._open_backlog(manifest)
        lock = threading.RLock()
        self._changed, self._blocked = threading.Condition(lock), threading.Condition(lock)
        self._closed = False
        self._runs: dict[Seat | None, Run] = {}
        self._open = {False: 0, True: 0}
        self._last_hurried = -math.inf
        self._recent_seconds, self._recent_tokens = 0.0, 1.0
        seats = (Seat(cpus, place * engine.threads) for place in range(self._engines))
        self._threads = [
            threading.Thread(target=self._work, args=(seat,), name=f"engine-{place}", daemon=True)
            for place, seat in enumerate(seats)
        ]
        self._threads += self._overtakers(tuning)
        for thread in self._threads:
            thread.start()

    @abstractmethod
    def _open_backlog(self, manifest: Manifest) -> Backlog: ...

    @abstractmethod
    def _work(self, seat: Seat) -> None:
        """An engine thread's life."""

    def _overtakers(self, tuning: Tuning | None) -> list[threading.Thread]:
        return []

    def _note_pace(self, seconds: float, tokens: float, smoothing: float = _SMOOTHING) -> None:
        self._recent_seconds = smoothing * self._recent_seconds + seconds
        self._recent_tokens = smoothing * self._recent_tokens + tokens

    @property
    def _pace(self) -> float:
        """An engine's seconds for each token, of late."""
        return self._recent_seconds / self._recent_tokens

    @property
    def _brisk_tokens(self) -> int:
        """A batch that does not hold up a request that comes just after it has begun."""
        if not self._admission:
            return self._appetite.most
        in_time = _SHARE_OF_SLA * self._admission.sla_seconds / max(self._pace, 1e-9)
        return self._tuning.batch_tokens or int(min(max(in_time, self._appetite.fewest), self._appetite.most))

    def _most_tokens(self, now: float) -> int:
        return self._brisk_tokens if now - self._last_hurried < _HURRIED_SECONDS else self._appetite.most

    def admit(self, job: Job) -> None:
        """Raises a refusal, or else the job will get its reply from an engine thread."""
        with self._changed:
            now, delay = time.monotonic(), self._tuning.patience * self._pace / self._engines
            self._check(job, now, delay)
            # Even pieces, enough for every engine.
            rounds = math.ceil(job.tokens / self._engines / self._brisk_tokens)
            size = max(self._appetite.fewest, int(1.1 * job.tokens / self._engines / rounds))
            self._backlog.add(job, min(size, self._appetite.most) if self._appetite.row_lengths else size, delay)
            self._open[job.bulk] += 1
            if not job.bulk and len(job.sequences) < FEW_SEQUENCES:
                self._last_hurried = now
            self._announce()

    def _check(self, job: Job, now: float, delay: float) -> None:
        if self._closed:
            raise Overloaded("The model is being unloaded. Retry.")
        if not self._admission:
            return
        if any(now - run.start > _STUCK_SECONDS for run in self._runs.values()):
            raise Stuck("An engine has stopped answering. Restart the server.")
        if job.deadline and job.deadline < now:
            raise Expired()
        pace, engines = self._pace, self._engines
        running = sum(max(0.0, run.start + run.tokens * pace - now) for run in self._runs.values())
        wait = (running + self._backlog.ahead_of(job, delay) * pace) / engines
        crowding = min(wait, job.tokens * delay) + min(wait, self._brisk_tokens / 2 * pace)
        own = job.tokens * pace / min(engines, len(job.sequences))
        outlook = Outlook(now, wait, crowding, own, self._open[job.bulk], self._backlog.tokens[job.bulk])
        if not self._admission.admits(job, outlook):
            raise Overloaded(OVERLOADED)
        job.deadline = self._admission.deadline(job, outlook)

    def close(self, wait: bool = True) -> None:
        """What was admitted is still answered."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            self._blocked.notify_all()
        for thread in self._threads if wait else ():
            thread.join()

    def _turn(self, seat: Seat, step: Callable[[float], Replies]) -> None:
        """`step` is told when the thread asked for its CPU."""
        wanted = time.monotonic()
        if not self._appetite.on_gpu:
            seat.take(self.engine.threads)
        try:
            replies = step(wanted)
        finally:
            seat.release()
        _deliver(replies)

    def _held_up(self) -> bool:
        return sum(run.long for run in self._runs.values()) == self._engines and self._backlog.has_short()

    def _wait_for(self, signal: threading.Condition, work: Callable[[], bool]) -> bool:
        with signal:
            signal.wait_for(lambda: work() or self._closed)
            return work()

    def _announce(self) -> None:
        if self._backlog:
            self._changed.notify()
        if self._held_up():
            self._blocked.notify()

    def _begin(self, seat: Seat | None, run: Run, pieces: Iterable[Piece]) -> tuple[list[Job], bool]:
        """The jobs that begin with this run, and whether the wide engine may take it."""
        begun = [job for job in {piece.job for piece in pieces} if not job.started]
        for job in begun:
            job.started = True
        if sum(self._open.values()) > 1:
            self._wide.note_crowd()
        alone = self._wide.threads > self.engine.threads and not self._backlog and not self._runs
        self._runs[seat] = run
        self._announce()
        return begun, alone

    def _report(self, pieces: Iterable[Piece], start: float, end: float, batch: Batch) -> None:
        self._observe(batch)
        for piece in pieces:
            if piece.job.on_run:
                piece.job.on_run(start, end)

    def _settle(self, job: Job, place: int, states: Floats) -> Replies:
        job.states[place] = states
        return self._end([job], job.outcome()) if len(job.states) == len(job.sequences) else []

    def _end(self, jobs: Iterable[Job], outcome: Floats | Exception) -> Replies:
        replies: Replies = []
        for job in jobs:
            if not job.over:
                job.over = True
                self._open[job.bulk] -= 1
                replies.append((job, outcome))
        return replies


class EncoderScheduler(Scheduler):
    """Each sequence is finished by one run."""

    engine: Engine
    _copies: Mapping[int, Engine]
    _wide_engine: Engine | None

    def _open_backlog(self, manifest: Manifest) -> Backlog:
        return Backlog(not manifest.signature.packed, self._appetite.row_lengths)

    def _work(self, seat: Seat) -> None:
        while self._wait_for(self._changed, lambda: bool(self._backlog)):
            self._turn(seat, partial(self._step, seat))
        seat.close()

    def _overtakers(self, tuning: Tuning | None) -> list[threading.Thread]:
        wanted = tuning and tuning.patience
        return [threading.Thread(target=self._overtake, name="overtaker", daemon=True)] if wanted else []

    @property
    def _overtaking_engine(self) -> Engine:
        """Where a run would queue behind the long ones, the wide engine is free."""
        return (self.engine.candidate.provider.queues and self._wide_engine) or self.engine

    def _overtake(self) -> None:
        """A run cannot be interrupted. So while every engine is on a long text, short ones share those CPUs."""
        while self._wait_for(self._blocked, self._held_up):
            _deliver(self._step(None, time.monotonic()))

    def _take(self, now: float, overtaking: bool) -> list[Piece]:
        if not (self._held_up() if overtaking else self._backlog):
            return []
        # Engines take even shares: one large batch beside several tiny ones is slower for all.
        share = (sum(self._backlog.tokens.values()) + sum(run.tokens for run in self._runs.values())) // self._engines
        most, fewest = self._most_tokens(now), self._appetite.fewest
        return self._backlog.take(min(most, max(share + fewest // 4, fewest)), overtaking)

    def _step(self, seat: Seat | None, wanted: float) -> Replies:
        """Runs one batch, and returns the jobs that it ended."""
        with self._changed:
            start = time.monotonic()
            taken = self._take(start, overtaking=not seat)
            replies = self._end((piece.job for piece in taken if (piece.job.deadline or math.inf) < start), Expired())
            pieces = [piece for piece in taken if not piece.job.over]
            if not pieces:
                self._announce()
                return replies
            jobs, tokens = {piece.job for piece in pieces}, sum(piece.tokens for piece in pieces)
            begun, alone = self._begin(seat, Run(start, tokens, pieces[0].long), pieces)
        wide = self._wide_engine if alone and seat and self._wide.claim(seat) else None
        engine = wide or (self._copies.get(seat.node, self.engine) if seat else self._overtaking_engine)
        places = [(piece.job, place) for piece in pieces for place in piece.places]
        try:
            with self._wide.watched() if wide else nullcontext():
                output = engine.run([job.sequences[place] for job, place in places])
        except Exception as error:  # The thread must outlive whatever a batch raises.
            with self._changed:
                del self._runs[seat]
                return replies + self._end(jobs, error)
        end = time.monotonic()
        with self._changed:
            del self._runs[seat]
            # The wait for a CPU counts, so that admission knows what other models leave to this one. An overtaking
            # batch's time is counted in the runs that it slowed.
            spent = (end - wanted) * engine.threads / self.engine.threads if seat else 0
            # A GPU takes as long over a nearly empty batch, which must not make a crowd seem too slow to admit.
            self._note_pace(spent, max(tokens, self._appetite.fewest) if self._appetite.on_gpu else tokens)
            for (job, place), states in zip(places, output.states, strict=True):
                replies += self._settle(job, place, states)
        self._report(pieces, start, end, Batch.of(begun, start, len(places), tokens, output.slots, end))
        return replies


def _deliver(replies: Replies) -> None:
    for job, outcome in replies:
        job.reply(outcome)
