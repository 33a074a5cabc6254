"""One precision of a version on one provider: a batch of sequences in, each one's output vectors out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tritonpack_ensemble.manifest import Dialect, Manifest, Variant, Version
from tritonpack_ensemble.packing import Layout, Rows, by_route, lay_out, pad
from tritonpack_ensemble.pooling import pool
from tritonpack_ensemble.providers import Provider, Use
from tritonpack_ensemble.sequences import Floats, Tensors, Tokens

TYPES = {
    "tensor(int64)": np.int64,
    "tensor(int32)": np.int32,
    "tensor(float)": np.float32,
    "tensor(bool)": np.bool_,
    "tensor(int8)": np.int8,
}


@dataclass(frozen=True)
class Candidate:
    variant: Variant
    provider: Provider

    @property
    def dialect(self) -> Dialect:
        return self.provider.dialect if self.provider.dialect in self.variant.graphs else "standard"

    @property
    def graph(self) -> str:
        return self.variant.graphs[self.dialect]

    def __str__(self) -> str:
        return f"{self.variant.precision} on the {self.provider.name} provider"


class Runner(Protocol):
    """What an encoder's engine and a translator's have in common: enough to be probed, timed and chosen."""

    candidate: Candidate
    threads: int

    def probe(self, sequences: Sequence[Tokens]) -> list[Floats]:
        """For each sequence, values that all the weights bear on, and that no near tie can turn."""


class Output(NamedTuple):
    states: list[Floats]
    """For each sequence, [1, width] or [tokens, width]."""
    slots: int
    """Tokens computed, padding included."""


class Engine:
    """`callers` threads may run one engine at once, and share its weights. Each run uses `threads` threads."""

    def __init__(
        self,
        version: Version,
        manifest: Manifest,
        candidate: Candidate,
        threads: int = 1,
        callers: int = 1,
        row_length: int | None = None,
    ) -> None:
        self.candidate, self.threads, self._row_length = candidate, threads, row_length
        self._signature, self._pooling = manifest.signature, manifest.behaviour.pooling
        graph = version.file(candidate.graph)
        self._session = candidate.provider.open(
            Use(graph, candidate.dialect, candidate.variant.precision, threads, callers)
        )
        routes = candidate.provider.routes
        self._inputs: dict[str, DTypeLike] = (
            {name: tensor.datatype for name, tensor in routes[0].inputs.items()}
            if routes
            else {each.name: TYPES[each.type] for each in self._session.get_inputs()}
        )

    def run(self, sequences: Sequence[Tokens]) -> Output:
        provider, lengths = self.candidate.provider, [len(sequence.ids) for sequence in sequences]
        if not provider.routes:
            if self._signature.packed:
                return self._run(sequences, lay_out(lengths, provider.length_step, self._row_length))
            return self._run(sequences, pad(lengths, self._signature.fixed_length))
        states: dict[int, Floats] = {}
        slots = 0
        for places, layout in by_route(lengths, provider.routes):
            output = self._run([sequences[place] for place in places], layout)
            states.update(zip(places, output.states, strict=True))
            slots += output.slots
        return Output([states[place] for place in range(len(sequences))], slots)

    def probe(self, sequences: Sequence[Tokens]) -> list[Floats]:
        return self.run(sequences).states

    def feeds(self, rows: Rows) -> Tensors:
        roles = self._signature.inputs
        return {name: rows.input(roles[name]).astype(kind, copy=False) for name, kind in self._inputs.items()}

    def compute(self, feeds: Tensors) -> list[NDArray[Any]]:
        return self._session.run(list(self._signature.outputs), feeds)

    def _run(self, sequences: Sequence[Tokens], layout: Layout) -> Output:
        rows = Rows(sequences, self._signature, layout)
        outputs = self.compute(self.feeds(rows))
        output = outputs[0] if len(outputs) == 1 else np.stack(outputs, axis=-1)
        vectors = output.reshape(-1, output.shape[-1]).astype(np.float32, copy=False)
        if not self._signature.per_token:
            states = [vectors[slot : slot + 1] for slot in rows.slots]
        else:
            states = [vectors[start : start + length] for start, length in zip(rows.starts, rows.lengths, strict=True)]
            if self._pooling:
                states = [pool(each, self._pooling, s.prompt) for each, s in zip(states, sequences, strict=True)]
        if len(sequences) > 1 and not np.isfinite(vectors).all():
            # An overflow spreads through its row, and must not cost the neighbours their answers.
            spoilt = (place for place, each in enumerate(states) if not np.isfinite(each).all())
            for place in spoilt:
                (states[place],) = self.run([sequences[place]]).states
        return Output(states, rows.shape[0] * rows.shape[1])
