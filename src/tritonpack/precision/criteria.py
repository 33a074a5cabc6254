"""For each task, how a precision's answers are compared with fp32's. A verdict's first check is its agreement."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Generic

import numpy as np

from tritonpack.precision.bleu import REFERENCES_FOR_BLEU, bleu, chrf
from tritonpack_client import Classification, Embedding, Entities, Features, Relevance, Span, Translation
from tritonpack_client.samples import Sample
from tritonpack_client.tasks import A
from tritonpack_ensemble.manifest import Behaviour, Check
from tritonpack_ensemble.sequences import Floats

ACCURACY, BLEU, CHRF = "accuracy", "BLEU", "chrF"
Findings = tuple[list[Check], list[str]]


@dataclass(frozen=True)
class Comparison(Generic[A]):
    behaviour: Behaviour
    samples: Sequence[Sample]
    expected: Sequence[A]
    found: Sequence[A]

    @property
    def pairs(self) -> list[tuple[A, A]]:
        return list(zip(self.expected, self.found, strict=True))


@dataclass(frozen=True)
class Criterion(Generic[A]):
    judge: Callable[[Comparison[A]], Findings]
    distance: Callable[[A, A], float]
    """How far apart two answers to one row are, on the scale of a probability."""


def _score_distance(one: Sequence[float], other: Sequence[float]) -> float:
    """A score that is not a probability is taken relative to its size."""
    return float(np.max(np.abs(np.subtract(one, other)) / np.maximum(1, np.abs(one))))


def _classify(c: Comparison[Classification]) -> Findings:
    same = [expected.label == found.label for expected, found in c.pairs]
    checks = [Check(name="labels agree", value=fmean(same), least=0.99)]
    low, high = wilson(sum(same), len(same))
    remarks = [f"agreement is {low:.1%} to {high:.1%} with 95% confidence"]
    if len(c.behaviour.labels) > 2 and not all(same):
        rows = Counter(expected.label for expected in c.expected)
        lost = Counter(expected.label for expected, kept in zip(c.expected, same, strict=True) if not kept)
        worst = max(lost, key=lambda label: wilson(lost[label], rows[label])[0])
        remarks.append(f"the class that suffered most is {worst}, with {lost[worst]} of {rows[worst]} rows changed")
    if c.behaviour.activation != "softmax":
        # Independent scores can all be wrong while the best label, or the only one, stays the same.
        drift = fmean(_score_distance(expected.scores, found.scores) for expected, found in c.pairs)
        checks.append(Check(name="mean score change", value=drift, most=0.01))
    if labelled := [(sample.truth, pair) for sample, pair in zip(c.samples, c.pairs, strict=True) if sample.truth]:
        before, after = (fmean(truth == pair[side].label for truth, pair in labelled) for side in (0, 1))
        checks.append(Check(name=ACCURACY, value=after, least=0.99 * before))
    return checks, remarks


def judged_by_labels(checks: list[Check], samples: Sequence[Sample]) -> list[Check]:
    """Agreement is only reported. Accuracy keeps its bound, and must also beat the best constant answer."""
    truths = Counter(sample.truth for sample in samples if sample.truth)
    constant = min(1, (max(truths.values()) + 1) / truths.total())
    bounds = {check.name: max(check.least or 0, constant) for check in checks if check.name == ACCURACY}
    return [check.model_copy(update={"least": bounds.get(check.name)}) for check in checks]


def wilson(hits: int, count: int, z: float = 1.96) -> tuple[float, float]:
    middle, spread = hits + z * z / 2, z * math.sqrt(hits * (count - hits) / count + z * z / 4)
    return (middle - spread) / (count + z * z), (middle + spread) / (count + z * z)


def _cosines(one: Floats, other: Floats) -> Floats:
    return np.atleast_1d((one * other).sum(-1) / (np.linalg.norm(one, axis=-1) * np.linalg.norm(other, axis=-1)))


def cosine_checks(pairs: Sequence[tuple[Floats, Floats]]) -> list[Check]:
    cosines = np.concatenate([_cosines(one, other) for one, other in pairs])
    mean = Check(name="mean cosine", value=float(cosines.mean()), least=0.995)
    return [mean, Check(name="lowest cosine", value=float(cosines.min()), least=0.98)]


def _vectors(of: Callable[[A], Floats]) -> Criterion[A]:
    def judge(c: Comparison[A]) -> Findings:
        return cosine_checks([(of(expected), of(found)) for expected, found in c.pairs]), []

    return Criterion(judge, lambda one, other: float(1 - _cosines(of(one), of(other)).min()))


def spearman(one: Sequence[float], other: Sequence[float]) -> float:
    def ranks(values: Sequence[float]) -> Any:
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        return (np.cumsum(counts) - (counts - 1) / 2)[places]

    first, second = ranks(one), ranks(other)
    if np.isnan(other).any() or not (first.std() and second.std()):
        return float(list(one) == list(other))
    return float(np.corrcoef(first, second)[0, 1])


def _rerank(c: Comparison[Relevance]) -> Findings:
    expected, found = [each.score for each in c.expected], [each.score for each in c.found]
    checks = [Check(name="Spearman", value=spearman(expected, found), least=0.99)]
    by_query: dict[str, dict[str, int]] = defaultdict(dict)
    for row, sample in enumerate(c.samples):
        by_query[sample.inputs["text"]][sample.inputs["text_pair"]] = row
    contests = [passages.values() for passages in by_query.values() if len(passages) > 1]
    if not contests:
        return checks, ["no query has two passages, so the best passage was not compared"]
    same = fmean(max(rows, key=expected.__getitem__) == max(rows, key=found.__getitem__) for rows in contests)
    return [*checks, Check(name="same best passage", value=same, least=0.98)], []


def f1(one: Counter[Any], other: Counter[Any]) -> float:
    return 2 * (one & other).total() / (one.total() + other.total()) if one or other else 1.0


def _spans(answer: Entities) -> dict[tuple[str, int, int], float]:
    return {(entity.label, entity.start, entity.end): entity.score for entity in answer.entities}


def _ner(c: Comparison[Entities]) -> Findings:
    expected, found = (
        Counter((row, span) for row, answer in enumerate(answers) for span in _spans(answer))
        for answers in (c.expected, c.found)
    )
    return [Check(name="entity F1", value=f1(expected, found), least=0.98)], [f"fp32 found {expected.total()} entities"]


def _ner_distance(one: Entities, other: Entities) -> float:
    first, second = _spans(one), _spans(other)
    return max((abs(first[span] - second[span]) for span in first.keys() & second.keys()), default=0.0)


def words(text: str) -> Counter[str]:
    """As SQuAD's F1 counts them."""
    return Counter(word for word in re.sub(r"[^\w\s]", "", text.lower()).split() if word not in ("a", "an", "the"))


