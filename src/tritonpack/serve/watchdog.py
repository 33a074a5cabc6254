"""Whether the models really answer. Triton itself stays ready after a worker has died or hung."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tritonpack.errors import StartError
from tritonpack.repository.layout import owner
from tritonpack.serve.process import TritonProcess, state
from tritonpack_client import Client, ClientError, Overloaded
from tritonpack_client.calls import Call
from tritonpack_ensemble.manifest import Version
from tritonpack_ensemble.sequences import Columns

_MISSED_PROBES = 3
_STOPPED_LOOKS = 8
"""A profiler or debugger may stop a process for a moment."""


@dataclass
class _Watched:
    probes: Columns
    workers: list[psutil.Process]
    missed: int = 0


class Watchdog:
    def __init__(self, triton: TritonProcess, url: str, key: str | None, pulse: float) -> None:
        self._triton, self._url, self._key, self._pulse = triton, url, key, pulse
        self._server = psutil.Process(triton.pid)
        self._watched: dict[str, _Watched] = {}
        self._stopped_looks = 0
        self._deciding = threading.Lock()
        self._ready: threading.Event | None = None

    def prove(self, name: str, version: Version) -> None:
        """Each engine has checked its own answers by now. This takes the probes through every step."""
        try:
            self._ask(name, version.manifest().probes, timeout=120)
        except ClientError as error:
            raise StartError(f"{name} loaded, and does not answer its probes. {error}") from None

    def watch(self, version: Version) -> None:
        workers = [worker for worker in self._triton.workers() if _works_for(worker) == version.model]
        watched = _Watched(version.manifest().probes, workers)
        with self._deciding:
            self._watched = self._watched | {version.model: watched}
            if self._ready:
                self._start_probing(version.model, watched)

    def forget(self, version: Version) -> None:
        with self._deciding:
            self._watched = {name: each for name, each in self._watched.items() if name != version.model}
            self._decide()

    def _ask(self, name: str, columns: Columns, timeout: float) -> None:
        with Client(name, self._url, key=self._key, timeout=timeout) as client:
            client.run(Call(client.describe().task, columns))

    def fault(self) -> str | None:
        with self._deciding:  # A version that is being unloaded loses its workers only after `forget`.
            watched = self._watched
            states = {state(self._server), *(state(worker) for each in watched.values() for worker in each.workers)}
        self._stopped_looks = self._stopped_looks + 1 if psutil.STATUS_STOPPED in states else 0
        if psutil.STATUS_ZOMBIE in states:
            return "Triton or one of its workers died, perhaps for want of memory"
        if self._stopped_looks >= _STOPPED_LOOKS:
            return "Triton or one of its workers was suspended"
        hung = [name for name, each in watched.items() if each.missed >= _MISSED_PROBES]
        return f"{hung[0]} has stopped answering" if hung else None

    @contextmanager
    def probing(self, ready: threading.Event) -> Iterator[None]:
        """Meanwhile, `ready` is clear whenever a model has missed its last probe."""
        with self._deciding:
            self._ready = ready
            for name, watched in self._watched.items():
                self._start_probing(name, watched)
        try:
            yield
        finally:
            with self._deciding:
                self._ready = None

    def _start_probing(self, name: str, watched: _Watched) -> None:
        def wanted() -> bool:
            return bool(self._ready) and self._watched.get(name) is watched

        def probe() -> None:
            while watched.missed < _MISSED_PROBES:
                time.sleep(0 if watched.missed else self._pulse)
                if not wanted():
                    return
                answered = self._answers(name, watched)
                with self._deciding:
                    watched.missed = 0 if answered else watched.missed + 1
                    self._decide()

        threading.Thread(target=probe, name=f"probe-{name}", daemon=True).start()

    def _decide(self) -> None:
        if self._ready:
            (self._ready.clear if any(each.missed for each in self._watched.values()) else self._ready.set)()

    def _answers(self, name: str, watched: _Watched) -> bool:
        try:
            # A translator's engine would not see an empty text.
            self._ask(name, {column: ["Hi"] for column in watched.probes}, self._pulse)
        except ClientError as error:
            return isinstance(error, Overloaded)  # A model that refuses is at work.
        return True


def _works_for(worker: psutil.Process) -> str | None:
    """A worker's first argument is MODEL/1/model.py."""
    with suppress(psutil.NoSuchProcess, IndexError):
        if version := owner(Path(worker.cmdline()[1]).parents[1]):
            return version.model
    return None
