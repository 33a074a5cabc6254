"""Each run of each node, from ONNX Runtime's own profiler on its default provider."""

import json
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tritonpack.profile.layers import Operator, Place, optimized_layers
from tritonpack.profile.spans import Span
from tritonpack_ensemble.engine import Candidate
from tritonpack_ensemble.manifest import Variant
from tritonpack_ensemble.providers import DEFAULT, Use, default_options, default_session


class Recorder:
    """Engines that are opened on `candidate` are profiled. `folder` takes a copy of their weights."""

    def __init__(self, variant: Variant, folder: Path) -> None:
        self.candidate, self._folder = Candidate(variant, replace(DEFAULT, open=self._open)), folder
        self._sessions: dict[Path, Any] = {}
        self._since_ns = 0

    def _open(self, use: Use) -> Any:
        options, name = default_options(use), use.graph.name
        options.enable_profiling, options.profile_file_prefix = True, str(self._folder / name)
        options.optimized_model_filepath = str(self._folder / name)
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", f"{name}.weights")
        self._sessions[use.graph] = default_session(use.graph, options)
        return self._sessions[use.graph]

    def start(self) -> None:
        """Leaves out what has run so far."""
        self._since_ns = time.time_ns()  # The profiler's clock.

    def operators(self) -> list[Operator]:
        """Ends the recording."""
        origin = min(session.get_profiling_start_time_ns() for session in self._sessions.values()) // 1000
        found = [each for graph in self._sessions for each in self._read(graph, origin)]
        return sorted(
            (each for each in found if each.span.start >= (self._since_ns // 1000 - origin) / 1e6),
            key=lambda each: each.span.start,
        )

    def _read(self, graph: Path, origin: int) -> Iterator[Operator]:
        session, in_decoder = self._sessions[graph], graph.name == self.candidate.variant.step
        layers = optimized_layers(graph, self._folder / graph.name, in_decoder)
        offset = session.get_profiling_start_time_ns() // 1000 - origin
        for event in json.loads(Path(session.end_profiling()).read_bytes()):
            # A node inside a loop or a branch is not among these, and is counted in the node that holds it.
            if event["cat"] == "Node" and (node := event["name"].removesuffix("_kernel_time")) in layers:
                start, thread = offset + event["ts"], f"thread-{event['tid']}"
                span = Span(
                    event["args"]["op_name"], thread, start / 1e6, (start + event["dur"]) / 1e6, (("node", node),)
                )
                yield Operator(span, Place(in_decoder, layers[node]))
