"""A draft version's graphs, written and put through verification and the gate. Its manifest grows as they pass."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import get_args

import numpy as np

from tritonpack.build.choice import find_way
from tritonpack.build.targets import FALLBACKS, Precisions
from tritonpack.build.ways import Say
from tritonpack.checkpoint.reader import Checkpoint
from tritonpack.errors import TritonpackError
from tritonpack.precision.expected import store_expected
from tritonpack.precision.gate import Gate, answers, open_model
from tritonpack.precision.holdout import Holdout
from tritonpack.precision.verify import verify
from tritonpack_client.builtin import builtin_samples
from tritonpack_client.samples import Sample, columns_of
from tritonpack_client.tasks import TASKS
from tritonpack_ensemble.engine import Candidate
from tritonpack_ensemble.errors import InvalidInput
from tritonpack_ensemble.manifest import DENSE, STEPS, TOKENIZER, Backend, Manifest, Precision, Variant, Version
from tritonpack_ensemble.providers import DEFAULT, describe_host
from tritonpack_ensemble.selection import candidates
from tritonpack_ensemble.tasks import TASKS as SERVED_TASKS
from tritonpack_ensemble.tasks import open_task
from tritonpack_ensemble.tasks.base import Task

_VERIFIED_ROWS, _PROBES, _PROBE_CHARACTERS = 24, 12, 400


class Proof:
    def __init__(
        self,
        draft: Version,
        checkpoint: Checkpoint,
        holdout: Holdout,
        asked: Precisions,
        named: Precision | None,
        say: Say,
    ) -> None:
        self._draft, self._checkpoint, self._holdout, self._asked, self._say = draft, checkpoint, holdout, asked, say
        self._way = way = find_way(draft, checkpoint, say)
        self.left_out: dict[str, str] = {
            each: reason for each in asked.cpu + asked.gpu if (reason := way.obstacle(each, holdout))
        }
        if way.trained_in_int8 and asked.cpu == ("fp32",) and named != "fp32":
            self._asked = asked = asked._replace(cpu=("int8",))  # It has no fp32 to fall back on.
        for side in (*filter(None, asked), (named,) if named else asked.cpu):
            if set(side) <= set(self.left_out):
                raise TritonpackError(f"{side[-1]} cannot be built: {self.left_out[side[-1]]}.")
        behaviour = way.behaviour
        say(f"Writing the graph: {behaviour.task}, up to {behaviour.max_tokens} tokens, {way.description}")
        _write_files(draft, checkpoint)
        self._builtin = builtin_samples(TASKS[behaviour.task])
        # Probes are never the user's samples, which a repository must not carry off.
        probes = columns_of([sample for sample in self._builtin if sample.characters <= _PROBE_CHARACTERS][:_PROBES])
        self.manifest = Manifest(
            source=checkpoint.files.source,
            behaviour=behaviour,
            signature=way.signature,
            limits=SERVED_TASKS[behaviour.task].limits,
            probes={name: tuple(texts) for name, texts in probes.items()},
            host=describe_host(),
        )
        self._task = open_task(draft, self.manifest)
        if holdout.own:
            _check_rows(self._task, [*holdout.gate, *(holdout.calibration or [])])
        self._reference = Candidate(way.reference(), DEFAULT)
        say(f"Answering {len(holdout.gate):,} {'of your' if holdout.own else 'built-in'} samples in fp32")
        with open_model(draft, self.manifest, self._reference) as model:
            self._expected = answers(model, holdout.gate)

    def _gate(self, manifest: Manifest) -> Gate:
        by_labels = self._way.trained_in_int8
        return Gate(self._draft, manifest, self._holdout.gate, self._expected, self._reference, by_labels)

    def _record(self, **fields: object) -> None:
        self.manifest = self.manifest.model_copy(update=fields)

    @property
    def verified(self) -> bool:
        return not (self.manifest.verification and self.manifest.verification.failures)

    def verify(self) -> None:
        self._say("Comparing fp32 with the reference library")
        longest = max(self._builtin, key=lambda sample: sample.characters)
        rows = [*self._holdout.gate[:_VERIFIED_ROWS], *self._builtin[-_VERIFIED_ROWS:], longest]
        with open_model(self._draft, self.manifest, self._reference) as model:
            self._record(verification=verify(self._checkpoint, model, rows))

    def for_cpus(self) -> bool:
        """Whether any precision passes."""
        asked, packed = (each for each in self._asked.cpu if each not in self.left_out), self.manifest.signature.packed
        on, gate = partial(candidates, packed=packed), self._gate(self.manifest)
        self._record(variants=tuple(self._try(each, False, lambda tried: on([tried]), gate) for each in asked))
        return any(variant.graphs for variant in self.manifest.variants)

    def for_backends(self, targets: Collection[str], lengths: Counter[int]) -> bool:
        """Whether any precision for GPUs passes, on their fixed shapes. Empty `lengths` become the samples'."""
        sequences = self._task.tokenize(columns_of([*self._holdout.gate, *(self._holdout.calibration or [])])).sequences
        lengths.update(() if lengths else (len(sequence.ids) for sequence in sequences))
        backends = [backend for backend in get_args(Backend) if backend in targets]
        self.manifest, gated_as, emulated = self._way.shape(self.manifest, backends, lengths, self._reference)
        if len(self._asked.gpu) > 1:
            self.left_out |= self._way.not_on_gpus
        gate = self._gate(gated_as)
        variants: list[Variant] = []
        for precision in (each for each in self._asked.gpu if each not in self.left_out):
            if precision not in FALLBACKS or not any(variant.graphs for variant in variants):
                variants.append(self._try(precision, True, lambda tried: [Candidate(tried, emulated(tried))], gate))
        self._record(gpu_variants=tuple(variants))
        kept = [variant for variant in variants if variant.graphs]
        if kept and "tensorrt" in targets:
            # A model that was trained in int8 need not agree with its float form.
            truth = Candidate(kept[0], DEFAULT) if self._way.trained_in_int8 else self._reference
            with open_model(self._draft, self.manifest, truth) as model:
                store_expected(self._draft, model, self._builtin)
        return bool(kept) or not self._asked.gpu

    def _try(
        self, precision: Precision, for_gpu: bool, on: Callable[[Variant], list[Candidate]], gate: Gate
    ) -> Variant:
        attempts: Iterable[Variant] = self._way.attempts(precision, for_gpu, self._task, self._holdout, self._say)
        reference = self._reference.variant
        if precision == "fp32" and not for_gpu:
            attempts = [reference]
        elif precision == "fp32" and "standard" in reference.graphs:
            attempts = [reference.model_copy(update={"graphs": {"standard": reference.graphs["standard"]}})]
        for attempt in attempts:
            self._say(f"Gating {precision}{' for GPUs' * for_gpu}")
            variant = gate.judge(on(attempt))
            if any(not trial.verdict.failures for trial in variant.trials):
                return variant
        return variant.model_copy(update={"graphs": {}})


def _check_rows(task: Task, samples: Sequence[Sample]) -> None:
    for sample in samples:
        try:
            task.tokenize(columns_of([sample]))
        except InvalidInput as error:
            raise TritonpackError(f"Line {sample.line} of the samples cannot be answered. {error}") from None


def _write_files(draft: Version, checkpoint: Checkpoint) -> None:
    for step in STEPS:
        draft.folder(step).mkdir(parents=True)
    draft.file(TOKENIZER).write_text(checkpoint.tokenizer_file(), encoding="utf-8")
    if checkpoint.modules.dense:
        np.savez(draft.file(DENSE), **checkpoint.modules.dense)
