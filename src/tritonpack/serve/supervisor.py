"""The supervisor: starts Triton, proves that its models answer, watches it, and drains it."""

import math
import os
import re
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from tritonpack.errors import ServerFailed, StartError
from tritonpack.lifecycle.vectors import mismatch
from tritonpack.repository.layout import history, stated_live
from tritonpack.scratch import scratch
from tritonpack.serve.binary import Binary, find_triton
from tritonpack.serve.channel import Reply, Request, listening
from tritonpack.serve.control import Control
from tritonpack.serve.health import health_port
from tritonpack.serve.ports import resolve, settle
from tritonpack.serve.process import TritonProcess
from tritonpack.serve.roster import LOAD_ERRORS, POLL_SECONDS, Roster
from tritonpack.serve.settings import Settings
from tritonpack.serve.view import View
from tritonpack.serve.watchdog import Watchdog
from tritonpack_client.endpoint import KEY_VARIABLE
from tritonpack_ensemble.cores import CORES_VARIABLE
from tritonpack_ensemble.errors import LoadError
from tritonpack_ensemble.host import usable_cpus
from tritonpack_ensemble.manifest import Version
from tritonpack_ensemble.tuning import P99_VARIABLE

__all__ = ["Server", "Settings"]

_WATCH_SECONDS, _EXIT_SECONDS = 0.25, 3


