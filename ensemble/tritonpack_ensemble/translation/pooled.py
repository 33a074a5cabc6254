"""A translator whose cache is a pool on a GPU. The host keeps only tables, which name each token's cell.

So a beam forks, and a sentence changes seats, with no work on the device.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tritonpack_ensemble.engine import Candidate
from tritonpack_ensemble.manifest import Generation, Manifest, Version
from tritonpack_ensemble.packing import Rows, by_route
from tritonpack_ensemble.providers import DEFAULT, Provider, Use
from tritonpack_ensemble.scheduler import Appetite
from tritonpack_ensemble.sequences import Floats, Tensors, Tokens
from tritonpack_ensemble.translation.cache import (
    BANNED,
    IDS,
    NO_TOKEN,
    POSITIONS,
    REPEATED,
    SCORES,
    SOURCE_ENDS,
    TOKENS,
    Cache,
    Choices,
    Part,
)
from tritonpack_ensemble.translation.engine import TranslationEngine
from tritonpack_ensemble.translation.pool import BLANK, Cells, Device, Pool

POOL = "pool"
"""[cells x layers x 2 x heads, head size]"""
TABLES: dict[Part, str] = {"source": "source_cells", "target": "target_cells"}
TOTALS = "totals"
"""The sum of each row's logits. It shows an overflow, which a GPU's TopK may pass over."""
_TOKENS_TO_ENCODE = 2048
_ORDINARY = 3 / 4
"""The rest of the pool is kept for small requests."""
_CALL = 65_536
"""The positions that one more call is taken to cost. It launches every kernel again, and padding is cheap to read."""

Seats = NDArray[np.intp]


def step_shapes(generation: Generation, seats: int, room: int) -> dict[str, tuple[int, ...]]:
    """Of all a step's inputs but the pool."""
    rows = seats * generation.beams
    shapes = {TOKENS: (rows,), POSITIONS: (rows,), SOURCE_ENDS: (seats,)}
    shapes_in_room = {TABLES["source"]: (seats, room), TABLES["target"]: (rows, room)}
    if generation.repetition_penalty != 1:
        shapes_in_room[REPEATED] = rows, room
    if generation.bans_vary:
        fixed = len(generation.banned) + len(generation.ends) + len(generation.banned_first)
        shapes_in_room[BANNED] = rows, fixed + room
    return {**shapes, **shapes_in_room}


def pooled(name: str, open_device: Callable[[], Device]) -> Provider:
    return replace(DEFAULT, name=name, dialect="standard", native=lambda _: True, open=lambda _: open_device)


class PooledTranslator(TranslationEngine):
    def __init__(
        self, version: Version, manifest: Manifest, candidate: Candidate, threads: int = 1, callers: int = 1
    ) -> None:
        super().__init__(manifest, candidate, threads)
        assert manifest.decoding
        self.decoding = manifest.decoding
        use = Use(version.file(candidate.graph), "standard", candidate.variant.precision, threads, callers)
        self.open_device: Callable[[], Device] = candidate.provider.open(use)

    @property
    def appetite(self) -> Appetite:
        seats, ceiling = self.decoding.seats[-1], self.decoding.tokens
        most = min(seats * self.decoding.usual_room, int(_ORDINARY * ceiling))
        return Appetite(min(most, _TOKENS_TO_ENCODE), most, on_gpu=True, seats=seats, ceiling=ceiling)

    def probe(self, sequences: Sequence[Tokens]) -> list[Floats]:
        seats, probe = self.decoding.seats[-1], super().probe
        return [each for first in range(0, len(sequences), seats) for each in probe(sequences[first : first + seats])]

    def open_cache(self, seats: int, wide: Self | None = None) -> Cache:
        return _PooledCache(self, seats)


