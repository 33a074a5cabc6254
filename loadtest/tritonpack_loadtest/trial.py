"""One pass through a schedule, from the generators' updates to its result."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from tritonpack_client.samples import Sample
from tritonpack_loadtest import checks
from tritonpack_loadtest.job import Job, Update
from tritonpack_loadtest.metrics import Interval, Scraper, figures
from tritonpack_loadtest.records import Outcome, Record
from tritonpack_loadtest.report import Check, Report
from tritonpack_loadtest.schedule import Schedule
from tritonpack_loadtest.settings import LoadTest
from tritonpack_loadtest.shapes import WARM_UP
from tritonpack_loadtest.summary import Summary, due_between
from tritonpack_loadtest.workload import Workload


@dataclass(frozen=True)
class Result:
    report: Report
    records: Sequence[Record] = field(repr=False)
    """Every measured request, in the schedule's order."""
    warmup_records: Sequence[Record] = field(repr=False)
    samples: Sequence[Sample] = field(repr=False)
    intervals: Sequence[Interval] = field(repr=False)
    """The server's counters over time."""
    why_no_metrics: str = field(repr=False)

    def amended(self, *more: Check, **fields: Any) -> "Result":
        return replace(self, report=self.report.model_copy(update={"checks": [*self.report.checks, *more], **fields}))


class Trial:
    """Every request of the schedule is unanswered until a generator says otherwise, so none can go missing."""

    def __init__(self, test: LoadTest, workload: Workload, generators: int = 1) -> None:
        self._test, self._workload, self._generators = test, workload, generators
        schedule = Schedule.draw(test.phases, max(len(workload.samples), 1), test.seed)
        due = zip(schedule.samples.tolist(), schedule.times.tolist(), strict=True)
        self._records = [Record(sample, time, Outcome.UNANSWERED) for sample, time in due]
        self._scraper = Scraper(test)
        self._started = datetime.now(UTC)
        self._updates = self._heard = self._done = 0

    def jobs(self) -> list[Job]:
        inputs = [sample.inputs for sample in self._workload.samples]
        return [
            Job(test=self._test, inputs=inputs, share=share, shares=self._generators)
            for share in range(self._generators)
        ]

    def add(self, update: Update) -> None:
        if not self._updates:
            self._scraper.start()
        self._updates += 1
        self._heard += len(update["rows"])
        self._done += update["done"]
        for number, outcome, status, latency_ms, lag_ms in update["rows"]:
            due = self._records[number]
            self._records[number] = Record(due.sample, due.scheduled, Outcome(outcome), status, latency_ms, lag_ms)

    @property
    def progress(self) -> float:
        return self._heard / max(len(self._records), 1)

    @property
    def done(self) -> bool:
        return self._done == self._generators

    def abandon(self) -> None:
        self._scraper.stop()

    def finish(self, why_not_done: str) -> Result:
        test, workload, intervals = self._test, self._workload, self._scraper.stop()
        records = due_between(self._records, 0, test.seconds)
        whole = Summary.of(records, 0, test.seconds)
        phases = {phase.name: Summary.of(self._records, phase.start, phase.end) for phase in test.phases}
        warmup = phases.pop(WARM_UP, None)
        found = [] if self.done else [checks.complete(workload.server_down or why_not_done)]
        if not workload.server_down:
            found += checks.judge(test, records, whole, phases)
        server = figures([interval for interval in intervals if interval.middle > 0])
        report = Report(
            **dict(whole),
            model=test.model,
            url=str(test.endpoint),
            task=workload.task,
            shape=test.shape,
            started=self._started,
            samples=len(workload.samples),
            samples_digest=workload.digest,
            sla_p99_ms=test.p99_ms,
            sla_error_rate=test.error_rate,
            sla_rate=test.base_rate,
            checks=found,
            warmup=warmup,
            phases=phases,
            generator_lag_p99_ms=checks.lag_p99_ms(records),
            server=server if server.model_dump(exclude_none=True) else None,
            price_per_hour=test.price_per_hour,
        )
        before = due_between(self._records, test.phases[0].start, 0)
        return Result(report, records, before, workload.samples, intervals, self._scraper.why_none)
