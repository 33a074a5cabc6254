"""Temporary folders that do not pile up, even after their owner was killed."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX = ".tritonpack-"
_GUARD = 'trap "" HUP INT TERM; read _; for _ in 1 2 3; do command -p rm -rf -- "$1" && break; command -p sleep 1; done'
"""Its input ends when its parent does. A removal can fail while the parent's other children are still writing."""


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """An exclusive lock on the folder itself, which leaves no file behind and ends with the process."""
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(handle)


@contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    """A private folder under `parent`, or under TMPDIR. Earlier ones there that nobody holds are removed."""
    parent = parent or Path(tempfile.gettempdir())
    for earlier in parent.glob(f"{_PREFIX}*"):
        # An empty one may be a moment old, and not yet locked.
        with suppress(OSError):
            if any(earlier.iterdir()):
                with locked(earlier, wait=False):
                    shutil.rmtree(earlier)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent) as folder, locked(Path(folder)):
        yield Path(folder)


@contextmanager
def guarded_scratch(parent: Path) -> Iterator[Path]:
    """A `scratch` that goes as soon as this process does, even by SIGKILL: a shell waits for that, and removes it."""
    with ExitStack() as guard, scratch(parent) as folder:
        command = ["/bin/sh", "-c", _GUARD, "tritonpack-guard", str(folder.absolute())]
        quiet = subprocess.DEVNULL
        guard.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)
        )
        yield folder
