"""Locks by which a process shows that it uses a version. They need no write access, and end with the process."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from tritonpack.errors import RepositoryError
from tritonpack_ensemble.manifest import Version


def using(version: Version) -> AbstractContextManager[bool]:
    """Meanwhile, it cannot be pruned."""
    return _lock(version.repository / version.model, fcntl.LOCK_SH)


def unused(version: Version) -> AbstractContextManager[bool]:
    """Whether nobody is `using` it. If so, nobody can start to."""
    return _lock(version.repository / version.model, fcntl.LOCK_EX | fcntl.LOCK_NB)


def answering(version: Version) -> AbstractContextManager[bool]:
    """A server holds this while the version answers to its model's name."""
    return _lock(version.folder("encode").parent, fcntl.LOCK_SH)


def answers_somewhere(version: Version) -> bool:
    with _lock(version.folder("encode").parent, fcntl.LOCK_EX | fcntl.LOCK_NB) as free:
        return not free


@contextmanager
def _lock(folder: Path, kind: int) -> Iterator[bool]:
    try:
        handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise RepositoryError(
            f"{folder} cannot be opened ({error.strerror}). Check it, or use another version."
        ) from None
    try:
        try:
            fcntl.flock(handle, kind)
            won = True
        except BlockingIOError:
            won = False
        yield won
    finally:
        os.close(handle)