def _qa(c: Comparison[Span]) -> Findings:
    agreement = fmean(f1(words(expected.answer), words(found.answer)) for expected, found in c.pairs)
    checks = [Check(name="answer F1", value=agreement, least=0.98)]
    answered = zip(c.samples, c.found, strict=True)
    if scored := [f1(words(sample.truth), words(found.answer)) for sample, found in answered if sample.truth]:
        checks.append(Check(name=ACCURACY, value=fmean(scored)))
    return checks, []


def _translate(c: Comparison[Translation]) -> Findings:
    expected, found = ([each.translation for each in answers] for answers in (c.expected, c.found))
    rows = [row for row, sample in enumerate(c.samples) if sample.truth]
    by_bleu = len(rows) >= REFERENCES_FOR_BLEU
    checks = [Check(name=CHRF, value=chrf(found, expected), least=None if by_bleu else 95)]
    remarks = [f"{fmean(one == other for one, other in c.pairs):.1%} of translations are the same as fp32's"]
    if rows:
        references = [c.samples[row].truth or "" for row in rows]
        before, after = (bleu([texts[row] for row in rows], references) for texts in (expected, found))
        checks.append(Check(name=BLEU, value=after, least=before - 0.2 if by_bleu else None))
        if not by_bleu:
            remarks.append(f"chrF decides, since BLEU needs {REFERENCES_FOR_BLEU} references and has {len(rows)}")
    return checks, remarks


def _embedding(answer: Embedding) -> Floats:
    return answer.embedding


def _hidden_states(answer: Features) -> Floats:
    return answer.hidden_states


def _relevance_distance(one: Relevance, other: Relevance) -> float:
    """A raw logit is compared as the probability that it stands for."""
    if 0 <= one.score <= 1 and 0 <= other.score <= 1:
        return abs(one.score - other.score)
    return abs(math.tanh(one.score / 2) - math.tanh(other.score / 2)) / 2


CRITERIA: dict[str, Criterion[Any]] = {
    "classify": Criterion(_classify, lambda one, other: _score_distance(one.scores, other.scores)),
    "embed": _vectors(_embedding),
    "features": _vectors(_hidden_states),
    "rerank": Criterion(_rerank, _relevance_distance),
    "ner": Criterion(_ner, _ner_distance),
    "qa": Criterion(_qa, lambda one, other: abs(one.score - other.score)),
    "translate": Criterion(_translate, lambda one, other: float(one != other)),
}
