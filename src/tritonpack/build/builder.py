"""The build, start to end: read, write the graphs, verify, gate, publish."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from tritonpack.build.routes import Route, Say, find_route
from tritonpack.checkpoint.config import serving_tokenizer
from tritonpack.checkpoint.reader import Checkpoint, Wanted, read_checkpoint
from tritonpack.errors import CheckpointError, RepositoryError, TritonpackError
from tritonpack.extras import has_torch, need_torch
from tritonpack.precision.gate import Gate
from tritonpack.precision.holdout import Holdout, split_samples
from tritonpack.precision.verify import verify
from tritonpack.repository.publish import check_destination, publish
from tritonpack.scratch import scratch
from tritonpack_client.builtin import builtin_samples
from tritonpack_client.samples import Sample, columns_of
from tritonpack_client.tasks import TASKS
from tritonpack_ensemble.errors import InvalidInput
from tritonpack_ensemble.manifest import (
    DENSE,
    MANIFEST,
    STEPS,
    TOKENIZER,
    Manifest,
    Precision,
    Variant,
    Version,
    digest,
)
from tritonpack_ensemble.providers import describe_host
from tritonpack_ensemble.tasks import TASKS as SERVED_TASKS
from tritonpack_ensemble.tasks import open_task
from tritonpack_ensemble.tasks.base import Task

_VERIFIED_ROWS, _PROBES, _PROBE_CHARACTERS = 24, 12, 400


@dataclass(frozen=True)
class Order:
    wanted: Wanted
    name: str
    repository: Path
    samples: Path | None = None
    precision: Precision | None = None
    """None is `auto`."""
    verify: bool | None = None
    """None verifies if the `torch` extra is there."""


@dataclass(frozen=True)
class Built:
    manifest: Manifest
    version: Version | None
    """None if the gate or the verification failed, and nothing was written."""
    own_samples: bool
    left_out: dict[Precision, str]
    """Precisions that were not tried, and why."""


def build(order: Order, say: Say = lambda _: None) -> Built:
    check_destination(order.repository, order.name)
    if order.verify:
        need_torch("--verify", "sentence_transformers")
    say(f"Reading {order.wanted.model}")
    checkpoint = read_checkpoint(order.wanted)
    # Neither has a form that the reference library for the task could load.
    unverifiable = checkpoint.files.onnx or (order.wanted.submodel and checkpoint.behaviour.task in ("embed", "rerank"))
    if order.verify and unverifiable:
        raise CheckpointError("--verify needs a whole checkpoint for the reference library to load. Leave it out.")
    holdout = split_samples(order.samples, checkpoint.behaviour)
    try:
        with scratch() as folder:
            draft = Version(folder, order.name, 0)
            verifying = order.verify or (order.verify is None and has_torch() and not unverifiable)
            manifest, left_out = _prove(draft, checkpoint, holdout, order.precision, verifying, say)
            if not any(variant.graphs for variant in manifest.variants):
                return Built(manifest, None, holdout.own, left_out)
            say(f"Writing to {order.repository}")
            manifest = _seal(draft, manifest)
            return Built(manifest, publish(draft, manifest, order.repository), holdout.own, left_out)
    except OSError as error:
        raise RepositoryError(
            f"The build could not write its files ({error.strerror or error}), and {order.repository} is unchanged. "
            "Make room for about twice the checkpoint's size there and in TMPDIR, and check the permissions."
        ) from None


def _prove(
    draft: Version, checkpoint: Checkpoint, holdout: Holdout, named: Precision | None, verifying: bool, say: Say
) -> tuple[Manifest, dict[Precision, str]]:
    route = find_route(draft, checkpoint, say)
    behaviour = route.behaviour
    asked: Sequence[Precision] = [named] if named else get_args(Precision)
    left_out = {precision: reason for precision in asked if (reason := route.obstacle(precision, holdout))}
    if len(left_out) == len(asked):
        raise TritonpackError(f"{asked[-1]} cannot be built: {left_out[asked[-1]]}.")
    say(f"Writing the graph: {behaviour.task}, up to {behaviour.max_tokens} tokens, {route.description}")
    _write_files(draft, checkpoint)
    builtin = builtin_samples(TASKS[behaviour.task])
    limits = SERVED_TASKS[behaviour.task].limits
    manifest = Manifest(source=checkpoint.files.source, behaviour=behaviour, signature=route.signature, limits=limits)
    task = open_task(draft, manifest)
    if holdout.own:
        _check_rows(task, [*holdout.gate, *(holdout.calibration or [])])
    # Probes are never the user's samples, which a repository must not carry off.
    probes = columns_of([sample for sample in builtin if sample.characters <= _PROBE_CHARACTERS][:_PROBES])
    manifest = manifest.model_copy(update={"probes": {k: tuple(v) for k, v in probes.items()}, "host": describe_host()})
    reference = route.reference()
    say(f"Answering {len(holdout.gate):,} {'of your' if holdout.own else 'built-in'} samples in fp32")
    gate = Gate(draft, manifest, holdout.gate, reference, by_labels=route.trained_in_int8)
    if verifying:
        say("Comparing fp32 with the reference library")
        rows = [
            *holdout.gate[:_VERIFIED_ROWS],
            *builtin[-_VERIFIED_ROWS:],
            max(builtin, key=lambda sample: sample.characters),
        ]
        with gate.open_reference() as model:
            manifest = manifest.model_copy(update={"verification": verify(checkpoint, model, rows)})
        if manifest.verification and manifest.verification.failures:
            return manifest, left_out
    tried = (_try(each, route, gate, reference, task, holdout, say) for each in asked if each not in left_out)
    return manifest.model_copy(update={"variants": tuple(tried)}), left_out


def _try(
    precision: Precision, route: Route, gate: Gate, reference: Variant, task: Task, holdout: Holdout, say: Say
) -> Variant:
    for attempt in [reference] if precision == "fp32" else route.attempts(precision, task, holdout, say):
        say(f"Gating {precision}")
        variant = gate.judge(attempt)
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
    tokenizer = serving_tokenizer(checkpoint.tokenizer, checkpoint.modules.lower_case)
    draft.file(TOKENIZER).write_text(tokenizer.to_str(), encoding="utf-8")
    if checkpoint.modules.dense:
        np.savez(draft.file(DENSE), **checkpoint.modules.dense)


def _seal(draft: Version, manifest: Manifest) -> Manifest:
    """Removes the files of precisions that will not be served, and writes the manifest with the others' hashes."""
    served = (variant for variant in manifest.variants if variant.graphs)
    kept = {TOKENIZER, DENSE, *(name for variant in served for name in (variant.weights, *variant.graphs.values()))}
    hashes = {}
    for file in sorted(file for step in STEPS for file in draft.folder(step).iterdir()):
        if file.name in kept:
            hashes[file.name] = digest(file)
        else:
            file.unlink()
    manifest = manifest.model_copy(update={"hashes": hashes})
    draft.file(MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    return manifest
