"""The attempts at int8: each is slower and closer to fp32 than the one that missed the gate before it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from tritonpack.build.ways import Say
from tritonpack.graph.numerics import QuantizedSite, Site
from tritonpack.precision.calibration import Observed
from tritonpack.precision.holdout import Holdout
from tritonpack.precision.quantization import quantize
from tritonpack_client.builtin import builtin_samples
from tritonpack_client.samples import Sample, columns_of
from tritonpack_client.tasks import TASKS
from tritonpack_ensemble.sequences import Tokens
from tritonpack_ensemble.tasks.base import Task

_OWN_TOKENS, _BUILTIN_TOKENS = 8_000, 4_000


def everywhere(_: Site) -> bool:
    return True


class Rung(NamedTuple):
    description: str
    per_token: Callable[[Site], bool] = lambda _: False
    fine: Callable[[Site], bool] = lambda _: False


class Ladder:
    """A site that two rungs treat alike is quantized once. `migration` is for the sites with fixed scales."""

    def __init__(self, observed: Sequence[Observed], migration: float | None = None) -> None:
        self._observed, self._migration = observed, migration
        self._sites: dict[tuple[str, bool, bool], QuantizedSite] = {}

    def climb(self, rungs: Sequence[Rung], say: Say) -> Iterator[tuple[Rung, dict[str, QuantizedSite]]]:
        for number, rung in enumerate(rungs):
            if number:
                say(f"int8 missed the gate. Trying {rung.description}")
            yield rung, {each.site.name: self._quantized(each, rung) for each in self._observed}

    def _quantized(self, observed: Observed, rung: Rung) -> QuantizedSite:
        per_token, fine = rung.per_token(observed.site), rung.fine(observed.site)
        if (key := (observed.site.name, per_token, fine)) not in self._sites:
            self._sites[key] = quantize(observed, per_token, fine, None if per_token or fine else self._migration)
        return self._sites[key]


def calibration_sequences(task: Task, holdout: Holdout) -> list[Tokens]:
    # The built-in texts widen the ranges, so that traffic unlike the samples is not clipped.
    judged = [sample.inputs for sample in holdout.gate]
    varied = [sample for sample in builtin_samples(TASKS[task.behaviour.task]) if sample.inputs not in judged]
    return _some(task, holdout.calibration or [], _OWN_TOKENS) + _some(task, varied, _BUILTIN_TOKENS)


def _some(task: Task, samples: Sequence[Sample], tokens: int) -> list[Tokens]:
    """The longest sequence, and then others until there are enough tokens."""
    if not samples:
        return []
    sequences = task.tokenize(columns_of(samples)).sequences
    sequences.insert(0, sequences.pop(max(range(len(sequences)), key=lambda place: len(sequences[place].ids))))
    return sequences[: 1 + sum(total < tokens for total in accumulate(len(each.ids) for each in sequences))]
