"""What is sent: the model's task, which the server tells, and samples of it."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tritonpack_client import BadInput, Client, DeadlineExceeded, Overloaded, ServerError, Unreachable
from tritonpack_client.builtin import builtin_samples
from tritonpack_client.samples import Sample, open_samples, read_samples
from tritonpack_client.tasks import TASKS, Task
from tritonpack_loadtest.settings import LoadTest

_DESCRIBE_SECONDS = 10
_EVERYDAY_CHARACTERS = 800


class ServerDown(Exception):
    """The server could not say what the model is. That fails the test; it is no fault of the input."""


def ask_task(test: LoadTest) -> str:
    client = Client(test.model, test.url, tls=test.endpoint.tls, timeout=_DESCRIBE_SECONDS)
    try:
        return client.describe().task.name
    except DeadlineExceeded:
        raise ServerDown(f"{test.endpoint} did not answer in {_DESCRIBE_SECONDS} s. See the server's log.") from None
    except (Unreachable, Overloaded, ServerError) as error:
        raise ServerDown(str(error)) from None
    finally:
        client.close()


def _everyday_samples(task: Task[Any]) -> list[Sample]:
    """The built-in set's few documents are there to test truncation. At 2% of it, they alone would set the P99."""
    return [sample for sample in builtin_samples(task) if sample.characters <= _EVERYDAY_CHARACTERS]


AskTask: TypeAlias = Callable[[LoadTest], str]


@dataclass(frozen=True)
class Workload:
    task: str | None
    samples: Sequence[Sample]
    server_down: str | None = None
    """Why there is no task, and so nothing to send."""

    @staticmethod
    def of(test: LoadTest, samples: Sequence[Sample] | None = None, ask: AskTask = ask_task) -> "Workload":
        if samples is not None and not samples:
            raise BadInput("The list of samples is empty. Give at least one, or None for the built-in set.")
        if test.samples:
            open_samples(test.samples).close()  # A wrong path is bad input even when the server is down.
        try:
            task = TASKS[ask(test)]
        except ServerDown as error:
            return Workload(None, [], str(error))
        samples = samples or (read_samples(test.samples, task) if test.samples else _everyday_samples(task))
        return Workload(task.name, samples)

    @property
    def digest(self) -> str:
        """Tells two sets of samples apart, and holds none of their text."""
        inputs = json.dumps([sample.inputs for sample in self.samples], sort_keys=True)
        return hashlib.sha256(inputs.encode()).hexdigest()[:16]
