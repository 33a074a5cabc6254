"""Models that benchmarks build once and use again."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tritonpack.build.builder import Order, build
from tritonpack.checkpoint.reader import Wanted
from tritonpack.repository.layout import find, live_number
from tritonpack.scratch import scratch
from tritonpack_ensemble.manifest import MANIFEST


def built(work: Path, name: str, model: str, samples: Path | None = None) -> Path:
    """The repository that holds `name` alone."""
    repository = work / name
    if not live_number(repository, name):
        print(f"Building {name}", file=sys.stderr)
        if not build(Order(Wanted(model), name, repository, samples)).version:
            sys.exit(f"{name} failed the gate.")
    return repository


@contextmanager
def only(repository: Path, name: str, precision: str) -> Iterator[Path]:
    """A copy of the repository in which one precision is served."""
    with scratch(repository.parent) as folder:
        version = find(shutil.copytree(repository, folder / "copy", copy_function=os.link), name)
        manifest = version.manifest()
        kept = tuple(variant for variant in manifest.variants if variant.precision == precision)
        version.file(MANIFEST).unlink()
        version.file(MANIFEST).write_text(manifest.model_copy(update={"variants": kept}).model_dump_json())
        yield version.repository
