"""The engines and servers that are loaded, all on the same CPUs, and one timed turn of any of them."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

from benchmarks import traffic
from benchmarks.builds import only
from benchmarks.engines import Spec
from benchmarks.harness.entrants import OURS, Setting
from benchmarks.harness.servers import SERVERS, Endpoint
from benchmarks.harness.study import Study
from benchmarks.harness.subjects import Workload
from benchmarks.harness.worker import Turn, Worker

CPUS = sorted(os.sched_getaffinity(0))
_MOST_REQUESTS = 64
"""In a closed loop's pass, so that a slow server's turn is short."""


class Stage(ExitStack):
    def __init__(self, study: Study, cpus: Sequence[int]) -> None:
        super().__init__()
        self.study, self.cpus = study, cpus
        self._loaded: dict[tuple, Worker | Endpoint] = {}
        # Triton ends with the thread that started it, so these threads last as long as the stage.
        self._starters = self.enter_context(ThreadPoolExecutor(len(cpus), None, os.sched_setaffinity, (0, cpus)))
        self.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        os.sched_setaffinity(0, set(CPUS) - set(cpus) or cpus)

    def _key(self, setting: Setting, workload: Workload) -> tuple[Setting, float | None]:
        """A library takes its batch size with each call, and only tritonpack's server is told the SLA."""
        if setting.host == "process":
            return replace(setting, batch=1, by_length=False), None
        return setting, (workload.p99_ms or self.study.subject.workloads[0].p99_ms) if setting.engine == OURS else None

    def _start(self, setting: Setting, p99_ms: float | None) -> Worker | Endpoint:
        study = self.study
        if setting.host != "process":
            return self.enter_context(SERVERS[setting.host](study, setting, p99_ms))
        if setting.engine != OURS:
            return self.enter_context(closing(Worker(study.spec(setting), study.environment())))
        copy = self.enter_context(only(study.repository, study.subject.label, setting.precision))
        spec = Spec(OURS, study.subject.label, study.subject.task, copy, threads=len(self.cpus))
        return self.enter_context(closing(Worker(spec, None)))

    def load(self, settings: Iterable[Setting], workload: Workload) -> None:
        keys = list(dict.fromkeys(self._key(each, workload) for each in settings).keys() - self._loaded.keys())
        # tritonpack may time itself as it loads, so it loads alone.
        for group in (
            [key for key in keys if key[0].engine != OURS],
            *([key] for key in keys if key[0].engine == OURS),
        ):
            self._loaded.update(zip(group, self._starters.map(lambda key: self._start(*key), group), strict=True))

    def loaded(self, setting: Setting, workload: Workload) -> Worker | Endpoint:
        self.load([setting], workload)
        return self._loaded[self._key(setting, workload)]

    def turn(self, setting: Setting, workload: Workload, texts: list[str], seconds: float = 0, whole=False) -> Turn:
        """Passes over the texts as fast as they are answered, for `seconds` at least. A server's may be over fewer."""
        engine = self.loaded(setting, workload)
        if isinstance(engine, Worker):
            calls = [texts] if workload.p99_ms else [[text] for text in texts]
            return Turn(*engine.ask(calls, setting.batch, setting.by_length, seconds))
        requests = list(map(engine.request, texts if whole else texts[:_MOST_REQUESTS]))
        try:
            found = traffic.closed_loop(engine.port, requests, workload.clients, seconds)
        except TimeoutError:
            raise RuntimeError(f"{setting.engine} in {setting.host} ({setting}) stopped answering.") from None
        if setting.engine != OURS and None in found.bodies:
            raise RuntimeError(f"{setting.engine} ({setting}) failed a request.")
        return Turn(found.answered / len(texts), found.seconds, list(map(engine.read, found.bodies)) if whole else [])
