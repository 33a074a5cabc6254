"""Which rows calibrate int8, and which judge every precision. No text does both."""

import random
import unicodedata
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tritonpack.precision.bleu import REFERENCES_FOR_BLEU
from tritonpack_client import BadInput
from tritonpack_client.builtin import builtin_samples
from tritonpack_client.samples import Sample, read_samples
from tritonpack_client.tasks import TASKS
from tritonpack_ensemble.manifest import Behaviour

FEWEST_FOR_INT8, _FEWEST_FOR_GATE = 400, 300
_MOST_FOR_CALIBRATION, _MOST_FOR_GATE = 256, 2000


@dataclass(frozen=True)
class Holdout:
    gate: list[Sample]
    calibration: list[Sample] | None
    """None where the user's own rows are too few to prove int8."""
    own: bool


def split_samples(file: Path | None, behaviour: Behaviour) -> Holdout:
    task = TASKS[behaviour.task]
    if not file:
        return Holdout(builtin_samples(task), None, own=False)
    samples = read_samples(file, task)
    if behaviour.task == "classify":
        samples = with_model_labels(samples, behaviour, file)
    # Rows with one first text stay together: repeats of a text, or a query's passages.
    by_text = defaultdict(list)
    for sample in samples:
        by_text[sample.inputs[task.required[0]]].append(sample)
    groups = list(by_text.values())
    random.Random(0).shuffle(groups)
    enough = len(samples) >= FEWEST_FOR_INT8
    spare = min(len(samples) - _FEWEST_FOR_GATE, _MOST_FOR_CALIBRATION) if enough else 0
    calibration: list[Sample] = []
    gate: list[Sample] = []
    references = sum(bool(sample.truth) for sample in samples)
    by_bleu = behaviour.task == "translate" and references >= REFERENCES_FOR_BLEU
    spare_references = references - REFERENCES_FOR_BLEU * by_bleu
    for group in groups:
        taken = sum(bool(sample.truth) for sample in group)
        if len(calibration) + len(group) <= spare and taken <= spare_references:
            calibration += group
            spare_references -= taken
        else:
            gate += group
    if by_bleu:
        gate.sort(key=lambda sample: not sample.truth)
    return Holdout(gate[:_MOST_FOR_GATE], calibration if enough else None, own=True)


def _plain(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def with_known_labels(samples: list[Sample], behaviour: Behaviour) -> list[Sample]:
    """One version may lack a class that another has. That label stays as it is, and the version is wrong there."""
    named = []
    for sample in samples:
        with suppress(BadInput):
            (sample,) = with_model_labels([sample], behaviour, Path())
        named.append(sample)
    return named


def with_model_labels(samples: list[Sample], behaviour: Behaviour, file: Path) -> list[Sample]:
    """A label may be a class's name in any letter case, or its number."""
    if len(behaviour.labels) == 1 or behaviour.activation != "softmax":
        return [replace(sample, truth=None) for sample in samples]  # One best label is not what such a model gives.
    known = {form: label for number, label in enumerate(behaviour.labels) for form in (f"{number}", f"{number}.0")}
    known |= {_plain(label): label for label in behaviour.labels} | {label: label for label in behaviour.labels}
    named = []
    for sample in samples:
        label = sample.truth and known.get(sample.truth, known.get(_plain(sample.truth)))
        if sample.truth and not label:
            raise BadInput(
                f"{file}, line {sample.line}: the model has no label {sample.truth[:40]!r}. Use its labels "
                f"({', '.join(behaviour.labels[:8])}{', ...' * (len(behaviour.labels) > 8)}) or their numbers, "
                "or remove the column."
            )
        named.append(replace(sample, truth=label))
    return named