class Server:
    """Inside its `with` block, the server is ready. `stop` ends `watch`, or a start that is under way."""

    def __init__(self, settings: Settings, say: Callable[[str], None] = lambda _: None) -> None:
        self._settings, self._say = settings, say
        self._address = resolve(settings.host)
        if not self._address.is_loopback and not settings.key and not settings.allow_keyless:
            raise StartError(
                f"--host {settings.host} is open to other machines. Set {KEY_VARIABLE} to a secret key, "
                "or give --allow-keyless if something else guards the network."
            )
        if settings.key and not re.fullmatch(r"[\w.~+/=-]+", settings.key, re.ASCII):
            raise StartError(f"{KEY_VARIABLE} may hold letters, digits and .~+/=-_ only. Try `openssl rand -hex 32`.")
        self._wanted = settings.wanted({})
        self._roster: Roster | None = None
        needed = dict.fromkeys(settings.needed(self._wanted).values())
        try:
            for version in needed:
                version.manifest()
            if not settings.force:
                _check_stated(settings)
        except LoadError as error:
            raise StartError(str(error)) from None
        self._ready, self.stop = threading.Event(), threading.Event()
        self._placer = None
        if settings.backend:
            from tritonpack.serve.placement import Placer  # The target `cpu` starts sooner without it.

            self._placer = Placer(settings.backend, settings.on_gpu, settings.plan_cache, say, self.stop)
            self._placer.check(needed)
        self.host = "127.0.0.1" if self._address.is_unspecified else str(self._address)
        self.ports = settle(str(self._address), settings.ports)
        self.http_url, self.grpc_url = f"http://{self.host}:{self.ports.http}", f"grpc://{self.host}:{self.ports.grpc}"
        self.metrics_url = f"http://{self.host}:{self.ports.metrics}/metrics"
        self._control = Control(self.host, self.ports.http, settings.key, self.ports.grpc)

    @property
    def models(self) -> dict[str, Version]:
        """Every name that a client can call, with the version that answers."""
        return self._roster.models if self._roster else self._wanted

    def __enter__(self) -> Self:
        settings, started = self._settings, threading.Event()
        with ExitStack() as stack, ExitStack() as channel:
            stack.enter_context(health_port(str(self._address), self.ports.health, self._ready))
            # It listens before it reads the repository, so that it misses no promotion.
            channel.enter_context(listening(settings.repository, self._answer, started))
            wanted = settings.wanted({})
            try:
                stack.push(self._launch(wanted))
            except LOAD_ERRORS:
                if (needed := settings.needed(wanted)) == wanted:
                    raise
                # A version that is only there to be pinned must not keep the live ones from serving.
                stack.push(self._launch(needed))
                for name in dict.fromkeys(version.name for version in wanted.values()):
                    self._answer(Request(name=name))
            started.set()
            self._ready.set()
            self._stack, self._channel = stack.pop_all(), channel.pop_all()
        return self

    def _answer(self, request: Request) -> Reply:
        return self._roster.answer(request) if self._roster else Reply()

    def _launch(self, models: Mapping[str, Version]) -> ExitStack:
        with ExitStack() as stack:
            private = stack.enter_context(scratch())
            binary, view = self._binary(private), View(private, self._settings.repository, self._placer)
            roster = Roster(self._settings, view, self._control, self._say, self.stop)
            stack.callback(roster.close)
            self.triton = self._start(binary, private, view, roster.enrol(models))
            stack.callback(self.triton.close)
            while not self._control.ready():
                if self.stop.wait(POLL_SECONDS):
                    raise InterruptedError
                if not self.triton.running() or self.triton.stalled():
                    self.triton.close()
                    raise StartError(view.as_known(self.triton.cause()))
            self._watchdog = Watchdog(self.triton, self.http_url, self._settings.key, self._settings.pulse)
            roster.prove(self.triton, self._watchdog)
            self._roster = roster
            return stack.pop_all()

    def _binary(self, private: Path) -> Binary:
        binary = find_triton(private)
        if binary.embedded and not self._address.is_loopback:
            raise StartError(
                "The embedded Triton is old, has known security flaws, and serves only on loopback. "
                "Put a current tritonserver on PATH, or leave out --host."
            )
        if self._settings.backend in binary.lacks:
            raise StartError(
                f"The embedded Triton has no {self._settings.backend} backend. Use tritonpack's image, "
                "put a current tritonserver on PATH, or use --target cpu."
            )
        return binary

    def _start(self, binary: Binary, private: Path, view: View, models: list[str]) -> TritonProcess:
        # Pinned memory serves only copies to a GPU.
        without_gpu = {"pinned-memory-pool-byte-size": 0, "allow-gpu-metrics": "false"}
        flags = {
            "model-repository": view.folder,
            "model-control-mode": "explicit",
            # Else it would say that it is unready while a version loads, and for ever after one has failed to.
            "strict-readiness": "false",
            "http-thread-count": min(8, max(2, usable_cpus())),
            **({} if self._settings.on_gpu else without_gpu),
            **(self._placer.flags() if self._placer else {}),
            **{f"{each}-address": self._address for each in ("http", "grpc", "metrics")},
            **{f"{each}-port": getattr(self.ports, each) for each in ("http", "grpc", "metrics")},
        }
        if age := self._settings.grpc_connection_seconds:
            flags["grpc-max-connection-age"] = math.ceil(age * 1000)
        command = [*binary.command, "--disable-auto-complete-config", *self._control.flags()]
        command += [f"--{flag}={value}" for flag, value in flags.items()]
        command += [f"--load-model={name}" for name in models]
        environment = {key: value for key, value in binary.environment.items() if key != KEY_VARIABLE} | {
            CORES_VARIABLE: os.fspath(private / "cores"),
            "OPENBLAS_NUM_THREADS": "1",
        }
        if self._settings.p99_ms:
            environment[P99_VARIABLE] = str(self._settings.p99_ms)
        return TritonProcess(command, environment, self._say, self._settings.verbose)

    def watch(self) -> None:
        """Returns when `stop` is set, and raises if the server breaks first."""
        with self._watchdog.probing(self._ready):
            while not self.stop.wait(_WATCH_SECONDS):
                if fault := self._watchdog.fault():
                    raise ServerFailed(f"{fault}, so the server was stopped. Start it again.")

    def __exit__(self, *_: object) -> None:
        self._ready.clear()
        self.stop.set()
        with self._stack:
            self._channel.close()
            self._wait_while(lambda: True, self._settings.stop_delay_seconds)
            if not self._watchdog.fault():
                self._control.unload(self.models)
                self._wait_while(self._control.unloading, self._settings.drain_seconds)
                self.triton.close(_EXIT_SECONDS)

    def _wait_while(self, condition: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and condition() and not self._watchdog.fault():
            time.sleep(POLL_SECONDS)


def _check_stated(settings: Settings) -> None:
    """`--live` promotes a version as far as clients can tell. Going back to an earlier one is never refused."""
    for name, version in stated_live(settings.repository, settings.live).items():
        past = history(settings.repository, name)
        if not past.live or version.number in (past.live, *past.earlier):
            continue
        if cause := mismatch(Version(settings.repository, name, past.live), version):
            raise StartError(f"{cause} If that is meant, give --force.")
