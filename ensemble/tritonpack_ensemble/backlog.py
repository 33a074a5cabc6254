"""Work that waits for an engine, in the order in which it is due."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from tritonpack_ensemble.errors import NotFinite
from tritonpack_ensemble.sequences import Floats, Tokens

_SHORT = 96
"""Packed sequences of up to this many tokens go well together. Longer ones share a batch only with their like."""


@dataclass(eq=False)
class Job:
    """One request's sequences. `reply` is called once, with their outputs in order, or with an error."""

    sequences: Sequence[Tokens]
    reply: Callable[[Floats | Exception], object]
    arrival: float
    deadline: float | None = None
    bulk: bool = False
    on_run: Callable[[float, float], object] | None = None
    """For a profile: it is told the start and end of each run that holds a piece of the job, on that run's thread."""
    states: dict[int, Floats] = field(default_factory=dict)
    started: bool = False
    over: bool = False

    @cached_property
    def tokens(self) -> int:
        return sum(len(sequence.ids) for sequence in self.sequences)

    def outcome(self) -> Floats | Exception:
        """Once every sequence has its states."""
        joined = np.concatenate([self.states[place] for place in range(len(self.states))])
        return joined if np.isfinite(joined).all() else NotFinite()


class Piece(NamedTuple):
    """As much of a job as one batch can hold."""

    due: float
    ticket: int
    job: Job
    places: list[int]
    tokens: int
    longest: int
    long: bool


class Backlog:
    """Live work goes before bulk work. Within each, a piece is due the later, the more of its job comes before it.

    So a small job passes a large one, but only until the large one's time has come. Not thread-safe.
    Where rows come only in `row_lengths`, sequences go together if they take the same of those.
    """

    def __init__(self, padded: bool, row_lengths: Sequence[int] = ()) -> None:
        self._padded, self._row_lengths = padded, row_lengths
        self._longest_short = row_lengths[0] if row_lengths else _SHORT
        self._short: list[Piece] = []
        self._long: list[Piece] = []
        self._bulk: list[Piece] = []
        self._tickets = count()
        self.tokens = {False: 0, True: 0}
        """Tokens that wait, by whether they are bulk."""

    def __bool__(self) -> bool:
        return any(self.tokens.values())

    def has_short(self) -> bool:
        return bool(self._short)

    def add(self, job: Job, piece_tokens: int, delay_per_token: float) -> None:
        due = job.arrival
        for places, tokens in self._cut(job.sequences, piece_tokens):
            due += tokens * delay_per_token
            longest = max(len(job.sequences[place].ids) for place in places)
            piece = Piece(due, next(self._tickets), job, places, tokens, longest, self._is_long(job, longest))
            heapq.heappush(self._bulk if job.bulk else self._long if piece.long else self._short, piece)
        self.tokens[job.bulk] += job.tokens

    def _is_long(self, job: Job, longest: int) -> bool:
        return longest > self._longest_short

    def ahead_of(self, job: Job, delay_per_token: float) -> int:
        """The tokens that would run before the job has finished."""
        if job.bulk:
            return sum(self.tokens.values())
        due = job.arrival + job.tokens * delay_per_token if delay_per_token else math.inf
        return sum(piece.tokens for piece in chain(self._short, self._long) if piece.due <= due)

    def _cut(self, sequences: Sequence[Tokens], most: int) -> Iterator[tuple[list[int], int]]:
        """Sequences of like lengths go together. Short ones stay mixed where rows of any length can be packed, since
        it takes a variety to fill them."""
        floor = 0 if self._padded or self._row_lengths else _SHORT
        lengths = [len(sequence.ids) for sequence in sequences]
        places: list[int] = []
        tokens = 0
        for place in sorted(range(len(lengths)), key=lambda place: max(lengths[place], floor)):
            if places and (tokens + lengths[place] > most or not self._alike(lengths[places[0]], lengths[place])):
                yield places, tokens
                places, tokens = [], 0
            places.append(place)
            tokens += lengths[place]
        yield places, tokens

    def _alike(self, one: int, other: int) -> bool:
        if self._row_lengths:
            return bisect_left(self._row_lengths, one) == bisect_left(self._row_lengths, other)
        shorter, longer = sorted((one, other))
        return longer <= 1.25 * shorter + 4 or (longer <= _SHORT and not self._padded)

    def _next(self) -> list[Piece]:
        """The heap whose first piece is next in line."""
        return min(filter(None, (self._short, self._long)), key=lambda heap: heap[0], default=self._bulk)

    def take(self, most: int, only_short: bool) -> list[Piece]:
        """The piece that is due first, and those next in line that go well with it, up to `most` tokens."""
        heap = self._short if only_short else self._next()
        batch = [heapq.heappop(heap)]
        tokens = batch[0].tokens
        # Each row length has its own engines, so nothing is gained by stopping for a piece of another.
        while heap and (only_short or self._row_lengths or heap is self._next()):
            if tokens + heap[0].tokens > most or not self._alike(batch[0].longest, heap[0].longest):
                break
            batch.append(heapq.heappop(heap))
            tokens += batch[-1].tokens
        self.tokens[heap is self._bulk] -= tokens
        return batch
