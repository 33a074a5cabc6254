"""Records boiled down to figures, with nothing rounded."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter

from pydantic import BaseModel

from tritonpack_loadtest.records import Outcome, Record


def percentile(values: Iterable[float], percent: float) -> float | None:
    """By nearest rank, so it is a value that was seen. None if there are no values."""
    ordered = sorted(values)
    return ordered[max(math.ceil(len(ordered) * percent / 100), 1) - 1] if ordered else None


def latencies(records: Iterable[Record]) -> list[float]:
    """A time-out counts for as long as it waited. Other failures are left out: a quick error must not lower a P99."""
    return [record.latency_ms for record in records if record.outcome in (Outcome.OK, Outcome.TIMEOUT)]


def due_between(records: Sequence[Record], start: float, end: float) -> Sequence[Record]:
    """`records` are in the schedule's order."""
    first, last = (bisect_left(records, time, key=attrgetter("scheduled")) for time in (start, end))
    return records[first:last]


def longest_silence_ms(records: Sequence[Record]) -> float:
    """The longest that a request waited while the server answered none at all."""
    answers = [*sorted(record.finished for record in records if record.outcome is Outcome.OK), math.inf]
    waits = (
        min(1000 * (answers[bisect_left(answers, record.scheduled)] - record.scheduled), record.latency_ms)
        for record in records
    )
    return max(waits, default=0.0)


class Summary(BaseModel, frozen=True):
    seconds: float
    requests: int
    errors: int
    """Every request that got no good answer."""
    errors_by_cause: dict[str, int]
    offered_rate: float
    achieved_rate: float
    """Good answers a second. The time that a backlog took to clear is counted."""
    p50_ms: float | None
    p95_ms: float | None
    p99_ms: float | None
    max_ms: float | None

    @staticmethod
    def of(records: Sequence[Record], start: float, end: float) -> "Summary":
        """Of the requests that were due from `start` until `end`."""
        records = due_between(records, start, end)
        answers = [record for record in records if record.outcome is Outcome.OK]
        # The quickest answer's time is not backlog: a slow server that keeps up achieves the rate.
        quickest = min((answer.latency_ms for answer in answers), default=0) / 1000
        cleared = max([end, *(answer.finished - quickest for answer in answers)])
        causes = Counter(
            f"{record.outcome} {record.status}".rstrip() for record in records if record.outcome is not Outcome.OK
        )
        timed = sorted(latencies(records))
        return Summary(
            seconds=end - start,
            requests=len(records),
            errors=causes.total(),
            errors_by_cause=dict(causes.most_common()),
            offered_rate=len(records) / (end - start),
            achieved_rate=len(answers) / (cleared - start),
            p50_ms=percentile(timed, 50),
            p95_ms=percentile(timed, 95),
            p99_ms=percentile(timed, 99),
            max_ms=percentile(timed, 100),
        )
