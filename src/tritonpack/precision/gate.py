"""The gate: a precision answers the samples, from raw text, on each provider here, and is compared with fp32."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from tritonpack.local import LocalModel
from tritonpack.precision.criteria import CRITERIA, Comparison, judged_by_labels
from tritonpack_client import ClientError
from tritonpack_client.calls import Call
from tritonpack_client.samples import Sample, columns_of
from tritonpack_ensemble.engine import Candidate
from tritonpack_ensemble.handover import appetite
from tritonpack_ensemble.host import usable_cpus
from tritonpack_ensemble.manifest import Check, Manifest, Precision, Trial, Variant, Verdict, Version
from tritonpack_ensemble.pipeline import open_engine, schedule
from tritonpack_ensemble.providers import DEFAULT
from tritonpack_ensemble.selection import probe_states, quiet_seconds
from tritonpack_ensemble.tasks import open_task

BATCH_EFFECT = "change with the batch"
_MOST_BATCH_EFFECT: dict[Precision, float] = {"fp32": 1e-4, "bf16": 0.03, "fp16": 0.03, "int8": 0.03}
_MOST_TURNED: dict[Precision, float] = {"fp32": 0, "bf16": 1 / 3, "fp16": 1 / 3, "int8": 0}
"""Of translations. In 16 bits, a GPU's kernels round otherwise at each batch size."""
_ALONE_CHARACTERS, _TIMED_CHARACTERS = 4_000, 10_000
_SHARE_TO_TRANSLATE = 0.35
"""Of those characters, since a translator is so much slower."""


def _leading(samples: Sequence[Sample], characters: float) -> Sequence[Sample]:
    sizes = accumulate(sample.characters for sample in samples)
    return samples[: max(8, sum(size <= characters for size in sizes))]


def batch_effect(distances: Sequence[float], precision: Precision, of_texts: bool) -> Check:
    """From how far each answer alone is from the same row's in a batch."""
    if not of_texts:
        return Check(name=BATCH_EFFECT, value=max(distances), most=_MOST_BATCH_EFFECT[precision])
    # Rounding can turn a near tie, and the rest of that text then differs. Mixed-up sequences change nearly all.
    rows = len(distances)
    allowed = min(rows - 1, max(1, math.ceil(rows * _MOST_TURNED[precision])))
    return Check(name=f"share of translations that {BATCH_EFFECT}", value=sum(distances) / rows, most=allowed / rows)


def open_model(version: Version, manifest: Manifest, candidate: Candidate) -> LocalModel:
    engine = open_engine(version, manifest, candidate, callers=usable_cpus())
    routes = candidate.provider.routes
    batches = appetite(routes, on_gpu=False) if routes else None
    return LocalModel(version, manifest, schedule(manifest, engine, usable_cpus(), appetite=batches))


def answers(model: LocalModel, samples: Sequence[Sample]) -> list[Any]:
    return model.run(Call(model.describe().task, columns_of(samples)))


class Gate:
    def __init__(
        self,
        version: Version,
        manifest: Manifest,
        samples: Sequence[Sample],
        expected: Sequence[Any],
        reference: Candidate | None = None,
        by_labels: bool = False,
    ) -> None:
        """`reference` gave the `expected` answers, so it need not give them again.

        `by_labels` is for a model that was trained in int8, which need not agree with its float form.
        """
        self._version, self._manifest, self._samples, self._by_labels = version, manifest, samples, by_labels
        self._expected, self._reference = expected, reference
        self._probes = open_task(version, manifest).tokenize(manifest.probes).sequences

    def judge(self, candidates: Sequence[Candidate]) -> Variant:
        """Their one variant with its trials, and with the probes' outputs from a provider on which it passed."""
        variant, trials = candidates[0].variant, []
        probes = variant.probe_states
        for candidate in candidates:
            try:
                with open_model(self._version, self._manifest, candidate) as model:
                    trial = self._trial(model, candidate)
            except Exception as error:
                if candidate.provider is DEFAULT and not isinstance(error, ClientError):
                    raise
                # A provider that cannot run the graph is out, and the others still count.
                cause = str(error).strip().partition("\n")[0]
                verdict = Verdict(rows=0, checks=(Check(name="runs", value=0, least=1),), remarks=(cause,))
                trial = Trial(provider=candidate.provider.name, verdict=verdict, texts_per_second=0)
            trials.append(trial)
            if not probes and not trial.verdict.failures:
                probes = probe_states(model.engine, self._probes)
        return variant.model_copy(update={"trials": tuple(trials), "probe_states": probes})

    def _trial(self, model: LocalModel, candidate: Candidate) -> Trial:
        behaviour, samples = self._manifest.behaviour, self._samples
        criterion = CRITERIA[behaviour.task]
        found = self._expected if candidate == self._reference else answers(model, samples)
        checks, remarks = criterion.judge(Comparison(behaviour, samples, self._expected, found))
        if self._by_labels and behaviour.task == "classify":
            checks = judged_by_labels(checks, samples)
        share, precision = _SHARE_TO_TRANSLATE if behaviour.generation else 1, candidate.variant.precision
        alone = [answers(model, [sample])[0] for sample in _leading(samples, share * _ALONE_CHARACTERS)]
        distances = list(map(criterion.distance, alone, found))
        checks.append(batch_effect(distances, precision, of_texts=bool(behaviour.generation)))
        timed = _leading(samples, share * _TIMED_CHARACTERS)
        return Trial(
            provider=candidate.provider.name,
            verdict=Verdict(rows=len(samples), checks=tuple(checks), remarks=tuple(remarks)),
            texts_per_second=len(timed) / quiet_seconds(lambda: answers(model, timed), usable_cpus()),
        )
