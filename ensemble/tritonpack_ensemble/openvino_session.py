"""A graph in OpenVINO's own runtime, called as an ONNX Runtime session is."""

import sys
from collections.abc import Mapping
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

from tritonpack_ensemble.sequences import Tensors

# OpenVINO reports being imported, and has no switch for that. Where this package cannot be found, it uses a stub.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino  # noqa: E402

_TYPES = {"i64": "tensor(int64)", "f32": "tensor(float)"}


class Input(NamedTuple):
    name: str
    type: str


class Node(NamedTuple):
    name: str
    kind: str
    fuses: list[str]
    """The names that the graph gave to what it computes."""
    mean_seconds: float


class OpenVinoSession:
    """Its streams share one copy of the weights. A caller waits while every stream is busy."""

    def __init__(self, graph: Path, streams: int, settings: Mapping[str, str]) -> None:
        core = openvino.Core()
        model = core.read_model(graph)
        for node in model.get_ops():
            # Unless a cast is marked so, its bf16 weights are kept in fp32 as well.
            if node.get_type_name() == "Convert" and node.get_input_element_type(0) == openvino.Type.bf16:
                node.get_rt_info()["decompression_0"] = ""
        self._model = core.compile_model(model, "CPU", {"NUM_STREAMS": str(streams), **settings})
        self._idle: SimpleQueue[openvino.InferRequest] = SimpleQueue()
        for _ in range(streams):
            self._idle.put(self._model.create_infer_request())

    def get_inputs(self) -> list[Input]:
        return [Input(each.any_name, _TYPES[each.element_type.get_type_name()]) for each in self._model.inputs]

    def nodes(self) -> list[Node]:
        """In the order in which they run. It takes an idle session with one stream and PERF_COUNT, that has run."""
        self._idle.put(request := self._idle.get())
        fused = {
            node.get_friendly_name(): node.get_rt_info()["originalLayersNames"].astype(str).split(",")
            for node in self._model.get_runtime_model().get_ops()
        }
        return [
            Node(each.node_name, each.node_type, fused[each.node_name], each.real_time.total_seconds())
            for each in request.profiling_info
            if each.node_name in fused
        ]

    def run(self, outputs: list[str], feeds: Tensors) -> list[Any]:
        request = self._idle.get()
        try:
            # `infer` would tie each calling thread to one stream, even if another thread has the same.
            request.start_async(feeds, share_inputs=True)
            request.wait()
            return [request.get_tensor(name).data.copy() for name in outputs]
        finally:
            self._idle.put(request)
