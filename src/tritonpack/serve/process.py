"""The Triton process: in a group of its own, with its log read for us, and gone without a trace when it is closed."""

import os
import re
import secrets
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from tritonpack.exits import ending_with_parent
from tritonpack_ensemble.logline import FAILURE, NEWS

_REAPED_SECONDS = 3
_EXIT_SECONDS = 1
"""Triton spends all of this on any idle keep-alive connection. Work in flight is drained before it is signalled."""
_UNHEALTHY = "is not healthy"
_ERRORS = re.compile(
    r"(?:UNAVAILABLE: |failed to load '[^']+' version \d+: |^error: |failed to start \w+ service: |Poll failed for )"
    r"(?:[A-Z][a-z ]+: )?(.+?)[\s|\"]*$"
)
"""A bad config is also known by its poll, since a Triton that is slow to stop can end before it says why."""


class TritonProcess:
    """It ends with the thread that made it, so that even a killed supervisor leaves no server."""

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], say: Callable[[str], None], verbose: bool
    ) -> None:
        self._shared_memory = f"tritonpack_{secrets.token_hex(8)}_"
        self._log: deque[str] = deque(maxlen=2000)
        self._dead_since: dict[int, float] = {}
        self._given_up: set[int] = set()
        self._process = subprocess.Popen(
            [
                *command,
                f"--backend-config=python,shm-region-prefix-name={self._shared_memory}",
                f"--exit-timeout-secs={_EXIT_SECONDS}",
            ],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            preexec_fn=ending_with_parent(signal.SIGTERM),
        )
        self._reader = threading.Thread(target=self._read, args=(say, verbose), name="triton-log", daemon=True)
        self._reader.start()

    @property
    def pid(self) -> int:
        return self._process.pid

    def _read(self, say: Callable[[str], None], verbose: bool) -> None:
        for line in self._process.stdout or ():
            self._log.append(line)
            if message := line.rstrip() if verbose else _after(NEWS, line):
                with suppress(OSError):  # Triton would block if its log were no longer read.
                    say(message)

    def running(self) -> bool:
        # It is not reaped yet, so that its group's number cannot be given to another process.
        return not os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)

    def workers(self) -> list[psutil.Process]:
        return psutil.Process(self.pid).children()

    def begin_load(self) -> None:
        """From here on, `stalled` and `cause` tell of this load, and not of earlier ones."""
        self._log.clear()
        self._given_up |= self._dead_since.keys()
        self._dead_since = {}

    def stalled(self) -> bool:
        """Triton waits for ever on a worker that died while it was starting. It reaps any other at once."""
        dead = {worker.pid for worker in self.workers() if state(worker) == psutil.STATUS_ZOMBIE} - self._given_up
        self._dead_since = {pid: self._dead_since.get(pid, time.monotonic()) for pid in dead}
        return any(time.monotonic() - since > _REAPED_SECONDS for since in self._dead_since.values())

    def cause(self, said: str = "") -> str:
        """Why it ended, after `close`, or why a load failed, to which it `said` that. In a sentence."""
        log = [*self._log.copy(), *said.splitlines()]
        if ours := next(filter(None, (_after(FAILURE, line) for line in log)), None):
            return ours
        found = next(filter(None, map(_ERRORS.search, log)), None)
        if (found and _UNHEALTHY in found[1]) or (not found and self._dead_since):
            return "A worker died while it was loading, perhaps for want of memory. Run with --verbose to see the log."
        last = log[-1].strip() if log else f"it exited with status {self._process.returncode}"
        return f"Triton failed: {(found[1] if found else last).rstrip('.')}. Run with --verbose to see its log."

    def close(self, patience: float = 0) -> None:
        if self._process.returncode is None:
            os.kill(self.pid, signal.SIGTERM)
            try:
                self._reader.join(patience)
            finally:  # Even on a second Ctrl-C, since a worker can outlive Triton.
                os.killpg(self.pid, signal.SIGKILL)
            self._process.wait()
        self._reader.join()  # The log ends when the last worker has.
        for region in Path("/dev/shm").glob(f"{self._shared_memory}*"):
            region.unlink(missing_ok=True)


def _after(mark: str, line: str) -> str:
    """Triton logs a message as a quoted string, with what is not ASCII escaped."""
    _, found, rest = line.partition(mark)
    quoted = rest.rstrip().removesuffix('"').encode()
    return quoted.decode("unicode_escape").encode("latin-1", "replace").decode(errors="replace") if found else ""


def state(process: psutil.Process) -> str:
    try:
        return process.status() if process.is_running() else psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return psutil.STATUS_ZOMBIE
