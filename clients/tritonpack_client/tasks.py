"""Each task as a caller sees it: the inputs that it takes, and the answers that come back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from tritonpack_client.answers import (
    Classification,
    Embedding,
    Entities,
    Features,
    Relevance,
    Span,
    Tensors,
    Translation,
)

A = TypeVar("A")


@dataclass(frozen=True)
class Pace:
    """What suits a task that is much slower than the others, until its user says otherwise."""

    p99_ms: float
    share: float
    """Of the others' rates of requests in a load test."""
    request_characters: int


@dataclass(frozen=True)
class Task(Generic[A]):
    name: str
    required: tuple[str, ...]
    optional: tuple[str, ...]
    split: Callable[[Tensors], list[A]]
    pace: Pace | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.required + self.optional


CLASSIFY = Task("classify", ("text",), ("text_pair",), Classification.split)
EMBED = Task("embed", ("text",), ("prompt_name",), Embedding.split)
RERANK = Task("rerank", ("text", "text_pair"), (), Relevance.split)
NER = Task("ner", ("text",), (), Entities.split)
QA = Task("qa", ("question", "context"), (), Span.split)
FEATURES = Task("features", ("text",), (), Features.split)
TRANSLATE = Task("translate", ("text",), (), Translation.split, Pace(2000, 0.1, 4000))

_ALL: tuple[Task[Any], ...] = (CLASSIFY, EMBED, RERANK, NER, QA, FEATURES, TRANSLATE)
TASKS = {task.name: task for task in _ALL}


@dataclass(frozen=True)
class Description:
    """What a model says of itself."""

    task: Task[Any]
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Status:
    """What one server says of a model that it has loaded."""

    parameters: Mapping[str, str]
    answered: int
    """Requests, since it was loaded."""
