"""Changing a repository's files: one writer at a time, and each file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tritonpack.scratch import locked, scratch


@contextmanager
def writing(repository: Path) -> Iterator[Path]:
    """A staging folder in the repository, which nobody else changes meanwhile."""
    with locked(repository.resolve()), scratch(repository.resolve()) as staging:
        yield staging


def put(staged: Path, target: Path) -> None:
    """Replaces a file, so that even a power cut leaves the old one or the new."""
    flush(staged)
    staged.replace(target)


def flush(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
