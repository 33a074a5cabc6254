"""Models that benchmarks build once and use again."""

import sys
from pathlib import Path

from tritonpack.build.builder import Order, build
from tritonpack.checkpoint.reader import Wanted
from tritonpack.repository.layout import live_number


def built(work: Path, name: str, model: str, samples: Path | None = None, precision=None) -> Path:
    """The repository that holds `name` alone."""
    repository = work / name
    if not live_number(repository, name):
        print(f"Building {name}", file=sys.stderr)
        if not build(Order(Wanted(model), name, repository, samples, precision)).version:
            sys.exit(f"{name} failed the gate.")
    return repository
