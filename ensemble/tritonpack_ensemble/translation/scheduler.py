"""A translator's scheduler. Each engine thread keeps a running batch, and tops it up before every step."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext

import numpy as np

from tritonpack_ensemble.backlog import Backlog, Job, Piece
from tritonpack_ensemble.cores import Seat
from tritonpack_ensemble.errors import Expired
from tritonpack_ensemble.manifest import Manifest
from tritonpack_ensemble.scheduler import FEW_SEQUENCES, Batch, Replies, Run, Scheduler
from tritonpack_ensemble.sequences import Floats, Tokens
from tritonpack_ensemble.translation.batch import RunningBatch
from tritonpack_ensemble.translation.engine import TranslationEngine

_SPARE = 1 / 4
"""The share of the seats that is kept for small requests, so that they never wait for a large one's sentences."""
_WORTH_ENCODING = 1 / 8
"""A full batch is topped up once this share of it is free, since each run of the encoder reads all its weights."""
_SMOOTHING = 0.98


class _Sentences(Backlog):
    """Each piece is one sentence, and it is short if its request is."""

    def _cut(self, sequences: Sequence[Tokens], most: int) -> Iterator[tuple[list[int], int]]:
        # The longest begin first, or they would end up running alone.
        lengths = [len(sequence.ids) for sequence in sequences]
        return (([place], lengths[place]) for place in sorted(range(len(lengths)), key=lambda place: -lengths[place]))

    def _is_long(self, job: Job, longest: int) -> bool:
        return len(job.sequences) >= FEW_SEQUENCES


class TranslationScheduler(Scheduler):
    """Work is counted in source tokens, and a batch's size is that of the sentences in it."""

    engine: TranslationEngine
    _copies: Mapping[int, TranslationEngine]
    _wide_engine: TranslationEngine | None
    _written_per_token = 1.0

    def _open_backlog(self, manifest: Manifest) -> Backlog:
        return _Sentences(padded=False)

    def admit(self, job: Job) -> None:
        if job.sequences:
            super().admit(job)
        else:
            job.reply(np.zeros((0, 1), np.float32))

    def _open_batch(self, seat: Seat) -> RunningBatch[Piece]:
        engine = self._copies.get(seat.node, self.engine)
        return RunningBatch(engine.generation, engine.open_cache(self._appetite.seats, self._wide_engine))

    def _work(self, seat: Seat) -> None:
        batch = self._open_batch(seat)
        while batch.tags or self._wait_for(self._changed, lambda: bool(self._backlog)):
            self._turn(seat, lambda wanted: self._advance(batch, seat, wanted))
        seat.close()

    def _joining(self, running: Sequence[Piece], now: float) -> list[Piece]:
        backlog, seats, limit = self._backlog, self._appetite.seats, self._most_tokens(now)
        load, waiting, ordinary = (
            sum(piece.tokens for piece in running),
            sum(backlog.tokens.values()),
            seats * (1 - _SPARE),
        )
        everywhere = load + waiting + sum(run.tokens for run in self._runs.values())
        share = min(everywhere / self._engines, self._appetite.ceiling)
        tops_up = (
            load + min(waiting, _WORTH_ENCODING * limit) <= limit and len(running) <= (1 - _WORTH_ENCODING) * ordinary
        )
        pieces: list[Piece] = []
        tokens = 0
        while (
            backlog and len(running) + len(pieces) < seats and tokens < self._appetite.fewest and load + tokens < share
        ):
            has_room = tops_up and load + tokens < limit and len(running) + len(pieces) < ordinary
            if not has_room and not backlog.has_short():
                break
            pieces += backlog.take(0, only_short=not has_room)
            tokens += pieces[-1].tokens
        return pieces

    def _advance(self, batch: RunningBatch[Piece], seat: Seat, wanted: float) -> Replies:
        """Runs one step, and returns the jobs that it ended."""
        with self._changed:
            start = time.monotonic()
            self._runs.pop(seat, None)
            taken = self._joining(batch.tags, start) if self._backlog else []
            late = (piece.job for piece in (*batch.tags, *taken) if (piece.job.deadline or math.inf) < start)
            replies = self._end(late, Expired())
            joining = [piece for piece in taken if not piece.job.over]
            abandoned = [place for place, piece in enumerate(batch.tags) if piece.job.over]
            pieces = [piece for piece in batch.tags if not piece.job.over] + joining
            begun, wide = self._begin(seat, Run(start, sum(piece.tokens for piece in pieces), False), joining)
        wide, finished = wide and bool(pieces) and self._wide.claim(seat), []
        try:
            batch.dismiss(abandoned)
            with self._wide.watched() if wide else nullcontext():
                if joining:
                    batch.admit([piece.job.sequences[piece.places[0]] for piece in joining], joining, wide)
                finished = batch.step(wide) if pieces else []
        except Exception as error:  # The thread must outlive whatever a step raises.
            batch.clear()
            with self._changed:
                replies += self._end((piece.job for piece in pieces), error)
        end = time.monotonic()
        with self._changed:
            if not batch.tags:
                del self._runs[seat]
            self._time((end - wanted) * (self._wide.threads / self.engine.threads if wide else 1), pieces, finished)
            for piece, states in finished:
                replies += self._settle(piece.job, piece.places[0], states)
        if pieces:
            tokens = sum(piece.tokens for piece in joining) + len(pieces) * self.engine.generation.beams
            self._report(pieces, start, end, Batch.of(begun, start, len(pieces), tokens, tokens, end))
        return replies

    def _time(self, seconds: float, pieces: Sequence[Piece], finished: Sequence[tuple[Piece, Floats]]) -> None:
        for piece, states in finished:
            self._written_per_token += (1 - _SMOOTHING) * (len(states) / piece.tokens - self._written_per_token)
        # A nearly empty step takes as long as reading the weights, which must not make a crowd seem too slow to admit.
        sentences = max(len(pieces), self._appetite.seats / 8)
        self._note_pace(seconds, sentences / self._written_per_token, _SMOOTHING)
