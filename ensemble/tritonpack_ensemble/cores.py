"""Turns on the CPUs, shared by every model of a server, so that together they run no more threads than fit.

Each CPU is one byte of a file, held with an open-file-description lock. The kernel frees a dead worker's locks, and
a thread that waits for one uses no CPU.
"""

import fcntl
import os
import struct
from functools import cache

CORES_VARIABLE = "TRITONPACK_CORES_FILE"


@cache
def _shared_file(process: int) -> str:
    """The supervisor's file, or else one that this process's models share."""
    return os.environ.get(CORES_VARIABLE) or f"/proc/self/fd/{os.memfd_create('tritonpack-cores')}"


class Seat:
    """One engine thread's claim on `cpus` CPUs."""

    def __init__(self, cpus: int, place: int) -> None:
        self._order = [(place + step) % cpus for step in range(cpus)]
        self._turnstile = cpus
        self._file = os.open(_shared_file(os.getpid()), os.O_RDWR | os.O_CREAT, 0o600)
        self._held = 0

    def take_one(self) -> None:
        # Whoever waits holds the turnstile, so a busy model cannot take back the CPU that it has just let go.
        self._lock(self._turnstile, fcntl.F_OFD_SETLKW)
        self._held = next((cpu for cpu in self._order if self._lock(cpu)), -1)
        if self._held < 0:
            self._held = self._order[0]
            self._lock(self._held, fcntl.F_OFD_SETLKW)
        self._unlock(self._turnstile, 1)

    def widen(self, count: int) -> bool:
        """Holds `count` CPUs in all, if that many are free now."""
        taken: list[int] = []
        for cpu in self._order:
            if len(taken) + 1 < count and cpu != self._held and self._lock(cpu):
                taken.append(cpu)
        if len(taken) + 1 == count:
            return True
        for cpu in taken:
            self._unlock(cpu, 1)
        return False

    def release(self) -> None:
        self._unlock(0, self._turnstile)

    def close(self) -> None:
        os.close(self._file)

    def _lock(self, byte: int, command: int = fcntl.F_OFD_SETLK) -> bool:
        try:
            fcntl.fcntl(self._file, command, _flock(fcntl.F_WRLCK, byte, 1))
        except BlockingIOError:
            return False
        return True

    def _unlock(self, start: int, length: int) -> None:
        fcntl.fcntl(self._file, fcntl.F_OFD_SETLK, _flock(fcntl.F_UNLCK, start, length))


def _flock(kind: int, start: int, length: int) -> bytes:
    return struct.pack("hhqqi4x", kind, os.SEEK_SET, start, length, 0)
