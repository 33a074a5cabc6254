"""What a run must show in order to pass."""

import math
from collections.abc import Mapping, Sequence

from tritonpack_loadtest.records import Outcome, Record
from tritonpack_loadtest.report import Check, Report
from tritonpack_loadtest.settings import LoadTest
from tritonpack_loadtest.summary import Summary, latencies, longest_silence_ms, percentile

FEWEST_REQUESTS = 100
"""With fewer, a P99 is only the slowest request."""
COMPLETE, GENERATOR = "complete run", "generator"


def judge(test: LoadTest, records: Sequence[Record], whole: Summary, phases: Mapping[str, Summary]) -> list[Check]:
    """`records` leave the warm-up out."""
    # A phase is held to the SLA alone too, or calm phases would dilute a bad one.
    alone = {name: phase for name, phase in phases.items() if len(phases) > 1 and phase.requests >= FEWEST_REQUESTS}
    return [
        _p99("P99", whole, test),
        *(_p99(f"P99, {name}", phase, test) for name, phase in alone.items()),
        _errors(whole, test),
        _stall(records, test),
        _enough(records, test),
        _generator(records, test),
    ]


def complete(cause: str) -> Check:
    """The failure of a run that did not get through its schedule."""
    printable = "".join(character if character.isprintable() else " " for character in cause)
    return Check(name=COMPLETE, passed=False, detail=printable)


def sound(report: Report) -> bool:
    """Whether its P99 means anything."""
    spoilt = any(check.name in (COMPLETE, GENERATOR) and not check.passed for check in report.checks)
    return not spoilt and report.requests - report.errors >= FEWEST_REQUESTS


def lag_p99_ms(records: Sequence[Record]) -> float | None:
    return percentile((record.lag_ms for record in records if record.outcome is not Outcome.UNANSWERED), 99)


def _p99(name: str, summary: Summary, test: LoadTest) -> Check:
    if summary.p99_ms is None:
        return Check(name=name, passed=False, detail="No request was answered.")
    detail = f"{summary.p99_ms:,.2f} ms against an SLA of {test.p99_ms:g} ms."
    return Check(name=name, passed=summary.p99_ms <= test.p99_ms, detail=detail)


def _errors(summary: Summary, test: LoadTest) -> Check:
    share = summary.errors / max(summary.requests, 1)
    causes = ", ".join(f"{count:,} {cause}" for cause, count in summary.errors_by_cause.items())
    detail = f"{summary.errors:,} of {summary.requests:,} failed: {share:.2%} against an SLA of {test.error_rate:.2%}"
    return Check(name="errors", passed=share <= test.error_rate, detail=detail + (f" ({causes})." if causes else "."))


def _stall(records: Sequence[Record], test: LoadTest) -> Check:
    """In a long run, an outage of seconds is under 1% of the requests, and the P99 does not see it."""
    silence = longest_silence_ms(records)
    detail = f"The longest wait with no answer to anyone was {silence:,.0f} ms; {test.stall_ms:,.0f} ms is a stall."
    return Check(name="stalls", passed=silence < test.stall_ms, detail=detail)


def _enough(records: Sequence[Record], test: LoadTest) -> Check:
    timed = len(latencies(records))
    detail = f"{timed:,} requests were timed; a P99 needs {FEWEST_REQUESTS}."
    if len(records) < FEWEST_REQUESTS:
        detail = f"Too few requests. {detail} Raise --duration to {math.ceil(FEWEST_REQUESTS / test.base_rate)}."
    return Check(name="sample size", passed=timed >= FEWEST_REQUESTS, detail=detail)


def _generator(records: Sequence[Record], test: LoadTest) -> Check:
    # Lag is part of every latency, so a little cannot flatter the server. A lot means that other load was offered.
    limit = min(max(test.p99_ms / 2, 10), 250)
    lag = lag_p99_ms(records) or 0.0
    unsent = sum(record.outcome is Outcome.UNSENT for record in records)
    passed = lag <= limit and not unsent
    detail = f"99% of requests left within {lag:,.1f} ms of their time; the limit is {limit:g} ms."
    if not passed:
        detail = (
            f"The generator could not keep its schedule, and left {unsent:,} requests unsent. {detail} "
            "Give it a core of its own, or use Locust's workers."
        )
    return Check(name=GENERATOR, passed=passed, detail=detail)
