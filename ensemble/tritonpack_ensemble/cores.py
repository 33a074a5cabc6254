"""Turns on the CPUs, shared by every model of a server, so that together they run no more threads than fit.

Each CPU is one byte of a file, held with an open-file-description lock. The kernel frees a dead worker's locks, and
a thread that waits for one uses no CPU.
"""

import fcntl
import os
import struct
from functools import cache
from itertools import islice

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
        self._held: list[int] = []

    def take(self, count: int) -> None:
        # Whoever waits holds the turnstile, so a busy model cannot take back the CPU that it has just let go.
        self._lock(self._turnstile, fcntl.F_OFD_SETLKW)
        self._held = []
        for command in (fcntl.F_OFD_SETLK, fcntl.F_OFD_SETLKW):
            self._held += self._more(count, command)
        self._unlock(self._turnstile, 1)

    def widen(self, count: int) -> bool:
        """Holds `count` CPUs in all, if that many are free now."""
        taken = self._more(count, fcntl.F_OFD_SETLK)
        if len(self._held) + len(taken) >= count:
            return True
        for cpu in taken:
            self._unlock(cpu, 1)
        return False

    def _more(self, count: int, command: int) -> list[int]:
        won = (cpu for cpu in self._order if cpu not in self._held and self._lock(cpu, command))
        return list(islice(won, max(0, count - len(self._held))))

    def release(self) -> None:
        self._unlock(0, self._turnstile)

    def close(self) -> None:
        os.close(self._file)

    def _lock(self, byte: int, command: int) -> bool:
        try:
            fcntl.fcntl(self._file, command, _flock(fcntl.F_WRLCK, byte, 1))
        except BlockingIOError:
            return False
        return True

    def _unlock(self, start: int, length: int) -> None:
        fcntl.fcntl(self._file, fcntl.F_OFD_SETLK, _flock(fcntl.F_UNLCK, start, length))


def _flock(kind: int, start: int, length: int) -> bytes:
    return struct.pack("hhqqi4x", kind, os.SEEK_SET, start, length, 0)
