"""One precision of an encoder-decoder on ONNX Runtime, which updates the cache where it lies."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from onnxruntime import OrtValue

from tritonpack_ensemble.engine import TYPES, Candidate, Engine
from tritonpack_ensemble.manifest import Manifest, Version
from tritonpack_ensemble.packing import Layout, Rows
from tritonpack_ensemble.providers import Use
from tritonpack_ensemble.scheduler import Appetite
from tritonpack_ensemble.sequences import Tensors, Tokens
from tritonpack_ensemble.translation.batch import PROBED_STEPS
from tritonpack_ensemble.translation.cache import (
    IDS,
    POSITIONS,
    SCORES,
    SOURCE_ENDS,
    Cache,
    Choices,
    Part,
    cache_names,
    updated,
)
from tritonpack_ensemble.translation.engine import TranslationEngine
from tritonpack_ensemble.translation.store import Store

_FEWEST_TOKENS, _MOST_TOKENS, _ROWS = 512, 4096, 160
"""For a greedy search in int8. Beams share them, and fp32 gains as much from half as many, in twice the memory."""
_MOST_CELLS = 2048
"""The encoder's attention sets aside as much room for each sequence as for the longest."""


class Translator(TranslationEngine):
    def __init__(
        self, version: Version, manifest: Manifest, candidate: Candidate, threads: int = 1, callers: int = 1
    ) -> None:
        super().__init__(manifest, candidate, threads)
        assert candidate.variant.step
        self.encoder = Engine(version, manifest, candidate, threads, callers)
        step = version.file(candidate.variant.step)
        self.decoder = candidate.provider.open(
            Use(step, candidate.dialect, candidate.variant.precision, threads, callers)
        )

    @property
    def appetite(self) -> Appetite:
        beams = self.generation.beams
        share = beams if self.candidate.variant.precision == "int8" else 2 * beams
        return Appetite(_FEWEST_TOKENS // beams, _MOST_TOKENS // share, seats=_ROWS // share)

    def open_cache(self, seats: int, wide: Self | None = None) -> Cache:
        return _HostCache(self, wide or self, seats)


class _Bound(NamedTuple):
    """The cache's first seats, as a session's inputs and as its outputs."""

    binding: Any
    choices: Choices


class _HostCache:
    def __init__(self, engine: Translator, wide: Translator, seats: int) -> None:
        self._engines, self._signature = {False: engine, True: wide}, engine.manifest.signature
        assert self._signature.cache
        shape, self._generation = self._signature.cache, engine.generation
        self._layers = shape.layers
        types, (name, _) = {each.name: each.type for each in engine.decoder.get_inputs()}, cache_names("source", 1)
        kind, generation = TYPES[types[name]], engine.generation
        self._stores: dict[Part, Store] = {
            "source": Store(shape, seats, engine.manifest.behaviour.max_tokens, kind),
            "target": Store(shape, seats * generation.beams, max(generation.most_tokens, PROBED_STEPS), kind),
        }
        self._longest = 0
        self._bound: dict[tuple[bool, int], _Bound] = {}

    def fill(self, sequences: Sequence[Tokens], first_seat: int, wide: bool) -> None:
        encoder, lengths = self._engines[wide].encoder, [len(each.ids) for each in sequences]
        if len(lengths) > 1 and len(lengths) * max(lengths) > _MOST_CELLS:
            half = len(lengths) // 2
            self.fill(sequences[:half], first_seat, wide)
            self.fill(sequences[half:], first_seat + half, wide)
            return
        rows = Rows(sequences, self._signature, Layout(sum(lengths), [list(range(len(lengths)))], len(lengths)))
        (memory,) = encoder.compute(encoder.feeds(rows))
        self._longest = max(self._longest if first_seat else 0, *lengths)
        array = self._fit("source", self._longest, first_seat)
        tensors, _, heads, _, size = array.shape
        by_head = memory.reshape(-1, tensors, heads, size).transpose(1, 2, 0, 3)
        for seat, (start, length) in enumerate(zip(rows.starts, lengths, strict=True), first_seat):
            array[:, seat, :, :length] = by_head[:, :, start : start + length]

    def step(self, feeds: Tensors, wide: bool) -> Choices:
        session, seats = self._engines[wide].decoder, len(feeds[SOURCE_ENDS])
        self._longest = int(feeds[SOURCE_ENDS].max()) + 1
        self._fit("target", int(feeds[POSITIONS].max()) + 1, len(feeds[POSITIONS]))
        if (wide, seats) not in self._bound:
            self._bound[wide, seats] = self._bind(session, seats)
        binding, choices = self._bound[wide, seats]
        for name, tensor in feeds.items():
            binding.bind_cpu_input(name, tensor)
        session.run_with_iobinding(binding)
        return choices

    def copy(self, part: Part, origin: int, to: int, count: int, positions: slice) -> None:
        array = self._stores[part].array
        array[:, to : to + count, :, positions] = array[:, origin : origin + count, :, positions]

    def _fit(self, part: Part, needed: int, rows: int) -> Any:
        if self._stores[part].fit(needed, rows):
            self._bound.clear()
        return self._stores[part].array

    def _bind(self, session: Any, seats: int) -> _Bound:
        binding, rows = session.io_binding(), seats * self._generation.beams
        for part, store in self._stores.items():
            for name, array in zip(cache_names(part, self._layers), store.array, strict=True):
                value = OrtValue.ortvalue_from_numpy(array[: seats if part == "source" else rows])
                binding.bind_ortvalue_input(name, value)
                binding.bind_ortvalue_output(updated(name), value)
        shape = rows, self._generation.choices
        choices = Choices(np.empty(shape, np.int64), np.empty(shape, np.float32))
        for name, array in zip((IDS, SCORES), choices, strict=True):
            binding.bind_ortvalue_output(name, OrtValue.ortvalue_from_numpy(array))
        return _Bound(binding, choices)
