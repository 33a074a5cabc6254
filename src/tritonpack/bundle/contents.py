"""What of a version goes into a bundle, and how that becomes a version again.

A bundle has no config and no model.py. Those make Triton run code, so they are written anew where it is served.
"""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import BinaryIO, get_args

from tritonpack.bundle.archive import Unfit, read_archive
from tritonpack.errors import BundleError
from tritonpack.repository.configs import Configs
from tritonpack.repository.pbtxt import read_tuning
from tritonpack_ensemble.manifest import (
    DENSE,
    EXPECTED,
    MANIFEST,
    STEPS,
    TOKENIZER,
    Manifest,
    Precision,
    Variant,
    Version,
)
from tritonpack_ensemble.tasks import TASKS
from tritonpack_ensemble.tuning import Tuning

_TUNING = "tuning.json"


def narrowed(version: Version, only: Collection[str]) -> Manifest:
    """The manifest as if only the precisions to be packed had been built."""
    manifest = version.manifest()
    cpu, gpu = ([each for each in side if each.graphs] for side in (manifest.variants, manifest.gpu_variants))
    passed = dict.fromkeys(each.precision for each in cpu + gpu)
    if missing := [each for each in only if each not in passed]:
        failed = any(each.precision == missing[0] for each in manifest.all_variants)
        raise BundleError(
            f"{version.model} {'failed the gate' if failed else 'was not built'} in {missing[0]}. "
            f"Give --only one of: {', '.join(passed)}."
        )
    # Which of a GPU's precisions is fastest shows only on that GPU, so they all stay.
    if only:
        cpu, gpu = ([each for each in side if each.precision in only] for side in (cpu, gpu))
    else:
        cpu = _fastest_and_fallback(cpu)
    targets = {backend: routes for backend, routes in manifest.targets.items() if gpu or backend != "tensorrt"}
    kept = manifest.model_copy(update={"variants": tuple(cpu), "gpu_variants": tuple(gpu), "targets": targets})
    return kept.model_copy(update={"hashes": {name: manifest.hashes[name] for name in sorted(_needed(kept))}})


def _fastest_and_fallback(variants: Sequence[Variant]) -> list[Variant]:
    """The fallback is the most exact, for a host on which the fastest is slow or misses its probes."""

    def speed(variant: Variant) -> float:
        return max((trial.texts_per_second for trial in variant.trials if not trial.verdict.failures), default=0)

    fallback = min(variants, key=lambda variant: get_args(Precision).index(variant.precision))
    return [variant for variant in variants if variant in (fallback, max(variants, key=speed))]


def _needed(manifest: Manifest) -> set[str]:
    names = {TOKENIZER, *(name for variant in manifest.all_variants for name in variant.files)}
    if any(stage.kind == "dense" for stage in manifest.behaviour.stages):
        names.add(DENSE)
    if "tensorrt" in manifest.targets:
        names.add(EXPECTED)
    return names


def files_of(version: Version, manifest: Manifest) -> dict[str, Path | bytes]:
    records = {MANIFEST: manifest.model_dump_json().encode(), _TUNING: read_tuning(version).model_dump_json().encode()}
    return {**records, **{name: version.checked(name, manifest) for name in manifest.hashes}}


def extract(source: BinaryIO, version: Version, most_bytes: int) -> set[str]:
    for step in STEPS:
        version.folder(step).mkdir(parents=True)
    return read_archive(source, version.file, most_bytes)


def install(version: Version, names: set[str], live: bool) -> None:
    """Makes Triton models of the files that were extracted."""
    if not names >= {MANIFEST, _TUNING}:
        raise Unfit("lacks its manifest or its tuning")
    manifest = version.manifest()
    # So every name in the manifest is one that the archive let in, and none is a path.
    if not names - {MANIFEST, _TUNING} == _needed(manifest) == manifest.hashes.keys():
        raise Unfit("does not hold the files that its manifest names")
    if manifest.behaviour.task not in TASKS:
        raise Unfit(f"is for the task {manifest.behaviour.task[:40]!a}, which this tritonpack does not have")
    try:
        tuning = Tuning.model_validate_json(version.file(_TUNING).read_bytes())
    except ValueError:
        raise Unfit("has settings that this tritonpack does not know") from None
    configs = Configs(version, manifest)
    configs.write_version(version.repository, tuning)
    if live:
        configs.write_ensemble(version.repository, version.name, version.number)
