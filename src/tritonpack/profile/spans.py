"""Stretches of time, which the tables add up and the trace shows."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Span(NamedTuple):
    """Times are in seconds. It never holds a request's text or tokens."""

    name: str
    thread: str
    start: float
    end: float
    details: tuple[tuple[str, int | str], ...] = ()

    @property
    def seconds(self) -> float:
        return self.end - self.start


def merged(spans: Iterable[Span], name: str, thread: str) -> list[Span]:
    """The stretches in which any of them ran, in order."""
    found: list[Span] = []
    for span in sorted(spans, key=lambda each: each.start):
        if found and span.start <= found[-1].end:
            found[-1] = found[-1]._replace(end=max(found[-1].end, span.end))
        else:
            found.append(Span(name, thread, span.start, span.end))
    return found


def inside(whole: Span, ordered: Sequence[Span]) -> Sequence[Span]:
    """Those that start within it."""
    first, last = (bisect_left(ordered, edge, key=lambda each: each.start) for edge in (whole.start, whole.end))
    return ordered[first:last]


def filled(whole: Span, parts: Iterable[Span], name: str) -> list[Span]:
    """The parts, which lie in order inside `whole`, with a span called `name` in each gap."""
    found, edge = [], whole.start
    for part in parts:
        found += [Span(name, whole.thread, edge, part.start), part]
        edge = part.end
    return [span for span in (*found, Span(name, whole.thread, edge, whole.end)) if span.seconds > 0]
