"""Tuning a model in a repository, and what its capacity means for a fleet."""

import math
from collections.abc import Callable
from pathlib import Path

from tritonpack.errors import RepositoryError
from tritonpack.lifecycle.recording import record
from tritonpack.repository.holds import using
from tritonpack.repository.layout import find
from tritonpack.repository.pbtxt import read_tuning
from tritonpack.repository.publish import store_tuning
from tritonpack.repository.records import Figure, Measured
from tritonpack.serve.view import host_kind
from tritonpack.tune.bench import Bench
from tritonpack.tune.search import Tuned, changes, search
from tritonpack_client.samples import read_samples
from tritonpack_client.tasks import TASKS
from tritonpack_ensemble.errors import LoadError
from tritonpack_ensemble.host import usable_cpus
from tritonpack_ensemble.manifest import Version
from tritonpack_ensemble.tuning import Tuning

LOAD = 0.8
"""The share of its capacity that a replica is planned to carry."""


def tune(
    name: str, repository: Path, samples: Path | None, p99_ms: float, budget: float, say: Callable[[str], None]
) -> tuple[Version, Tuned]:
    """The settings are written only if they beat the current ones."""
    version = find(repository, name)
    try:
        manifest = version.manifest()
    except LoadError as error:
        raise RepositoryError(str(error)) from None
    if samples:
        read_samples(samples, TASKS[manifest.behaviour.task])  # A bad file is refused before a server starts.
    fastest = max(trial.texts_per_second for variant in manifest.variants for trial in variant.trials)
    # A run much shorter than several SLAs ends before an overload shows.
    seconds = max(1, min(10, budget / 80), min(8 * p99_ms / 1000, budget / 30))
    bench = Bench(version, samples, p99_ms, seconds)
    current = read_tuning(version).model_copy(update={"p99_ms": p99_ms})
    translates = bool(manifest.behaviour.generation)
    options = list(changes(usable_cpus(), manifest.signature.packed, translates))
    with using(version):
        tuned = search(bench, current, options, min(500, max(2 if translates else 10, fastest / 3)), budget, say)
        if tuned.improved:
            _store(version, tuned.tuning)
        if tuned.capacity:
            capacity = Figure(rate=tuned.capacity, p99_ms=p99_ms, at_least=tuned.capacity in bench.lower_bounds)
            say(record(version, host_kind(), Measured(capacity=capacity)))
    return version, tuned


def _store(version: Version, tuning: Tuning) -> None:
    try:
        store_tuning(version, tuning)
    except OSError as error:
        raise RepositoryError(
            f"{version.repository} cannot be written ({error.strerror}). Make it writable, and tune again."
        ) from None


def replicas(rate: float, capacity: float) -> int:
    return math.ceil(rate / (LOAD * capacity))
