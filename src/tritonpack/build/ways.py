"""What a way from a checkpoint to its graphs must offer: its precisions, and its shapes for a backend."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from tritonpack.precision.holdout import FEWEST_FOR_INT8, Holdout
from tritonpack_ensemble.engine import Candidate
from tritonpack_ensemble.manifest import Backend, Behaviour, Manifest, Precision, Signature, Variant, Version
from tritonpack_ensemble.providers import Provider
from tritonpack_ensemble.tasks.base import Task

Say = Callable[[str], None]


class Shaped(NamedTuple):
    """A version in the fixed shapes that its backends take."""

    manifest: Manifest
    gated_as: Manifest
    """What the gate runs on a CPU in its place."""
    emulation: Callable[[Variant], Provider]


class Way(ABC):
    signature: Signature
    behaviour: Behaviour
    description: str
    trained_in_int8 = False
    not_on_gpus: Mapping[str, str] = MappingProxyType({})
    """What a user may expect for GPUs and does not get, and why."""

    def __init__(self, draft: Version) -> None:
        self.draft = draft

    def obstacle(self, precision: Precision, holdout: Holdout) -> str | None:
        """Why the precision cannot be offered, if it cannot."""
        if precision == "int8" and holdout.calibration is None:
            return f"it must be proven on your own text. Give --samples with {FEWEST_FOR_INT8} rows or more"
        return None

    @abstractmethod
    def reference(self) -> Variant:
        """Writes fp32, with which every precision is compared."""

    @abstractmethod
    def attempts(
        self, precision: Precision, for_gpu: bool, task: Task, holdout: Holdout, say: Say
    ) -> Iterator[Variant]:
        """Writes a lower precision. Each further attempt takes the last one's place, and is slower and closer."""

    @abstractmethod
    def shape(self, manifest: Manifest, backends: Sequence[Backend], lengths: Counter[int], fp32: Candidate) -> Shaped:
        """For sequences of these `lengths`. A run of `fp32` shows a graph's tensors."""
