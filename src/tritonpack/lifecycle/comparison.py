"""Where two versions' answers to the same samples differ."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritonpack.errors import TritonpackError
from tritonpack.local import LocalModel
from tritonpack.precision.answered import Answered
from tritonpack.precision.criteria import ACCURACY, BLEU, CRITERIA, Comparison
from tritonpack.precision.gate import answers
from tritonpack.precision.holdout import with_known_labels
from tritonpack_client.builtin import builtin_samples
from tritonpack_client.samples import Sample, read_samples
from tritonpack_client.tasks import TASKS
from tritonpack_ensemble.manifest import Check, Version


@dataclass(frozen=True)
class _Reading:
    """How a task's answers are told apart, and shown."""

    decision: Callable[[Any], Hashable]
    """What must be equal before scores are worth comparing."""
    show: Callable[[Any], str]
    noticeable: float = 0.03
    """The distance that rounding alone does not make."""


def _entities(answer: Any) -> str:
    return ", ".join(f"{each.text} ({each.label} {each.score:.2f})" for each in answer.entities) or "no entities"


_READINGS = {
    "classify": _Reading(lambda a: a.label, lambda a: f"{a.label} ({a.score:.3f})"),
    "embed": _Reading(lambda a: a.embedding.shape, lambda a: f"{a.embedding.size} dimensions", 0.02),
    "features": _Reading(
        lambda a: a.hidden_states.shape, lambda a: "{} x {} values".format(*a.hidden_states.shape), 0.02
    ),
    "rerank": _Reading(lambda _: None, lambda a: f"{a.score:.3f}"),
    "ner": _Reading(lambda a: tuple((each.label, each.start, each.end) for each in a.entities), _entities),
    "qa": _Reading(lambda a: (a.start, a.end), lambda a: f"{a.answer} ({a.score:.3f})"),
    "translate": _Reading(lambda a: a.translation, lambda a: a.translation),
}


@dataclass(frozen=True)
class Difference:
    sample: Sample
    answers: tuple[str, str]
    distance: float | None
    """None where the answer itself is another, and not only its scores or vectors."""


@dataclass(frozen=True)
class Compared:
    rows: int
    precisions: tuple[str, str]
    agreement: Sequence[Check]
    """The gate's checks of the second against the first. Empty for vectors of two shapes."""
    accuracy: tuple[str, float, float] | None
    labels: tuple[Sequence[str], Sequence[str]]
    """Those that only the first has, and only the second."""
    differences: Sequence[Difference]
    """Other answers first, and then the furthest."""


def compare(first: Version, second: Version, file: Path | None) -> Compared:
    one, other = (version.manifest().behaviour for version in (first, second))
    if one.task != other.task:
        raise TritonpackError(
            f"{first.model} was built for {one.task} and {second.model} for {other.task}. Compare two of one task."
        )
    task = TASKS[one.task]
    samples = read_samples(file, task) if file else builtin_samples(task)
    (old, old_precision), (new, new_precision) = _answer(first, samples), _answer(second, samples)
    before, after = old.accuracy(), new.accuracy()
    rows = zip(samples, old.answers, new.answers, strict=True)
    differences = filter(None, (_difference(one.task, one.labels == other.labels, *row) for row in rows))
    return Compared(
        rows=len(samples),
        precisions=(old_precision, new_precision),
        agreement=_agreement(old, new),
        accuracy=None if before is None or after is None else (old.figure, before, after),
        labels=(sorted({*one.labels} - {*other.labels}), sorted({*other.labels} - {*one.labels})),
        differences=sorted(differences, key=lambda each: (each.distance is not None, -(each.distance or 0))),
    )


def _answer(version: Version, samples: list[Sample]) -> tuple[Answered, str]:
    """In the precision that a server on this host would choose."""
    behaviour = version.manifest().behaviour
    with LocalModel.load(version.model, version.repository, None) as model:
        labelled = with_known_labels(samples, behaviour) if behaviour.task == "classify" else samples
        return Answered(behaviour, labelled, answers(model, samples)), model.engine.candidate.variant.precision


def _agreement(old: Answered, new: Answered) -> list[Check]:
    try:
        checks, _ = CRITERIA[new.behaviour.task].judge(Comparison(new.behaviour, new.samples, old.answers, new.answers))
    except ValueError:
        return []
    return [check for check in checks if check.name not in (ACCURACY, BLEU)]


def _difference(task: str, same_labels: bool, sample: Sample, old: Any, new: Any) -> Difference | None:
    reading = _READINGS[task]
    shown = reading.show(old), reading.show(new)
    if reading.decision(old) != reading.decision(new):
        return Difference(sample, shown, None)
    # With other classes, or in another order, only the best one's score stands for the same thing in both.
    distance = CRITERIA[task].distance(old, new) if same_labels or task != "classify" else abs(old.score - new.score)
    return Difference(sample, shown, distance) if distance > reading.noticeable else None
