"""A profile in Chrome's JSON trace format, which Perfetto opens.

Perfetto needs a thread's events to nest. So each caller and each engine has a thread, and times are whole microseconds:
fractions could round an event's end past its neighbour's start.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from tritonpack.errors import TritonpackError
from tritonpack.profile.layers import Operator
from tritonpack.profile.profiler import Profile
from tritonpack.profile.spans import Span


def write_trace(profile: Profile, path: Path) -> None:
    processes = {}
    for each in profile.measured:
        title, stages = f"{profile.version.model} {each.precision}", each.stages
        processes[f"{title} requests"] = [*stages.requests, *stages.parts, *stages.engines]
        processes[f"{title} operators"] = [
            *_layers(each.operators, profile.translates),
            *(o.span for o in each.operators),
        ]
    threads: dict[tuple[int, str], int] = {}
    events = [
        event
        for process, (name, spans) in enumerate(processes.items(), 1)
        for event in _events(process, name, spans, threads)
    ]
    try:
        path.write_text(json.dumps({"traceEvents": events}, separators=(",", ":")), encoding="utf-8")
    except OSError as error:
        raise TritonpackError(f"{path} cannot be written ({error.strerror}). Give another --trace.") from None


def _layers(operators: Sequence[Operator], translates: bool) -> Iterator[Span]:
    by_thread = defaultdict(list)
    for operator in operators:
        by_thread[operator.span.thread].append(operator)
    for thread, own in by_thread.items():
        for place, (*run,) in groupby(own, lambda each: each.place):
            yield Span(place.name(translates), thread, run[0].span.start, run[-1].span.end)


def _events(process: int, name: str, spans: Sequence[Span], threads: dict[tuple[int, str], int]) -> Iterator[object]:
    """`spans` has each outer one before those inside it. `threads` numbers them across the whole trace."""
    yield {"ph": "M", "ts": 0, "name": "process_name", "pid": process, "args": {"name": name}}
    for thread in sorted({span.thread for span in spans}):
        # A thread with a process's number would be taken for that process's main thread.
        threads[process, thread] = number = 1000 + len(threads)
        yield {"ph": "M", "ts": 0, "name": "thread_name", "pid": process, "tid": number, "args": {"name": thread}}
    origin = min((span.start for span in spans), default=0)
    for span in spans:
        start, end = (round((edge - origin) * 1e6) for edge in (span.start, span.end))
        if end > start:
            where = {"pid": process, "tid": threads[process, span.thread], "ts": start, "dur": end - start}
            yield {"ph": "X", "name": span.name, **where, "args": dict(span.details)}
