"""The versions that a running Triton has loaded, and changing them with no request lost.

A name moves to a version only once that has answered its probes. Triton then swaps the name's ensemble in one step,
and a request keeps the steps that it began with.
"""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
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
_DRAIN_SECONDS = 60
"""However short a stop's drain is, a version must be gone before it is loaded again."""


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
        self._settings, self._view, self._control, self._print, self._stop = settings, view, control, say, stop
        self.models: dict[str, Version] = {}
        """Every name that a client can call."""
        self._loaded: dict[Version, _Loaded] = {}
        self._answering: dict[str, ExitStack] = {}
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
                version = Version(self._settings.repository, name, request.prepare)
                if self._settings.follows(name, self.models) and version != self.models.get(name):
                    self._admit(version)
            elif request.release:
                needed = self._settings.needed(self._settings.wanted(self.models)).values()
                self._unload(each for each in self._of(name) if each.number in request.release and each not in needed)
            else:
                notes = self._follow(name)
        except InterruptedError:
            failure = "It is stopping."
        except LOAD_ERRORS as error:
            failure = self._view.as_known(str(error))
            self._say(failure)
        live, loaded = self.models.get(name), sorted(version.number for version in self._of(name))
        return Reply(live=live.number if live else None, loaded=tuple(loaded), notes=tuple(notes), failure=failure)

    def _say(self, message: str) -> None:
        with suppress(OSError):  # A closed terminal must not leave a change half made.
            self._print(message)

    def _of(self, name: str) -> list[Version]:
        return [version for version in self._loaded if version.name == name]

    def _follow(self, name: str) -> list[str]:
        """Serves the model as a new start would. Returns why any version beside the live one is left out."""
        wanted = {called: each for called, each in self._settings.wanted(self.models).items() if each.name == name}
        if (live := wanted.get(name)) and live != self.models.get(name):
            if live not in self._loaded:
                self._admit(live)
            self._view.name(name, live)
            self._load(name)
            self._named(name, live)
            self._say(f"{name} is now {live.model}")
        kept = (*wanted.values(), self.models.get(name))
        self._unload(version for version in self._of(name) if version not in kept)
        notes = []
        for version in sorted(set(wanted.values()) - self._loaded.keys() - self._failed, key=lambda each: each.number):
            try:
                self._admit(version)
            except LOAD_ERRORS as error:
                notes.append(f"{version.model} is left out. {self._view.as_known(str(error))}")
                self._say(notes[-1])
        return notes

    def _admit(self, version: Version) -> None:
        """One that is loaded already answers its probes again, which also warms it."""
        if version in self._stuck:
            raise StartError(f"Triton still waits for a dead worker of {version.model}. Restart the server.")
        try:
            if version not in self._loaded:
                for model in (*self._take(version).backend_models, version.model):
                    self._load(model)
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
        try:
            loaded.backend_models += self._view.add(version)
        except InterruptedError:
            raise
        except OSError as error:
            raise StartError(f"The configs of {version.model} could not be copied ({error}). Is TMPDIR full?") from None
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
            raise StartError(self._triton.cause(said))

    def _unload(self, versions: Iterable[Version]) -> None:
        for version in list(versions):
            was_served = version.model in self.models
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
            if was_served:
                self._say(f"Unloaded {version.model}")

    def _drain(self) -> None:
        deadline = time.monotonic() + max(self._settings.drain_seconds, _DRAIN_SECONDS)
        while self._control.unloading() and time.monotonic() < deadline:
            if self._stop.wait(POLL_SECONDS):
                raise InterruptedError
