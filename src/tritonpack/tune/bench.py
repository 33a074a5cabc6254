"""A real server for one version with trial settings, on a copy of its configs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from tritonpack.repository.configs import Configs
from tritonpack.scratch import scratch
from tritonpack.serve.supervisor import Server, Settings
from tritonpack_ensemble.manifest import STEPS, Version
from tritonpack_ensemble.tuning import Tuning
from tritonpack_loadtest import LoadTest, Outcome, find_capacity, run

_FEWEST_REQUESTS = 150
_TAIL, _FAILURE_IN_SLAS = 0.05, 3


@dataclass(frozen=True)
class Bench:
    version: Version
    samples: Path | None
    p99_ms: float
    seconds: float
    """How long one run lasts, at least."""
    lower_bounds: set[float] = field(default_factory=set)
    """The capacities whose search ended before the server had reached its limit."""

    @contextmanager
    def _serving(self, tuning: Tuning, rate: float, seed: int) -> Iterator[LoadTest]:
        with scratch() as repository:
            Configs(self.version, self.version.manifest()).write_version(repository, tuning)
            copy = Version(repository, self.version.name, self.version.number)
            for step in STEPS:
                (copy.folder(step) / "model.py").unlink()
                copy.folder(step).rmdir()
                copy.folder(step).symlink_to(self.version.folder(step).resolve())
            with Server(Settings(repository, names=[copy.model])) as server:
                given = {"samples": self.samples, "p99_ms": self.p99_ms, "duration": self.seconds, "seed": seed}
                yield LoadTest.model_validate({"model": copy.model, "url": server.http_url, "rate": rate, **given})

    def capacity(self, tuning: Tuning, guess: float, budget_seconds: float, seed: int) -> float:
        """The highest rate that holds the SLA, or 0."""
        with self._serving(tuning, guess, seed) as test:
            search = find_capacity(test, precision=0.04, budget_seconds=budget_seconds).report.search
        if search and search.limited_by != "server":
            self.lower_bounds.add(search.capacity)
        return search.capacity if search else 0

    def tail_ms(self, tuning: Tuning, rate: float) -> float:
        """The mean of the slowest twentieth of the requests, which a short run measures better than it does a P99."""
        with self._serving(tuning, rate, seed=0) as test:
            records = run(test.model_copy(update={"duration": max(self.seconds, _FEWEST_REQUESTS / rate)})).records
        failed = _FAILURE_IN_SLAS * self.p99_ms
        latencies = sorted(record.latency_ms if record.outcome is Outcome.OK else failed for record in records)
        return fmean(latencies[-max(1, int(_TAIL * len(latencies))) :])
