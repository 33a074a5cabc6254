"""Callers who each send their next request as soon as the last is answered, through the three steps' own code."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue

from tritonpack.errors import TritonpackError
from tritonpack.profile.spans import Span
from tritonpack_client.calls import text_tensor
from tritonpack_client.samples import Sample, columns_of
from tritonpack_ensemble.backlog import Job
from tritonpack_ensemble.errors import Overloaded, Refusal
from tritonpack_ensemble.scheduler import Scheduler
from tritonpack_ensemble.sequences import Floats
from tritonpack_ensemble.tasks.base import Task, read_columns

_RETRY_SECONDS = 0.01


@dataclass(frozen=True)
class Request:
    """What one request went through."""

    tokenize: Span
    runs: list[Span]
    """The batches, or a translator's steps, that held a part of it."""
    decode: Span
    tokens: int
    refusals: int


def send(task: Task, scheduler: Scheduler, requests: Sequence[Sequence[Sample]], concurrency: int) -> list[Request]:
    with ThreadPoolExecutor(concurrency, "caller") as callers:
        return list(callers.map(partial(_ask, task, scheduler), requests))


def span_here(name: str, start: float, end: float) -> Span:
    return Span(name, threading.current_thread().name, start, end)


def _ask(task: Task, scheduler: Scheduler, samples: Sequence[Sample]) -> Request:
    tensors = {name: text_tensor(texts) for name, texts in columns_of(samples).items()}
    outcomes: SimpleQueue[Floats | Exception] = SimpleQueue()
    runs: list[Span] = []
    try:
        arrival = time.monotonic()
        sequences, notes = task.tokenize(read_columns(tensors, task.manifest.limits))
        tokenize = span_here("tokenize", arrival, time.monotonic())
        job = Job(sequences, outcomes.put, arrival, on_run=lambda *times: runs.append(span_here("batch", *times)))
        refusals = _admit(scheduler, job)
        if isinstance(outcome := outcomes.get(), Exception):
            raise outcome
    except Refusal as error:
        raise TritonpackError(f"The request from line {samples[0].line} of the samples failed. {error}") from None
    answered = time.monotonic()
    task.decode(outcome, notes)
    return Request(tokenize, runs, span_here("decode", answered, time.monotonic()), job.tokens, refusals)


def _admit(scheduler: Scheduler, job: Job) -> int:
    """How often it was refused first."""
    refusals = 0
    while True:
        try:
            scheduler.admit(job)
            return refusals
        except Overloaded:
            refusals += 1
            time.sleep(_RETRY_SECONDS)
            job.arrival = time.monotonic()
