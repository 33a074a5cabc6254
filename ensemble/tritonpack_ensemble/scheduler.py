"""A model's one scheduler: a bounded backlog, and the engine threads that work it off."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from tritonpack_ensemble.backlog import Backlog, Job, Piece
from tritonpack_ensemble.cores import Seat
from tritonpack_ensemble.engine import Engine
from tritonpack_ensemble.errors import Unavailable
from tritonpack_ensemble.manifest import Manifest
from tritonpack_ensemble.sequences import Floats

BATCH_TOKENS = 512
"""Matrix products gain nothing from more, and the activations stay in the cache."""
_SMOOTHING = 0.95


class Batch(NamedTuple):
    """One run of an engine, for the metrics."""

    requests: int
    """Those that began in this batch."""
    queue_seconds: float
    sequences: int
    tokens: int
    slots: int
    compute_seconds: float


class Scheduler:
    """Runs `engine` on one thread for each CPU. A batch that is alone goes to `wide`, which has several threads."""

    def __init__(
        self,
        manifest: Manifest,
        engine: Engine,
        cpus: int,
        wide: Engine | None = None,
        observe: Callable[[Batch], None] = lambda _: None,
    ) -> None:
        self.engine, self._wide, self._cpus, self._observe = engine, wide, cpus, observe
        self._limits = manifest.limits
        self._backlog = Backlog(BATCH_TOKENS, padded=not manifest.signature.packed)
        self._changed = threading.Condition()
        self._closed = False
        self._running = 0
        self._recent_seconds, self._recent_tokens = 0.0, 1.0
        self._threads = [
            threading.Thread(target=self._work, args=(Seat(cpus, place),), name=f"engine-{place}", daemon=True)
            for place in range(cpus)
        ]
        for thread in self._threads:
            thread.start()

    def admit(self, jobs: Iterable[Job], bounded: bool = True) -> None:
        """Every job gets its reply: at once if it is refused, and otherwise from an engine thread."""
        refused = []
        with self._changed:
            seconds_per_token = self._recent_seconds / self._recent_tokens / self._cpus
            for job in jobs:
                if self._closed:
                    refused.append((job, Unavailable("The model is being unloaded. Retry.")))
                elif bounded and not self._has_room(job, seconds_per_token):
                    refused.append((job, Unavailable("The server is overloaded. Retry later, or add capacity.")))
                else:
                    self._backlog.add(job, seconds_per_token)
            self._changed.notify()
        for job, error in refused:
            job.reply(error)

    def _has_room(self, job: Job, seconds_per_token: float) -> bool:
        live, bulk = self._backlog.tokens[False], self._backlog.tokens[True]
        ahead = live + bulk if job.bulk else live
        if not ahead:
            return True
        tokens = sum(len(sequence.ids) for sequence in job.sequences)
        if job.deadline is None:
            in_time = ahead * seconds_per_token <= self._limits.wait_seconds
        else:
            in_time = time.monotonic() + (ahead + tokens) * seconds_per_token <= job.deadline
        return in_time and ahead + tokens <= self._limits.queue_tokens

    def close(self) -> None:
        """Returns when all that was admitted has been answered."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _work(self, seat: Seat) -> None:
        while self._wait_for_work():
            seat.take_one()
            try:
                replies = self._step(seat)
            finally:
                seat.release()
            for job, outcome in replies:
                job.reply(outcome)
        seat.close()

    def _wait_for_work(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._backlog or self._closed)
            return bool(self._backlog)

    def _step(self, seat: Seat) -> list[tuple[Job, Floats | Exception]]:
        """Runs one batch, and returns the jobs that it finished."""
        start = time.monotonic()
        with self._changed:
            taken = self._backlog.take(BATCH_TOKENS) if self._backlog else []
            late = [piece for piece in taken if piece.job.deadline is not None and piece.job.deadline < start]
            replies = self._fail(late, Unavailable("The request's timeout passed in the queue. Retry later."))
            pieces = [piece for piece in taken if not piece.job.over]
            if self._backlog:
                self._changed.notify()
            if not pieces:
                return replies
            begun = {piece.job for piece in pieces if not piece.job.started}
            for job in begun:
                job.started = True
            alone = not self._backlog and not self._running
            self._running += 1
        engine = self._wide if alone and self._wide and seat.widen(self._wide.threads) else self.engine
        places = [(piece.job, place) for piece in pieces for place in piece.places]
        try:
            output = engine.run([job.sequences[place] for job, place in places])
        except Exception as error:  # The thread must outlive whatever a batch raises.
            with self._changed:
                self._running -= 1
                return replies + self._fail(pieces, error)
        seconds, tokens = time.monotonic() - start, sum(piece.tokens for piece in pieces)
        with self._changed:
            self._running -= 1
            self._recent_seconds = _SMOOTHING * self._recent_seconds + seconds * engine.threads
            self._recent_tokens = _SMOOTHING * self._recent_tokens + tokens
            for (job, place), states in zip(places, output.states, strict=True):
                job.states[place] = states
                if len(job.states) == len(job.sequences) and not job.over:
                    job.over = True
                    replies.append((job, np.concatenate([job.states[each] for each in range(len(job.sequences))])))
        waited = sum(start - job.arrival for job in begun)
        self._observe(Batch(len(begun), waited, len(places), tokens, output.slots, seconds))
        return replies

    @staticmethod
    def _fail(pieces: list[Piece], error: Exception) -> list[tuple[Job, Floats | Exception]]:
        jobs = {piece.job for piece in pieces if not piece.job.over}
        for job in jobs:
            job.over = True
        return [(job, error) for job in jobs]
