"""Work that waits for an engine, in the order in which it is due."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from tritonpack_ensemble.sequences import Floats, Tokens

SHORT = 96
"""Sequences of up to this many tokens never share a batch with longer ones."""
_PATIENCE = 8
"""A piece is due after this many times the work of its job so far: small jobs pass large ones, but not for ever."""


@dataclass(eq=False)
class Job:
    """One request's sequences. `reply` is called once, with their outputs in order, or with an error."""

    sequences: Sequence[Tokens]
    reply: Callable[[Floats | Exception], None]
    arrival: float
    deadline: float | None = None
    bulk: bool = False
    states: dict[int, Floats] = field(default_factory=dict)
    started: bool = False
    over: bool = False


class Piece(NamedTuple):
    """As much of a job as one batch can hold."""

    bulk: bool
    due: float
    ticket: int
    job: Job
    places: list[int]
    tokens: int
    longest: int


class Backlog:
    """Not thread-safe. `padded` says that a batch costs its longest sequence's length for each sequence."""

    def __init__(self, batch_tokens: int, padded: bool) -> None:
        self._batch_tokens, self._padded = batch_tokens, padded
        self._heap: list[Piece] = []
        self._tickets = count()
        self.tokens = {False: 0, True: 0}
        """Tokens that wait, live and bulk."""

    def __bool__(self) -> bool:
        return bool(self._heap)

    def add(self, job: Job, seconds_per_token: float) -> None:
        due = job.arrival
        for places, tokens in self._cut(job.sequences):
            due += _PATIENCE * tokens * seconds_per_token
            longest = len(job.sequences[places[-1]].ids)
            heapq.heappush(self._heap, Piece(job.bulk, due, next(self._tickets), job, places, tokens, longest))
            self.tokens[job.bulk] += tokens

    def _cut(self, sequences: Sequence[Tokens]) -> Iterator[tuple[list[int], int]]:
        """Sequences of like lengths go together, which leaves rows full."""
        lengths = [len(sequence.ids) for sequence in sequences]
        places: list[int] = []
        tokens = 0
        for place in sorted(range(len(lengths)), key=lengths.__getitem__):
            if places and not self._fits(tokens, lengths[places[0]], lengths[place], lengths[place]):
                yield places, tokens
                places, tokens = [], 0
            places.append(place)
            tokens += lengths[place]
        yield places, tokens

    def _fits(self, tokens: int, length: int, more_tokens: int, other_length: int) -> bool:
        shorter, longer = sorted((length, other_length))
        alike = longer <= 1.25 * shorter + 4 or (longer <= SHORT and not self._padded)
        return alike and tokens + more_tokens <= self._batch_tokens

    def take(self, share: int) -> list[Piece]:
        """The piece that is due first, and those next in line that go well with it, up to about `share` tokens."""
        batch = [heapq.heappop(self._heap)]
        first, tokens = batch[0], batch[0].tokens
        while self._heap and tokens < share:
            following = self._heap[0]
            if following.bulk != first.bulk or not self._fits(
                tokens, first.longest, following.tokens, following.longest
            ):
                break
            batch.append(heapq.heappop(self._heap))
            tokens += following.tokens
        self.tokens[first.bulk] -= tokens
        return batch