class _PooledCache:
    def __init__(self, engine: PooledTranslator, seats: int) -> None:
        self._engine, self._decoding, self._beams = engine, engine.decoding, engine.generation.beams
        self._rows: dict[Part, int] = {"source": 1, "target": self._beams}
        self._tables: dict[Part, Cells] = {
            part: np.full((seats * rows, self._decoding.rooms[-1]), BLANK, np.int32)
            for part, rows in self._rows.items()
        }
        self._pool = Pool(self._decoding.cells)
        self._sources: list[Tokens] = []
        """By seat."""

    @cached_property
    def _device(self) -> Device:
        """It is opened within a step, so that a failure reaches the requests."""
        return self._engine.open_device()

    def _in_use(self) -> list[Cells]:
        return [table[: len(self._sources) * self._rows[part]] for part, table in self._tables.items()]

    def _keep(self, seats: int) -> None:
        for part, table in zip(self._tables, self._in_use(), strict=True):
            table[seats * self._rows[part] :] = BLANK
        del self._sources[seats:]

    def fill(self, sequences: Sequence[Tokens], first_seat: int, wide: bool) -> None:
        self._keep(first_seat)
        self._sources += sequences
        self._encode(sequences, first_seat)

    def _encode(self, sequences: Sequence[Tokens], first_seat: int) -> None:
        signature, table = self._engine.manifest.signature, self._tables["source"]
        for places, layout in by_route([len(each.ids) for each in sequences], self._decoding.routes):
            rows = Rows([sequences[place] for place in places], signature, layout)
            cells, runs = self._pool.take(rows.shape[0] * rows.shape[1], self._in_use(), self._device.grow)
            for place, start, length in zip(places, rows.starts, rows.lengths, strict=True):
                table[first_seat + place, :length] = cells[start : start + length]
            inputs = self._decoding.routes[0].inputs
            self._device.encode({name: rows.input(signature.inputs[name]) for name in inputs}, runs)

    def copy(self, part: Part, origin: int, to: int, count: int, positions: slice) -> None:
        table = self._tables[part]
        table[to : to + count] = table[origin : origin + count]
        if part == "source":
            self._sources[to : to + count] = self._sources[origin : origin + count]

    def step(self, feeds: Tensors, wide: bool) -> Choices:
        positions = feeds[POSITIONS][:: self._beams]
        if len(positions) < len(self._sources):
            self._keep(len(positions))
        needs = np.maximum(positions, feeds[SOURCE_ENDS]) + 1
        shape = len(feeds[TOKENS]), self._engine.generation.choices
        choices = Choices(np.empty(shape, np.int64), np.empty(shape, np.float32))
        for seats in self._groups(needs):
            self._run(feeds, seats, int(needs[seats].max()), choices)
        # An overflow in the encoder spreads through its row, and must not cost the neighbours their answers.
        for seat in np.flatnonzero(np.isnan(choices.scores[:: self._beams, 0]) & (positions == 0)).tolist():
            self._encode([self._sources[seat]], seat)
            self._run(feeds, np.array([seat]), int(needs[seat]), choices)
        return choices

    def _groups(self, needs: NDArray[np.int32]) -> list[Seats]:
        """All the seats together, unless a few long sentences would make the many short ones read much more."""
        sizes, rooms = self._decoding.seats, self._decoding.rooms
        top = _at_least(rooms, int(needs.max()))

        def cost(short: int, room: int) -> int:
            return (_at_least(sizes, short) * room + _at_least(sizes, len(needs) - short) * top) * self._beams + _CALL

        together = _at_least(sizes, len(needs)) * top * self._beams
        if together > _CALL:
            counts = ((int(np.count_nonzero(needs <= room)), room) for room in rooms if room < top)
            least, room = min(((cost(*each), each[1]) for each in counts if each[0]), default=(together, top))
            if least < together:
                return [np.flatnonzero(needs <= room), np.flatnonzero(needs > room)]
        return [np.arange(len(needs))]

    def _run(self, feeds: Tensors, seats: Seats, need: int, choices: Choices) -> None:
        decoding, beams, count = self._decoding, self._beams, len(seats) * self._beams
        size, room = _at_least(decoding.seats, len(seats)), _at_least(decoding.rooms, need)
        seats = seats.take(np.arange(size), mode="clip")  # The last is repeated to fill the shape.
        rows = (seats[:, None] * beams + np.arange(beams)).ravel()
        given = {
            TOKENS: feeds[TOKENS][rows],
            POSITIONS: feeds[POSITIONS][rows],
            SOURCE_ENDS: feeds[SOURCE_ENDS][seats],
            TABLES["source"]: self._tables["source"][seats, :room],
            TABLES["target"]: self._tables["target"][rows, :room],
        }
        for name in (each for each in (REPEATED, BANNED) if each in feeds):
            given[name] = np.full(step_shapes(self._engine.generation, size, room)[name], NO_TOKEN, np.int64)
            tokens = feeds[name][rows, : given[name].shape[1]]
            given[name][:, : tokens.shape[1]] = tokens
            given[name] %= decoding.vocabulary  # TensorRT does not promise to count an index from the end.
        rows, (cells, runs) = rows[:count], self._pool.take(count, self._in_use(), self._device.grow)
        self._tables["target"][rows, given[POSITIONS][:count]] = cells
        ids, scores, totals = (each[:count] for each in self._device.step((IDS, SCORES, TOTALS), given, runs))
        choices.ids[rows], choices.scores[rows] = ids, np.where(np.isfinite(totals)[:, None], scores, np.nan)


def _at_least(sizes: Sequence[int], wanted: int) -> int:
    return sizes[bisect_left(sizes, wanted)]
