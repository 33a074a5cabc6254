"""A private copy of the configs, fitted to this host, for a target on which Triton's own backends run the graphs."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tritonclient.grpc import model_config_pb2 as pb

from tritonpack.errors import StartError
from tritonpack.repository.backends import GPU_INSTANCES, PLAN
from tritonpack.repository.layout import routes_of
from tritonpack.repository.pbtxt import read_config, write_config
from tritonpack.tensorrt.cache import default_cache
from tritonpack.tensorrt.chosen import Chosen, choose_apart
from tritonpack_ensemble.engine import Candidate
from tritonpack_ensemble.handover import Placement
from tritonpack_ensemble.host import usable_cpus
from tritonpack_ensemble.manifest import Backend, Manifest, Precision, Variant, Version
from tritonpack_ensemble.providers import DEFAULT, int8_can_saturate
from tritonpack_ensemble.selection import by_trials
from tritonpack_ensemble.tensorrt.gpu import find_gpu

_IN_FLIGHT = 2 * GPU_INSTANCES
"""For each GPU: while each instance runs one batch, the next is packed and on its way."""
_SPARE_THREADS = 32


@dataclass(frozen=True)
class Placer:
    backend: Backend
    on_gpu: bool
    plan_cache: Path | None
    say: Callable[[str], None]
    stop: threading.Event

    def check(self, versions: Iterable[Version]) -> None:
        """What can be known at once."""
        for version in versions:
            manifest = version.manifest()
            if manifest.behaviour.generation and self.on_gpu and self.backend == "onnxruntime":
                raise StartError(
                    f"{version.model} is a translator, which runs on a GPU only with --target tensorrt. "
                    "Use that, or name only other models with --model."
                )
            routes_of(version, manifest, self.backend)
        if self.on_gpu:
            find_gpu()

    def flags(self) -> dict[str, object]:
        """What Triton needs on this target."""
        # Each batch in flight holds one of the Python backend's threads, which also send the answers.
        flags: dict[str, object] = {"backend-config": f"python,thread-pool-size={_SPARE_THREADS + self._in_flight}"}
        if self.backend == "tensorrt":
            # While one route captures a CUDA graph, another's load would fail on the default stream.
            flags["model-load-thread-count"] = 1
        return flags

    @property
    def hardware(self) -> str:
        return f"{self.backend} on {len(self._gpus)} x {find_gpu().name}" if self.on_gpu else self.backend

    @cached_property
    def _gpus(self) -> tuple[int, ...]:
        return find_gpu().devices if self.on_gpu else ()

    @property
    def _in_flight(self) -> int:
        return _IN_FLIGHT * len(self._gpus) if self.on_gpu else usable_cpus()

    def write(self, folder: Path, version: Version) -> list[str]:
        """Writes the configs that differ on this target, and returns the backend models among them."""
        manifest, gpus = version.manifest(), self._gpus
        if manifest.behaviour.generation and not gpus:
            # It runs on ONNX Runtime inside encode, as on `cpu`.
            return []
        names = [version.route(self.backend, route) for route in manifest.targets[self.backend]]
        configs = [read_config(version.repository / name) for name in names]
        placed = partial(Placement, backend=self.backend, on_gpu=self.on_gpu, in_flight=self._in_flight)
        if self.backend == "onnxruntime":
            placement = placed(precision=_write_graphs(folder, configs, version, manifest, gpus))
        elif manifest.decoding:
            chosen, batches = self._write_plans(folder, configs, version, gpus), GPU_INSTANCES * len(gpus)
            placement = placed(precision=chosen.precision, in_flight=batches, gpus=gpus, plans=chosen.plans)
        else:
            placement = placed(precision=self._write_plans(folder, configs, version, gpus).precision)
        tokenize, encode = (read_config(version.folder(step).parent) for step in ("tokenize", "encode"))
        encode.parameters["placement"].string_value = placement.model_dump_json()
        if gpus:
            # Tokenizing is the largest part of what is left for the CPUs.
            tokenize.instance_group[0].count = max(1, usable_cpus() // 2)
        write_config(folder, tokenize, 1)
        write_config(folder, encode, 1)
        return names

    def _write_plans(self, folder: Path, configs: list[Any], version: Version, gpus: Sequence[int]) -> Chosen:
        chosen = choose_apart(version, self.plan_cache or default_cache(), self.say, self.stop)
        for config in configs:
            config.instance_group[0].gpus[:] = gpus
            (write_config(folder, config, 1) / PLAN).symlink_to(chosen.plans[config.name])
        return chosen


def _for_cuda(version: Version, manifest: Manifest) -> Variant:
    """The CUDA provider would run our int8 graph in floats, with its losses and none of its speed."""
    for variant in manifest.gpu_variants:
        if variant.graphs and (variant.precision != "int8" or not manifest.signature.packed):
            return variant
    raise StartError(f"{version.model} has only int8 for GPUs. Use --target tensorrt, or build it in fp16 or fp32.")


def _for_cpus(version: Version, manifest: Manifest) -> Variant:
    fastest = (candidate.variant for candidate in by_trials(manifest) if candidate.provider is DEFAULT)
    variant = next(each for each in (*fastest, *manifest.variants) if each.graphs)
    if variant.precision == "int8" and not manifest.signature.packed and int8_can_saturate():
        raise StartError(
            f"The int8 weights of {version.model} can saturate on a CPU without VNNI, "
            "and Triton's backend has no setting against that. Use --target cpu."
        )
    return variant


def _write_graphs(
    folder: Path, configs: list[Any], version: Version, manifest: Manifest, gpus: Sequence[int]
) -> Precision:
    variant = _for_cuda(version, manifest) if gpus else _for_cpus(version, manifest)
    graph = Candidate(variant, DEFAULT).graph
    for name in (graph, variant.weights):
        version.checked(name, manifest)
    for config in configs:
        config.default_model_filename, group = graph, config.instance_group[0]
        if gpus:
            group.kind, group.count, group.gpus[:] = pb.ModelInstanceGroup.KIND_GPU, GPU_INSTANCES, gpus
            config.optimization.ClearField("graph")
            # What the graph keeps in fp32 must be computed in it.
            accelerators = config.optimization.execution_accelerators
            accelerators.gpu_execution_accelerator.add(name="cuda", parameters={"use_tf32": "0"})
        else:
            group.count = usable_cpus()
        _write_linked(folder, config, version.folder("encode"))
    return variant.precision


def _write_linked(repository: Path, config: Any, files: Path) -> None:
    folder = write_config(repository, config, 1)
    folder.rmdir()
    folder.symlink_to(files.resolve())
