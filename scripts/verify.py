"""Compares with its reference library each version that would be served and was built without PyTorch at hand.

The verdict joins the version's manifest. Building it again would lose its samples' proof and its tuning.
"""

import sys
from dataclasses import replace
from pathlib import Path

from tritonpack.checkpoint.reader import Checkpoint, Wanted, read_checkpoint
from tritonpack.errors import CheckpointError, GateFailed
from tritonpack.exits import run
from tritonpack.local import LocalModel
from tritonpack.precision.verify import verify
from tritonpack.repository.layout import served
from tritonpack.repository.staging import put, writing
from tritonpack_client.builtin import builtin_samples
from tritonpack_client.tasks import TASKS
from tritonpack_ensemble.manifest import MANIFEST, Manifest, Verdict, Version
from tritonpack_ensemble.pipeline import start_scheduler

_ROWS = 48


def checkpoint_of(manifest: Manifest, folder: Path) -> Checkpoint:
    """A manifest has a hub model's id and commit, but of a folder only the name."""
    source, built = manifest.source, manifest.behaviour
    if not source.revision and not (folder.is_dir() and folder.resolve().name == source.model):
        raise CheckpointError(f"It was built from {source.model}. If that is a folder, give its path as MODEL.")
    wanted = Wanted(source.model if source.revision else str(folder), source.revision, built.task)
    if built.generation:
        wanted = replace(wanted, source_language=built.source_language, target_language=built.target_language)
        wanted = replace(wanted, prefix=built.default_prompt, beams=built.generation.beams)
    checkpoint = read_checkpoint(wanted)
    if checkpoint.files.onnx:
        raise CheckpointError("An ONNX file has no reference.")
    # Where the version departs from its checkpoint, the user asked for that.
    prompts = dict(built.prompts.items() - checkpoint.behaviour.prompts.items())
    max_tokens = built.max_tokens if built.max_tokens != checkpoint.behaviour.max_tokens else None
    checkpoint = read_checkpoint(replace(wanted, prompts=prompts, max_tokens=max_tokens))
    if checkpoint.behaviour != built:
        raise CheckpointError(f"The labels or settings in {wanted.model} have changed since. Build it again.")
    return checkpoint


def compare(version: Version, manifest: Manifest, folder: Path) -> Verdict:
    fp32 = tuple(variant for variant in manifest.variants if variant.precision == "fp32" and variant.graphs)
    if not fp32:
        raise CheckpointError("It has no fp32 graph. Build it again, with --verify.")
    checkpoint, manifest = checkpoint_of(manifest, folder), manifest.model_copy(update={"variants": fp32})
    samples = builtin_samples(TASKS[manifest.behaviour.task])
    with LocalModel(version, manifest, start_scheduler(version, manifest, lambda _: None)) as model:
        return verify(checkpoint, model, [*samples[-_ROWS:], max(samples, key=lambda sample: sample.characters)])


def store(version: Version, manifest: Manifest) -> None:
    with writing(version.repository) as staging:
        (staging / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
        put(staging / MANIFEST, version.file(MANIFEST))


def main(repository: str, model: str) -> None:
    wanted = served(Path(repository), ())
    for version in dict.fromkeys(wanted.values()):
        manifest = version.manifest()
        if manifest.verification:
            continue
        try:
            verdict = compare(version, manifest, Path(model).expanduser())
        except CheckpointError as error:
            # Only `deploy` knows whether this version is wanted, and it refuses one that is and has no verdict.
            print(f"{version.model} cannot be verified. {error}")
            continue
        print(f"{version.model} {'differs' if verdict.failures else 'is verified'}: {verdict.checks[0]}")
        if not verdict.failures:
            store(version, manifest.model_copy(update={"verification": verdict}))
        elif wanted.get(version.name) == version:
            raise GateFailed(f"{version.name} does not answer as its checkpoint does. Build it again, with --verify.")


if __name__ == "__main__":
    run(main, *sys.argv[1:])
