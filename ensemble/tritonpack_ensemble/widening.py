"""When a batch should run on several CPUs at once.

That finishes it sooner and spends more on it, which pays only while nothing else wants those CPUs.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tritonpack_ensemble.cores import Seat

_CROWDED_SECONDS, _CONTENDED_SECONDS = 0.05, 1.0
"""How long it rests after requests have overlapped, and after it was short of CPUs twice in a row."""
_FULL_USE, _SLICE = 0.75, 0.003
"""It was short of CPUs if it used less than this share of them, by more than one of the kernel's time slices."""


class Wide:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._resting_until = -math.inf
        self._was_short = False

    def note_crowd(self) -> None:
        self._resting_until = max(self._resting_until, time.monotonic() + _CROWDED_SECONDS)

    def claim(self, seat: Seat) -> bool:
        return time.monotonic() > self._resting_until and seat.widen(self.threads)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Around a run on the CPUs that were claimed."""
        start, used = time.monotonic(), time.process_time()
        yield
        end = time.monotonic()
        # When other processes hold the CPUs, the threads only wait for each other. Once is any host's hiccup.
        short = time.process_time() - used < _FULL_USE * self.threads * (end - start) - _SLICE
        if short and self._was_short:
            self._resting_until = end + _CONTENDED_SECONDS
        self._was_short = short
