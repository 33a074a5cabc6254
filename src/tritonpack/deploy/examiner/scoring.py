"""Both versions answer the same samples. With labels, their accuracy is compared; without, their answers must agree."""

import math
from pathlib import Path

from tritonpack.deploy.examiner.briefs import Model, Scoring
from tritonpack.precision.answered import Answered
from tritonpack.precision.criteria import CRITERIA, Comparison
from tritonpack.precision.holdout import with_known_labels
from tritonpack_client import Client, UnknownModel
from tritonpack_client.builtin import builtin_samples
from tritonpack_client.calls import Call
from tritonpack_client.samples import Sample, columns_of, read_samples
from tritonpack_client.tasks import CLASSIFY
from tritonpack_ensemble.manifest import Behaviour
from tritonpack_loadtest import Check

KEPT = 0.99
"""The share of the live version's accuracy that the canary must have."""
_REMEDY = "If the change is meant, give labelled --samples, or --skip-check score."


def score(brief: Scoring) -> list[Check]:
    distinct = {(model.name, model.samples): model for model in brief.models}
    return [check for model in distinct.values() for check in _score(brief, model)]


def _score(brief: Scoring, model: Model) -> list[Check]:
    # As bulk work, it yields to the live version's real callers.
    with Client(model.name, brief.stable, bulk=True) as stable, Client(model.name, brief.canary, bulk=True) as canary:
        task = canary.describe().task
        try:
            before = stable.describe().task
        except UnknownModel:
            return [Check(name=model.name, passed=True, detail="It is new, so there is nothing to compare it with.")]
        if before is not task:
            detail = f"It was built for {task.name}, and its callers use {before.name}. Give it another name."
            return [Check(name=model.name, passed=False, detail=detail)]
        file = Path(brief.folder, model.samples or "")
        samples = read_samples(file, task) if model.samples else builtin_samples(task)
        old, new = _answer(stable, samples), _answer(canary, samples)
    return compare(model.name, old, new)


def _answer(client: Client, samples: list[Sample]) -> Answered:
    described = client.describe()
    answers = client.run(Call(described.task, columns_of(samples)))
    behaviour = Behaviour(task=described.task.name, max_tokens=0, labels=described.labels)
    if described.task is CLASSIFY:
        if all(math.isclose(sum(answer.scores), 1, abs_tol=1e-3) for answer in answers):
            behaviour = behaviour.model_copy(update={"activation": "softmax"})
        samples = with_known_labels(samples, behaviour)
    return Answered(behaviour, samples, answers)


def compare(name: str, old: Answered, new: Answered) -> list[Check]:
    before, after = old.accuracy(), new.accuracy()
    if before is not None and after is not None:
        rows = sum(bool(row.truth) for row in new.samples)
        least = before - (1 - KEPT) * abs(before)
        detail = (
            f"{after:.4f} against the live version's {before:.4f}, on {rows:,} labelled rows; it needs {least:.4f}."
        )
        if not before and not after:
            detail += " Neither has a row right, so check the labels."
        return [Check(name=f"{name}: {old.figure}", passed=after >= least and after > 0, detail=detail)]
    try:
        checks, _ = CRITERIA[new.behaviour.task].judge(Comparison(new.behaviour, new.samples, old.answers, new.answers))
    except ValueError:
        return [Check(name=name, passed=False, detail=f"Its answers have another shape than the live ones. {_REMEDY}")]
    where = f"beside the live version, on {len(new.samples):,} rows with no labels."
    return [
        Check(
            name=f"{name}: agreement", passed=each.passed, detail=f"{each} {where}{f' {_REMEDY}' * (not each.passed)}"
        )
        for each in checks
    ]
