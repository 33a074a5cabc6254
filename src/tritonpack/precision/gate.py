"""The gate: a precision answers the samples, from raw text, on each provider here, and is compared with fp32."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from tritonpack.local import LocalModel
from tritonpack.precision.criteria import CRITERIA, Comparison, judged_by_labels
from tritonpack_client.calls import Call
from tritonpack_client.samples import Sample, columns_of
from tritonpack_client.tasks import TASKS
from tritonpack_ensemble.engine import Candidate, Engine
from tritonpack_ensemble.host import usable_cpus
from tritonpack_ensemble.manifest import Check, Manifest, Precision, Trial, Variant, Verdict, Version
from tritonpack_ensemble.providers import DEFAULT
from tritonpack_ensemble.scheduler import Scheduler
from tritonpack_ensemble.selection import best_seconds, candidates, probe_states
from tritonpack_ensemble.tasks import open_task

BATCH_EFFECT = "change with the batch"
_MOST_BATCH_EFFECT: dict[Precision, float] = {"fp32": 1e-4, "bf16": 0.03, "int8": 0.03}
_ALONE_CHARACTERS, _TIMED_CHARACTERS = 4_000, 10_000


def _leading(samples: Sequence[Sample], characters: int) -> Sequence[Sample]:
    sizes = accumulate(sample.characters for sample in samples)
    return samples[: max(8, sum(size <= characters for size in sizes))]


class Gate:
    def __init__(
        self, draft: Version, manifest: Manifest, samples: Sequence[Sample], reference: Variant, by_labels: bool
    ) -> None:
        """`by_labels` is for a model that was trained in int8, which need not agree with its float form."""
        self._draft, self._manifest, self._samples, self._by_labels = draft, manifest, samples, by_labels
        self._reference = Candidate(reference, DEFAULT)
        self._probes = open_task(draft, manifest).tokenize(manifest.probes).sequences
        with self.open_reference() as model:
            self._expected = self._answers(model, samples)

    def open_reference(self) -> LocalModel:
        return self._open(self._reference)[0]

    def judge(self, variant: Variant) -> Variant:
        """The variant with its trials, and with the probes' outputs from a provider on which it passed."""
        trials, probes = [], variant.probe_states
        for candidate in candidates([variant], self._manifest.signature.packed):
            try:
                model, engine = self._open(candidate)
                with model:
                    trial = self._trial(model, candidate)
            except Exception as error:
                if candidate.provider is DEFAULT:
                    raise
                # A provider that cannot run the graph is out, and the others still count.
                cause = str(error).strip().partition("\n")[0]
                verdict = Verdict(rows=0, checks=(Check(name="runs", value=0, least=1),), remarks=(cause,))
                trial = Trial(provider=candidate.provider.name, verdict=verdict, texts_per_second=0)
            trials.append(trial)
            if not probes and not trial.verdict.failures:
                probes = probe_states(engine, self._probes)
        return variant.model_copy(update={"trials": tuple(trials), "probe_states": probes})

    def _open(self, candidate: Candidate) -> tuple[LocalModel, Engine]:
        engine = Engine(self._draft, self._manifest, candidate, callers=usable_cpus())
        return LocalModel(self._draft, self._manifest, Scheduler(self._manifest, engine, usable_cpus())), engine

    def _answers(self, model: LocalModel, samples: Sequence[Sample]) -> list[Any]:
        return model.run(Call(TASKS[self._manifest.behaviour.task], columns_of(samples)))

    def _trial(self, model: LocalModel, candidate: Candidate) -> Trial:
        behaviour, samples = self._manifest.behaviour, self._samples
        criterion = CRITERIA[behaviour.task]
        found = self._expected if candidate == self._reference else self._answers(model, samples)
        checks, remarks = criterion.judge(Comparison(behaviour, samples, self._expected, found))
        if self._by_labels and behaviour.task == "classify":
            checks = judged_by_labels(checks, samples)
        alone = [self._answers(model, [sample])[0] for sample in _leading(samples, _ALONE_CHARACTERS)]
        effect = max(map(criterion.distance, alone, found))
        checks.append(Check(name=BATCH_EFFECT, value=effect, most=_MOST_BATCH_EFFECT[candidate.variant.precision]))
        timed = _leading(samples, _TIMED_CHARACTERS)
        return Trial(
            provider=candidate.provider.name,
            verdict=Verdict(rows=len(samples), checks=tuple(checks), remarks=tuple(remarks)),
            texts_per_second=len(timed) / best_seconds(lambda: self._answers(model, timed)),
        )
