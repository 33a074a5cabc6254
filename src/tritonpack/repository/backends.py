"""The configs of the models that Triton's own backends run: one for each route of a target."""

from collections.abc import Callable
from typing import Any

from tritonclient.grpc import model_config_pb2 as pb

from tritonpack_ensemble.engine import Candidate
from tritonpack_ensemble.manifest import Backend, Manifest, Route, Version
from tritonpack_ensemble.providers import DEFAULT

PLAN = "model.plan"
GPU_INSTANCES = 2
"""On each GPU, so that one batch's copies and launches overlap another's kernels."""
_QUEUE_MICROSECONDS = 100
_SMALL_TOKENS = 1024
"""Up to here, launching the kernels takes longer than they run, so every size gets a CUDA graph."""
_TYPES = {"float32": "FP32", "float16": "FP16", "int64": "INT64", "int32": "INT32", "bool": "BOOL"}


def backend_config(version: Version, manifest: Manifest, backend: Backend, route: Route) -> Any:
    config = pb.ModelConfig(name=version.route(backend, route), backend=backend, max_batch_size=route.sizes[-1])
    for side, tensors in ((config.input, route.inputs), (config.output, route.outputs)):
        for name, tensor in tensors.items():
            side.add(name=name, data_type=f"TYPE_{_TYPES[tensor.datatype]}", dims=tensor.dims)
    config.dynamic_batching.preferred_batch_size.extend(route.sizes)
    config.dynamic_batching.max_queue_delay_microseconds = _QUEUE_MICROSECONDS
    _OWN_SETTINGS[backend](config, manifest, route)
    return config


def _tensorrt(config: Any, manifest: Manifest, route: Route) -> None:
    config.default_model_filename = PLAN
    # Triton names a profile by its number, and uses only the first unless all are named.
    names = [str(number) for number in range(len(route.sizes))]
    config.instance_group.add(kind=pb.ModelInstanceGroup.KIND_GPU, count=GPU_INSTANCES, profile=names)
    # Otherwise every profile's context takes as much memory as the largest needs.
    config.parameters["execution_context_allocation_strategy"].string_value = "ON_PROFILE_CHANGE"
    config.optimization.cuda.graphs = True
    small = range(1, min(route.sizes[-1], _SMALL_TOKENS // route.length))
    for rows in sorted({*small, *route.sizes}):
        config.optimization.cuda.graph_spec.add(batch_size=rows)
    _warm_up(config, route.sizes)


def _onnxruntime(config: Any, manifest: Manifest, route: Route) -> None:
    """On one CPU, in the graph that loses least. `serve` fits a copy to its host."""
    kept = next(variant for variant in manifest.all_variants if variant.graphs)
    config.default_model_filename = Candidate(kept, DEFAULT).graph
    config.instance_group.add(kind=pb.ModelInstanceGroup.KIND_CPU, count=1)
    if manifest.signature.packed:
        # Basic optimizations only. The graph is fused already, and the backend's own fusions slow it on a CPU.
        config.optimization.graph.level = -1
    for pool in ("intra", "inter"):
        config.parameters[f"{pool}_op_thread_count"].string_value = "1"
    _warm_up(config, route.sizes[:1])


def _warm_up(config: Any, sizes: tuple[int, ...]) -> None:
    """Zeros are a row of padding, which is as much work as any."""
    for rows in sizes:
        sample = config.model_warmup.add(name=f"rows_{rows}", batch_size=rows)
        for tensor in config.input:
            sample.inputs[tensor.name].MergeFrom(
                pb.ModelWarmup.Input(data_type=tensor.data_type, dims=tensor.dims, zero_data=True)
            )


_OWN_SETTINGS: dict[Backend, Callable[[Any, Manifest, Route], None]] = {
    "tensorrt": _tensorrt,
    "onnxruntime": _onnxruntime,
}
