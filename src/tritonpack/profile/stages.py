"""A request's time by stage, on the scheduler and the engines that a server would start here."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tritonpack.profile.callers import Request, send, span_here
from tritonpack.profile.spans import Span, filled, inside, merged
from tritonpack_client.samples import Sample
from tritonpack_ensemble.engine import Candidate, Runner
from tritonpack_ensemble.manifest import Manifest, Version
from tritonpack_ensemble.pipeline import open_engine, start_scheduler
from tritonpack_ensemble.scheduler import Batch
from tritonpack_ensemble.tasks.base import Task
from tritonpack_ensemble.tuning import Tuning

STAGES = ("queue", "tokenize", "pack", "engine", "decode")


@dataclass(frozen=True)
class Stages:
    candidate: Candidate
    requests: list[Span]
    parts: list[Span]
    """Each is one of `STAGES`. Together they cover every request exactly."""
    engines: list[Span]
    """The same work as the engine threads saw it: batches, and the packing and the runs inside them."""
    batches: list[Batch]
    refusals: int

    def mean_seconds(self, stage: str) -> float:
        return sum(part.seconds for part in self.parts if part.name == stage) / len(self.requests)

    @property
    def rate(self) -> float:
        start, end = min(each.start for each in self.requests), max(each.end for each in self.requests)
        return len(self.requests) / (end - start)

    @property
    def batch_sequences(self) -> float:
        return sum(batch.sequences for batch in self.batches) / max(1, len(self.batches))


class _Timed:
    """A session that notes when it runs."""

    def __init__(self, session: Any, calls: list[Span]) -> None:
        self._session, self._calls = session, calls

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._session, name)
        return self._noting(found) if name in ("run", "run_with_iobinding") else found

    def _noting(self, run: Callable[..., Any]) -> Callable[..., Any]:
        def noted(*given: Any) -> Any:
            start = time.monotonic()
            outputs = run(*given)
            self._calls.append(span_here("engine", start, time.monotonic()))
            return outputs

        return noted


def time_stages(
    task: Task,
    manifest: Manifest,
    tuning: Tuning,
    requests: Sequence[Sequence[Sample]],
    concurrency: int,
    say: Callable[[str], None],
) -> Stages:
    """`manifest` holds only the precision to be timed."""
    calls: list[Span] = []
    batches: list[Batch] = []

    def open_timed(version: Version, manifest: Manifest, candidate: Candidate, **sizes: Any) -> Runner:
        timed = replace(candidate.provider, open=lambda use: _Timed(candidate.provider.open(use), calls))
        engine = open_engine(version, manifest, replace(candidate, provider=timed), **sizes)
        engine.candidate = candidate  # The scheduler opens its further engines from this.
        return engine

    scheduler = start_scheduler(task.version, manifest, say, tuning, batches.append, opener=open_timed)
    try:
        # The scheduler sizes its batches by the pace of earlier ones.
        send(task, scheduler, requests[:concurrency], concurrency)
        batches.clear()
        answered = send(task, scheduler, requests, concurrency)
    finally:
        scheduler.close()
    return _account(scheduler.engine.candidate, answered, calls, batches)


def _account(candidate: Candidate, answered: list[Request], calls: list[Span], batches: list[Batch]) -> Stages:
    by_thread = defaultdict(list)
    for call in calls:
        by_thread[call.thread].append(call)

    runs = {run: inside(run, by_thread[run.thread]) for request in answered for run in request.runs}
    requests, parts = [], []
    for request in answered:
        thread, start, end = request.tokenize.thread, request.tokenize.start, request.decode.end
        requests.append(whole := Span("request", thread, start, end, (("tokens", request.tokens),)))
        # Its pieces may run on several engines at once, and a moment counts once.
        computing = merged((call for run in request.runs for call in runs[run]), "engine", thread)
        held = merged(request.runs, "batch", thread)
        work = [part for each in held for part in filled(each, inside(each, computing), "pack")]
        parts += filled(whole, [request.tokenize, *work, request.decode], "queue")
    engines = [span for run, own in runs.items() for span in (run, *filled(run, own, "pack"))]
    return Stages(candidate, requests, parts, engines, batches, sum(request.refusals for request in answered))
