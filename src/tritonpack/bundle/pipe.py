"""Joins a library that only writes to one that only reads, without holding what passes between them."""

import fcntl
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import BinaryIO

from tritonpack.bundle.envelope import CHUNK, drain


@contextmanager
def piped(write: Callable[[BinaryIO], object]) -> Iterator[BinaryIO]:
    """What `write` writes, as a stream. If both ends fail, the writer's error is the cause, and is the one raised."""
    reading, writing = os.pipe()
    with suppress(PermissionError):  # A user's pipes have a quota, and a small pipe is only slower.
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, CHUNK)

    def work() -> None:
        with os.fdopen(writing, "wb", CHUNK) as sink:
            write(sink)

    # On Ctrl-C the reading end closes first, which ends the writer.
    with ThreadPoolExecutor(1, "pipe") as thread, os.fdopen(reading, "rb") as source:
        written = thread.submit(work)
        try:
            yield source
        except Exception:
            drain(source)
            written.result()
            raise
        drain(source)
        written.result()
