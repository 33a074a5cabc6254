"""What a translator's engine is to its scheduler, wherever it keeps its cache."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

from tritonpack_ensemble.engine import Candidate
from tritonpack_ensemble.manifest import Manifest
from tritonpack_ensemble.scheduler import Appetite
from tritonpack_ensemble.sequences import Floats, Tokens
from tritonpack_ensemble.translation.batch import probe
from tritonpack_ensemble.translation.cache import Cache


class TranslationEngine(ABC):
    """It translates through a `RunningBatch` over one of its caches."""

    def __init__(self, manifest: Manifest, candidate: Candidate, threads: int) -> None:
        assert manifest.behaviour.generation
        self.manifest, self.generation = manifest, manifest.behaviour.generation
        self.candidate, self.threads = candidate, threads

    @property
    @abstractmethod
    def appetite(self) -> Appetite: ...

    @abstractmethod
    def open_cache(self, seats: int, wide: Self | None = None) -> Cache: ...

    def probe(self, sequences: Sequence[Tokens]) -> list[Floats]:
        return probe(self.generation, self.open_cache(len(sequences)), sequences)
