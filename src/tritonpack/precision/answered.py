"""One model's answers to samples, and how right they are by the samples' labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tritonpack.precision.criteria import ACCURACY, BLEU, CRITERIA, Comparison, spearman
from tritonpack_client import BadInput
from tritonpack_client.samples import Sample
from tritonpack_client.tasks import RERANK, TRANSLATE
from tritonpack_ensemble.manifest import Behaviour


@dataclass(frozen=True)
class Answered:
    behaviour: Behaviour
    samples: Sequence[Sample]
    answers: Sequence[Any]

    @property
    def figure(self) -> str:
        """What `accuracy` is called for this task."""
        return {RERANK.name: "Spearman", TRANSLATE.name: BLEU}.get(self.behaviour.task, ACCURACY)

    def accuracy(self) -> float | None:
        """None where the samples have no labels that the task can be judged by."""
        task, samples = self.behaviour.task, self.samples
        if task == RERANK.name:
            graded = [
                (_grade(row), answer.score) for row, answer in zip(samples, self.answers, strict=True) if row.truth
            ]
            return spearman(*zip(*graded, strict=True)) if len({grade for grade, _ in graded}) > 1 else None
        checks, _ = CRITERIA[task].judge(Comparison(self.behaviour, samples, self.answers, self.answers))
        return next((check.value for check in checks if check.name in (ACCURACY, BLEU)), None)


def _grade(sample: Sample) -> float:
    try:
        return float(sample.truth or "")
    except ValueError:
        raise BadInput(f"Line {sample.line} of the samples: a passage's label must be a number, such as 1.") from None
