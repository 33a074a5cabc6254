"""The three steps as Triton's Python backend runs them. Nothing else touches `pb_utils`."""

import json
import os
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import triton_python_backend_utils as pb_utils

from tritonpack_ensemble import wire
from tritonpack_ensemble.backlog import Job
from tritonpack_ensemble.errors import LoadError, Refusal
from tritonpack_ensemble.logline import FAILURE, NEWS
from tritonpack_ensemble.manifest import Version
from tritonpack_ensemble.sequences import Floats, Tensors
from tritonpack_ensemble.tasks import open_task
from tritonpack_ensemble.tasks.base import read_columns

_COUNTERS = {
    "requests": "Requests that reached an engine",
    "queue_seconds": "Time from a request's tokenizing to its first batch",
    "sequences": "Sequences computed",
    "tokens": "Tokens computed, without padding",
    "slots": "Tokens computed, with padding",
    "compute_seconds": "Time in the engines",
    "batches": "Runs of an engine",
}


def _say(message: str) -> None:
    pb_utils.Logger.log_warn(NEWS + message)


def _answer(tensors: Tensors) -> Any:
    return pb_utils.InferenceResponse([pb_utils.Tensor(name, tensor) for name, tensor in tensors.items()])


def _failure(error: Exception) -> Any:
    if isinstance(error, Refusal):
        return pb_utils.InferenceResponse(
            error=pb_utils.TritonError(str(error), getattr(pb_utils.TritonError, error.code))
        )
    # The error's own message might quote the request.
    place = traceback.extract_tb(error.__traceback__)[-1]
    message = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
    _say(f"A request failed with {message}")
    return pb_utils.InferenceResponse(error=pb_utils.TritonError(message, pb_utils.TritonError.INTERNAL))


def _inputs(request: Any) -> Tensors:
    return {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}


def _each(requests: list[Any], answer: Callable[[Tensors], Tensors]) -> list[Any]:
    responses = []
    for request in requests:
        try:
            responses.append(_answer(answer(_inputs(request))))
        except Exception as error:  # Only this request fails.
            responses.append(_failure(error))
    return responses


class _Step:
    def initialize(self, args: dict[str, str]) -> None:
        os.environ["TOKENIZERS_PARALLELISM"] = "false"  # The CPUs belong to the engines.
        stated = {key: value["string_value"] for key, value in json.loads(args["model_config"])["parameters"].items()}
        self.version = Version(Path(args["model_repository"]).parent, stated["model"], int(stated["version"]))
        try:
            self.manifest = self.version.manifest()
            self.task = open_task(self.version, self.manifest)
            self.start()
        except LoadError as error:
            pb_utils.Logger.log_error(FAILURE + str(error))
            raise

    def start(self) -> None:
        pass


class Tokenize(_Step):
    def start(self) -> None:
        self.task.tokenize(self.manifest.probes)

    def execute(self, requests: list[Any]) -> list[Any]:
        return _each(requests, partial(self._tokenize, time.monotonic()))

    def _tokenize(self, arrival: float, inputs: Tensors) -> Tensors:
        sequences, notes = self.task.tokenize(read_columns(inputs, self.manifest.limits))
        return {wire.TOKENS: wire.pack_order(wire.Order(sequences, arrival)), wire.NOTES: wire.pack_notes(notes)}


class Encode(_Step):
    def start(self) -> None:
        from tritonpack_ensemble.pipeline import start_scheduler  # The other steps need no ONNX Runtime.

        labels = {"model": self.version.name, "version": str(self.version.number)}
        self._families = [
            pb_utils.MetricFamily(f"tritonpack_{name}_total", meaning, pb_utils.MetricFamily.COUNTER)
            for name, meaning in _COUNTERS.items()
        ]
        self._counters = [family.Metric(labels) for family in self._families]
        self._scheduler = start_scheduler(self.version, self.manifest, _say, self._count)
        _say(f"{self.version.model} runs in {self._scheduler.engine.candidate}")

    def _count(self, batch: tuple[float, ...]) -> None:
        for counter, amount in zip(self._counters, (*batch, 1), strict=True):
            counter.increment(amount)

    def execute(self, requests: list[Any]) -> None:
        jobs = []
        for request in requests:
            reply = partial(self._reply, request.get_response_sender())
            try:
                order = wire.unpack_order(_inputs(request)[wire.TOKENS], self.manifest)
            except Refusal as error:
                reply(error)
                continue
            deadline = order.arrival + request.timeout() / 1e6 if request.timeout() else None
            jobs.append(Job(order.sequences, reply, order.arrival, deadline))
        self._scheduler.admit(jobs)

    @staticmethod
    def _reply(sender: Any, outcome: Floats | Exception) -> None:
        response = _failure(outcome) if isinstance(outcome, Exception) else _answer({wire.STATES: outcome[None]})
        sender.send(response, flags=pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)

    def finalize(self) -> None:
        self._scheduler.close()


class Decode(_Step):
    def execute(self, requests: list[Any]) -> list[Any]:
        return _each(requests, lambda ins: self.task.decode(ins[wire.STATES][0], wire.unpack_notes(ins[wire.NOTES])))
