"""Each node's total time, from OpenVINO's counters. They keep a mean over all runs, and no run's own times."""

from dataclasses import replace
from typing import Any

from tritonpack.profile.layers import HEAD, Operator, Place, written_layers
from tritonpack.profile.spans import Span
from tritonpack_ensemble.engine import Candidate
from tritonpack_ensemble.manifest import Variant
from tritonpack_ensemble.providers import OPENVINO, Use, open_openvino
from tritonpack_ensemble.sequences import Tensors


class Counters:
    """It is the session of the one engine that is opened on `candidate`."""

    def __init__(self, variant: Variant) -> None:
        self.candidate = Candidate(variant, replace(OPENVINO, open=self._open))
        self._runs = 0
        self._before: dict[str, float] = {}

    def _open(self, use: Use) -> "Counters":
        self._session, self._layers = open_openvino(use, PERF_COUNT="YES"), written_layers(use.graph, False)
        self.get_inputs = self._session.get_inputs
        return self

    def run(self, outputs: list[str], feeds: Tensors) -> list[Any]:
        self._runs += 1
        return self._session.run(outputs, feeds)

    def start(self) -> None:
        """Leaves out what has run so far."""
        self._before = {node.name: node.mean_seconds * self._runs for node in self._session.nodes()}

    def operators(self) -> list[Operator]:
        """One for each node, laid end to end in the order in which they run."""
        nodes, layers, layer = self._session.nodes(), {}, HEAD
        for node in reversed(nodes):
            # A node that OpenVINO added is counted with the one after it.
            layers[node.name] = layer = max((self._layers[n] for n in node.fuses if n in self._layers), default=layer)
        found, start = [], 0.0
        for node in nodes:
            if (seconds := node.mean_seconds * self._runs - self._before.get(node.name, 0)) > 0:
                span = Span(node.kind, "totals", start, start + seconds, (("node", node.name),))
                found.append(Operator(span, Place(False, layers[node.name])))
                start = span.end
        return found
