"""The build, start to end: read, write the graphs, verify, gate, publish."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from tritonpack.build.length_log import read_lengths
from tritonpack.build.proof import Proof
from tritonpack.build.targets import precisions
from tritonpack.build.ways import Say
from tritonpack.checkpoint.reader import Wanted, read_checkpoint
from tritonpack.errors import CheckpointError, RepositoryError, TritonpackError
from tritonpack.extras import has_torch, need_torch
from tritonpack.precision.holdout import split_samples
from tritonpack.repository.publish import check_destination, publish
from tritonpack.scratch import scratch
from tritonpack_ensemble.manifest import (
    DENSE,
    EXPECTED,
    MANIFEST,
    STEPS,
    TOKENIZER,
    Manifest,
    Precision,
    Version,
    digest,
)

_WEIGHTS = "fp32.weights"
_UNROUNDED = (_WEIGHTS, "fp32.fused.onnx", TOKENIZER, DENSE)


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
    targets: tuple[str, ...] = ("cpu",)
    lengths: Path | None = None
    """A log of token counts, which stands for the samples' own where routes are chosen."""


@dataclass(frozen=True)
class Built:
    manifest: Manifest
    own_samples: bool
    left_out: dict[str, str]
    """Precisions that were not tried, and why."""
    lengths: Counter[int]
    """The token counts that the routes were chosen for."""
    version: Version | None = None
    """None if the gate or the verification failed, and nothing was written."""


def build(order: Order, say: Say = lambda _: None) -> Built:
    check_destination(order.repository, order.name)
    backends = set(order.targets) - {"cpu"}
    if order.lengths and not backends:
        raise TritonpackError("--lengths shapes the tensorrt and onnxruntime targets. Add one, or leave it out.")
    lengths = read_lengths(order.lengths) if order.lengths else Counter()
    if order.verify:
        need_torch("--verify", "sentence_transformers")
    say(f"Reading {order.wanted.model}")
    checkpoint = read_checkpoint(order.wanted)
    asked = precisions(order.targets, order.precision, bool(checkpoint.behaviour.generation))
    # Neither has a form that the reference library for the task could load.
    unverifiable = checkpoint.files.onnx or (order.wanted.submodel and checkpoint.behaviour.task in ("embed", "rerank"))
    if order.verify and unverifiable:
        raise CheckpointError("--verify needs a whole checkpoint for the reference library to load. Leave it out.")
    holdout = split_samples(order.samples, checkpoint.behaviour)
    try:
        with scratch() as folder:
            draft = Version(folder, order.name, 0)
            proof = Proof(draft, checkpoint, holdout, asked, order.precision, say)
            if order.verify or (order.verify is None and has_torch() and not unverifiable):
                proof.verify()
            passed = proof.verified and proof.for_cpus() and (not backends or proof.for_backends(backends, lengths))
            built = Built(proof.manifest, holdout.own, proof.left_out, lengths)
            if not passed:
                return built
            say(f"Writing to {order.repository}")
            manifest = _seal(draft, proof.manifest)
            return replace(built, manifest=manifest, version=publish(draft, manifest, order.repository))
    except OSError as error:
        raise RepositoryError(
            f"The build could not write its files ({error.strerror or error}), and {order.repository} is unchanged. "
            "Make room for about twice the checkpoint's size there and in TMPDIR, and check the permissions."
        ) from None


def _seal(draft: Version, manifest: Manifest) -> Manifest:
    """Removes the files of precisions that will not be served, and writes the manifest with the others' hashes."""
    kept = {TOKENIZER, DENSE, EXPECTED, *(name for variant in manifest.all_variants for name in variant.files)}
    hashes, unrounded = {}, {}
    for file in sorted(file for step in STEPS for file in draft.folder(step).iterdir()):
        if file.name in kept:
            hashes[file.name] = digest(file)
        if file.name in _UNROUNDED:
            unrounded[file.name] = hashes.get(file.name) or digest(file)
        if file.name not in kept:
            file.unlink()
    origin = hashlib.sha256(repr(unrounded).encode()).hexdigest() if _WEIGHTS in unrounded else ""
    manifest = manifest.model_copy(update={"hashes": hashes, "origin": origin})
    draft.file(MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    return manifest
