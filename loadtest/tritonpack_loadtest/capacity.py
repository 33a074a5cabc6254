"""The search for the highest rate that holds the SLA."""

import math
import time
from collections.abc import Callable, Sequence

from tritonpack_client.samples import Sample
from tritonpack_loadtest.checks import COMPLETE, FEWEST_REQUESTS, GENERATOR, complete
from tritonpack_loadtest.records import Outcome
from tritonpack_loadtest.report import Check, Search, Step
from tritonpack_loadtest.runner import Progress, run_workload
from tritonpack_loadtest.settings import LoadTest
from tritonpack_loadtest.shapes import SEARCH
from tritonpack_loadtest.trial import Result
from tritonpack_loadtest.workload import Workload

PRECISION = 0.05
_MOST_HALVINGS = 4


def find_capacity(
    test: LoadTest,
    samples: Sequence[Sample] | None = None,
    progress: Progress | None = None,
    *,
    precision: float = PRECISION,
    budget_seconds: float = math.inf,
) -> Result:
    """The run at capacity, with `report.search` set. It passes if the test's own rate, where the search starts, held.

    Each run lasts the test's duration. After the first, none starts that would overrun `budget_seconds`.
    """
    workload = Workload.of(test, samples)
    test = test.for_task(workload.task)
    return search(test, lambda step: run_workload(step, workload, progress), precision, budget_seconds)


def search(
    test: LoadTest, run: Callable[[LoadTest], Result], precision: float = PRECISION, budget_seconds: float = math.inf
) -> Result:
    """Doubles or halves the rate until one passes and one fails, then bisects until they are within `precision`."""
    test = test.model_copy(update={"shape": SEARCH})
    deadline = time.monotonic() + budget_seconds
    steps: list[Step] = []
    held, broke, causes = 0.0, math.inf, []
    rate: float | None = test.base_rate
    while rate:
        step = test.model_copy(update={"rate": rate, "duration": max(test.seconds, FEWEST_REQUESTS / rate)})
        if steps and time.monotonic() + sum(phase.seconds for phase in step.phases) > deadline:
            break
        result = run(step)
        report = result.report
        failed = [check.name for check in report.checks if not check.passed]
        sent, answered = report.traffic
        steps.append(
            Step(
                rate=rate,
                failed_checks=failed,
                achieved_rate=report.achieved_rate,
                p99_ms=report.p99_ms,
                sent=sent,
                answered=answered,
            )
        )
        if report.passed or not held:
            shown = result
        if report.passed:
            held = rate
        else:
            broke, causes = rate, failed
        if report.task and result.records[-1].outcome is Outcome.UNREACHABLE:
            shown = shown.amended(complete(f"The server went away at {rate:,.1f} requests/s. See its log."))
        cut_short = any(check.name == COMPLETE for check in (*report.checks, *shown.report.checks))
        rate = None if cut_short else _next_rate(held, broke, test.base_rate, precision)
    generator = GENERATOR in causes or (COMPLETE in causes and shown.report.task is not None)
    found = Search(capacity=held, limited_by="budget" if rate else "generator" if generator else "server", steps=steps)
    return shown.amended(_enough_capacity(found, test.base_rate), search=found, sla_rate=test.base_rate)


def _next_rate(held: float, broke: float, first: float, precision: float) -> float | None:
    if broke == math.inf:
        return 2 * held
    if not held:
        # Below one a second, a run that is long enough for a P99 takes minutes.
        return broke / 2 if broke / 2 >= max(first / 2**_MOST_HALVINGS, 1) else None
    return math.sqrt(held * broke) if broke > held * (1 + max(precision, 1e-3)) else None


def _enough_capacity(found: Search, rate: float) -> Check:
    if not found.capacity:
        detail = f"No rate held the SLA, down to {found.steps[-1].rate:,.1f} requests/s."
    else:
        detail = f"{found.capacity:,.1f} requests/s held the SLA, which asks for {rate:g}."
    if found.limited_by != "server":
        detail += f" The {found.limited_by} ended the search, so the server may hold more."
    return Check(name="capacity", passed=found.capacity >= rate, detail=detail)
