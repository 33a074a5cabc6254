"""The engine's time for each node, from the profiler of the provider that serves."""

from collections.abc import Sequence

from tritonpack.profile.callers import send
from tritonpack.profile.counters import Counters
from tritonpack.profile.layers import Operator
from tritonpack.profile.nodes import Recorder
from tritonpack.scratch import scratch
from tritonpack_client.samples import Sample
from tritonpack_ensemble.engine import Candidate
from tritonpack_ensemble.host import usable_cpus
from tritonpack_ensemble.pipeline import open_engine, schedule
from tritonpack_ensemble.providers import OPENVINO
from tritonpack_ensemble.tasks.base import Task
from tritonpack_ensemble.tuning import Tuning


def on_openvino(candidate: Candidate) -> bool:
    return candidate.provider.name == OPENVINO.name


def time_operators(
    task: Task, served: Candidate, tuning: Tuning, requests: Sequence[Sequence[Sample]], concurrency: int
) -> list[Operator]:
    """A pass of its own, since a profiler slows every node."""
    threads = min(tuning.threads, usable_cpus())
    # OpenVINO counts for each stream, and does not say which stream's counts it gives.
    cpus = threads if on_openvino(served) else usable_cpus()
    with scratch() as folder:
        recorder = Counters(served.variant) if on_openvino(served) else Recorder(served.variant, folder)
        version, manifest = task.version, task.manifest
        engine = open_engine(version, manifest, recorder.candidate, threads, cpus // threads, tuning.row_length)
        engine.probe(task.tokenize(manifest.probes).sequences)
        recorder.start()
        scheduler = schedule(manifest, engine, cpus, tuning=tuning)
        try:
            send(task, scheduler, requests, concurrency)
        finally:
            scheduler.close()
        return recorder.operators()
