"""A version's Triton models, as protobuf messages."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tritonclient.grpc import model_config_pb2 as pb

from tritonpack.repository.backends import backend_config
from tritonpack.repository.pbtxt import KEEP, write_config
from tritonpack_ensemble.manifest import STEPS, Manifest, Step, Version
from tritonpack_ensemble.tasks import open_task
from tritonpack_ensemble.tuning import Tuning
from tritonpack_ensemble.wire import NOTES, STATES, TOKENS

_BETWEEN_STEPS = {TOKENS: ("INT64", [-1]), NOTES: ("UINT8", [-1]), STATES: ("FP32", [-1, -1])}


class Configs:
    def __init__(self, version: Version, manifest: Manifest) -> None:
        self._version, self._manifest, task = version, manifest, open_task(version, manifest)
        self._optional = task.optional
        self._texts = dict.fromkeys(task.required + task.optional, ("STRING", [1]))
        self._answers = {each.name: (each.datatype, list(each.dims)) for each in task.outputs()}
        tensors = self._texts | self._answers | _BETWEEN_STEPS
        flow: dict[Step, tuple[Iterable[str], Iterable[str]]] = {
            "tokenize": (self._texts, [TOKENS, NOTES]),
            "encode": ([TOKENS], [STATES]),
            "decode": ([STATES, NOTES], self._answers),
        }
        self._flow = {step: [{name: tensors[name] for name in side} for side in sides] for step, sides in flow.items()}

    def write_version(self, repository: Path, tuning: Tuning) -> None:
        for step in STEPS:
            folder = write_config(repository, self._step(step, tuning), 1)
            shim = f"from tritonpack_ensemble.triton import {step.title()} as TritonPythonModel  # noqa: F401\n"
            (folder / "model.py").write_text(shim)
        for backend, routes in self._manifest.targets.items():
            for route in routes:
                config = backend_config(self._version, self._manifest, backend, route)
                (write_config(repository, config, 1) / KEEP).touch()
        self.write_ensemble(repository, self._version.model, 1)

    def write_ensemble(self, repository: Path, name: str, number: int) -> None:
        behaviour = self._manifest.behaviour
        stated = {"task": behaviour.task, "labels": json.dumps(behaviour.labels, ensure_ascii=False)}
        config = self._model(name, self._texts, self._answers, stated)
        config.platform = "ensemble"
        config.version_policy.specific.versions.append(number)
        for step, (inputs, outputs) in self._flow.items():
            config.ensemble_scheduling.step.add(
                model_name=self._version.step(step),
                model_version=1,
                input_map={tensor: tensor for tensor in inputs},
                output_map={tensor: tensor for tensor in outputs},
            )
        (write_config(repository, config, number) / KEEP).touch()

    def _step(self, step: Step, tuning: Tuning) -> Any:
        stated = {"model": self._version.name, "version": str(self._version.number)}
        if step == "encode":
            stated["tuning"] = tuning.model_dump_json(exclude_defaults=True)
        inputs, outputs = self._flow[step]
        config = self._model(self._version.step(step), inputs, outputs, stated)
        config.backend = "python"
        config.instance_group.add(kind=pb.ModelInstanceGroup.KIND_CPU, count=1)
        # With no delay, a batch is whatever came while the step was busy, and an idle server adds no wait.
        # With priorities or a queue policy, Triton's batcher can sleep through a step's end, for up to 500 ms.
        batching = config.dynamic_batching
        batching.SetInParent()
        if step == "encode":
            batching.max_queue_delay_microseconds = tuning.queue_delay_microseconds
            batching.preferred_batch_size.extend(tuning.preferred_batch_sizes)
        for tensor in config.input:
            tensor.allow_ragged_batch = True
        return config

    def _model(self, name: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any], stated: dict[str, str]) -> Any:
        config = pb.ModelConfig(name=name, max_batch_size=self._manifest.limits.rows)
        for tensor, (datatype, dims) in inputs.items():
            config.input.add(name=tensor, data_type=f"TYPE_{datatype}", dims=dims, optional=tensor in self._optional)
        for tensor, (datatype, dims) in outputs.items():
            config.output.add(name=tensor, data_type=f"TYPE_{datatype}", dims=dims)
        for key, value in stated.items():
            config.parameters[key].string_value = value
        return config
