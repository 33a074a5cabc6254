"""The versions that a running Triton has loaded, and changing them with no request lost.

A name moves to a version only once that has answered its probes. Triton then swaps the name's ensemble in one step,
and a request keeps the steps that it began with.
"""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field

from tritonpack.errors import StartError, TritonpackError
from tritonpack.repository.holds import answering, using
from tritonpack.serve.channel import Reply, Request
from tritonpack.serve.control import Control
from tritonpack.serve.process import TritonProcess
from tritonpack.serve.settings import Settings
from tritonpack.serve.view import View
from tritonpack.serve.watchdog import Watchdog
from tritonpack_ensemble.errors import LoadError
from tritonpack_ensemble.manifest import STEPS, Version

POLL_SECONDS = 0.03
LOAD_ERRORS = (TritonpackError, LoadError)


@dataclass
class _Loaded:
    hold: ExitStack = field(default_factory=ExitStack)
    backend_models: list[str] = field(default_factory=list)


class Roster:
    _triton: TritonProcess
    _watchdog: Watchdog

    def __init__(
        self, settings: Settings, view: View, control: Control, say: Callable[[str], None], stop: threading.Event
    ) -> None:
        self._settings, self._view, self._control, self._say, self._stop = settings, view, control, say, stop
        self.models: dict[str, Version] = {}
        """Every name that a client can call."""
        self._loaded: dict[Version, _Loaded] = {}
        self._answering: dict[str, ExitStack] = {}
        self._prepared: Version | None = None
        self._failed: set[Version] = set()
        self._stuck: set[Version] = set()

    def enrol(self, models: Mapping[str, Version]) -> list[str]:
        """Before Triton starts. Returns what it must load."""
        for version in dict.fromkeys(models.values()):
            self._take(version)
        for name, version in models.items():
            if name == version.name:
                self._view.name(name, version)
            self._named(name, version)
        return [*(model for loaded in self._loaded.values() for model in loaded.backend_models), *models]

    def prove(self, triton: TritonProcess, watchdog: Watchdog) -> None:
        """Once it has."""
        self._triton, self._watchdog = triton, watchdog
        for version in self._loaded:
            watchdog.watch(version)
        for name, version in self.models.items():
            watchdog.prove(name, version)

    def close(self) -> None:
        for hold in (*self._answering.values(), *(loaded.hold for loaded in self._loaded.values())):
            hold.close()

    def answer(self, request: Request) -> Reply:
        name, notes, failure = request.name, [], None
        try:
            if self._stop.is_set():
                raise InterruptedError
            if request.prepare:
                if self._settings.follows(name, self.models):
                    self._prepare(Version(self._settings.repository, name, request.prepare))
            elif request.release:
                needed = self._settings.needed(self._settings.wanted(self.models)).values()
                self._unload(each for each in self._of(name) if each.number in request.release and each not in needed)
            else:
                notes = self._follow(name)
        except InterruptedError:
            failure = "It is stopping."
        except LOAD_ERRORS as error:
            failure = str(error)
            self._say(failure)
        live, loaded = self.models.get(name), sorted(version.number for version in self._of(name))
        return Reply(live=live.number if live else None, loaded=tuple(loaded), notes=tuple(notes), failure=failure)

    def _of(self, name: str) -> list[Version]:
        return [version for version in self._loaded if version.name == name]

    def _follow(self, name: str) -> list[str]:
        """Serves the model as a new start would. Returns why any version beside the live one is left out."""
        wanted = {called: each for called, each in self._settings.wanted(self.models).items() if each.name == name}
        if (live := wanted.get(name)) and live != self.models.get(name):
            if live != self._prepared:
                self._prepare(live)
            self._view.name(name, live)
            self._load(name)
            self._named(name, live)
            self._say(f"{name} is now {live.model}")
        self._prepared = None
        self._unload(version for version in self._of(name) if version not in wanted.values())
        notes = []
        for version in sorted(set(wanted.values()) - self._loaded.keys() - self._failed, key=lambda each: each.number):
            try:
                self._admit(version)
            except LOAD_ERRORS as error:
                notes.append(f"{version.model} is left out. {error}")
                self._say(notes[-1])
        return notes

    def _prepare(self, version: Version) -> None:
        if version != self.models.get(version.name):
            self._admit(version)
            self._prepared = version

    def _admit(self, version: Version) -> None:
        if version in self._stuck:
            raise StartError(f"Triton still waits for a dead worker of {version.model}. Restart the server.")
        try:
            if version not in self._loaded:
                for model in (*self._take(version).backend_models, version.model):
                    self._load(model)
                self._watchdog.watch(version)
            # With an ensemble, Triton reloads each step whose files have changed since. Let that be before the probes.
            self._watchdog.forget(version)
            self._load(version.model)
            self._watchdog.watch(version)
            self._watchdog.prove(version.model, version)
        except LOAD_ERRORS:
            self._failed.add(version)
            self._stuck |= {version} if self._triton.stalled() else set()
            self._unload([version])
            raise
        self._failed.discard(version)
        self._named(version.model, version)

    def _take(self, version: Version) -> _Loaded:
        loaded = self._loaded[version] = _Loaded()
        loaded.hold.enter_context(using(version))
        loaded.backend_models += self._view.add(version)
        return loaded

    def _named(self, name: str, version: Version) -> None:
        self.models = self.models | {name: version}
        if name == version.name:
            with self._answering.get(name, ExitStack()):
                self._answering[name] = ExitStack()
                self._answering[name].enter_context(answering(version))

    def _load(self, model: str) -> None:
        def waiting() -> None:
            if self._stop.wait(POLL_SECONDS):
                raise InterruptedError
            if self._triton.stalled():
                raise StartError(self._triton.cause())

        self._triton.begin_load()
        if said := self._control.load(model, waiting):
            raise StartError(self._view.as_known(self._triton.cause(said), self._settings.repository))

    def _unload(self, versions: Iterable[Version]) -> None:
        for version in list(versions):
            self.models = {name: each for name, each in self.models.items() if each != version}
            self._watchdog.forget(version)
            loaded = self._loaded.pop(version)
            with loaded.hold:
                # Each of these calls the next, so the next must outlast its requests.
                layers = ([version.model], [*map(version.step, STEPS)], loaded.backend_models)
                for layer in () if version in self._stuck else filter(None, layers):
                    self._control.unload(layer)
                    self._drain()
                self._view.remove(version)
            self._say(f"Unloaded {version.model}")

    def _drain(self) -> None:
        deadline = time.monotonic() + self._settings.drain_seconds
        while self._control.unloading() and time.monotonic() < deadline:
            if self._stop.wait(POLL_SECONDS):
                raise InterruptedError
