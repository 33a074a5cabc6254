"""The engine's time for each node, from ONNX Runtime's own profiler on its default provider."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tritonpack.profile.callers import send
from tritonpack.profile.layers import layer_name, layers_of
from tritonpack.profile.spans import Span
from tritonpack.scratch import scratch
from tritonpack_client.samples import Sample
from tritonpack_ensemble.engine import Candidate
from tritonpack_ensemble.host import usable_cpus
from tritonpack_ensemble.manifest import Variant
from tritonpack_ensemble.pipeline import open_engine, schedule
from tritonpack_ensemble.providers import DEFAULT, Use, default_options, default_session
from tritonpack_ensemble.tasks.base import Task
from tritonpack_ensemble.tuning import Tuning


class Place(NamedTuple):
    """Places sort in the order in which they run."""

    in_decoder: bool
    layer: int

    def name(self, translates: bool) -> str:
        return ("decoder " if self.in_decoder else "encoder ") * translates + layer_name(self.layer)


class Operator(NamedTuple):
    """One run of one node. Its span is named for the node's type."""

    span: Span
    place: Place


class Recorder:
    """Engines that are opened on `candidate` are profiled. `folder` takes a copy of their weights."""

    def __init__(self, variant: Variant, folder: Path) -> None:
        self.candidate, self._folder = Candidate(variant, replace(DEFAULT, open=self._open)), folder
        self._sessions: dict[Path, Any] = {}

    def _open(self, use: Use) -> Any:
        options, name = default_options(use), use.graph.name
        options.enable_profiling, options.profile_file_prefix = True, str(self._folder / name)
        options.optimized_model_filepath = str(self._folder / name)
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", f"{name}.weights")
        self._sessions[use.graph] = default_session(use.graph, options)
        return self._sessions[use.graph]

    def operators(self, since_ns: int = 0) -> list[Operator]:
        """Ends the recording. `since_ns` is by `time.time_ns`, the profiler's clock."""
        origin = min(session.get_profiling_start_time_ns() for session in self._sessions.values()) // 1000
        found = [each for graph in self._sessions for each in self._read(graph, origin)]
        return sorted(
            (each for each in found if each.span.start >= (since_ns // 1000 - origin) / 1e6),
            key=lambda each: each.span.start,
        )

    def _read(self, graph: Path, origin: int) -> Iterator[Operator]:
        session, in_decoder = self._sessions[graph], graph.name == self.candidate.variant.step
        layers = layers_of(graph, self._folder / graph.name, in_decoder)
        offset = session.get_profiling_start_time_ns() // 1000 - origin
        for event in json.loads(Path(session.end_profiling()).read_bytes()):
            # A node inside a loop or a branch is not among these, and is counted in the node that holds it.
            if event["cat"] == "Node" and (node := event["name"].removesuffix("_kernel_time")) in layers:
                start, thread = offset + event["ts"], f"thread-{event['tid']}"
                span = Span(
                    event["args"]["op_name"], thread, start / 1e6, (start + event["dur"]) / 1e6, (("node", node),)
                )
                yield Operator(span, Place(in_decoder, layers[node]))


def time_operators(
    task: Task, variant: Variant, tuning: Tuning, requests: Sequence[Sequence[Sample]], concurrency: int
) -> list[Operator]:
    """A pass of its own, since the profiler slows every node."""
    cpus = usable_cpus()
    threads = min(tuning.threads, cpus)
    with scratch() as folder:
        recorder = Recorder(variant, folder)
        engine = open_engine(
            task.version, task.manifest, recorder.candidate, threads, cpus // threads, tuning.row_length
        )
        engine.probe(task.tokenize(task.manifest.probes).sequences)
        scheduler, warm = schedule(task.manifest, engine, cpus, tuning=tuning), time.time_ns()
        try:
            send(task, scheduler, requests, concurrency)
        finally:
            scheduler.close()
        return recorder.operators(warm)
