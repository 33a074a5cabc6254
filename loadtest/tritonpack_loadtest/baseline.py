"""An earlier report, which a run must not fall behind."""

import math
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from tritonpack_client import BadInput
from tritonpack_loadtest.checks import sound
from tritonpack_loadtest.output.folder import JSON_FILE
from tritonpack_loadtest.report import Check, Report
from tritonpack_loadtest.settings import LoadTest
from tritonpack_loadtest.shapes import SEARCH, WARM_UP
from tritonpack_loadtest.workload import Workload

_NOISE_MS = 2
"""A P99 of a few milliseconds moves by this much between two runs of the same server."""


@dataclass(frozen=True)
class Baseline:
    path: Path
    report: Report
    tolerance: float

    @staticmethod
    def read(path: Path, tolerance: float, test: LoadTest) -> "Baseline":
        """Refuses a report of another load, since comparing with it would prove nothing."""
        path = path / JSON_FILE if path.is_dir() else path
        try:
            report = Report.model_validate_json(path.read_bytes())
        except OSError as error:
            raise BadInput(f"{path} cannot be read: {error.strerror}. Check the path given to --baseline.") from None
        except ValidationError:
            raise BadInput(f"{path} is not a load test's report. Give the {JSON_FILE} that --report wrote.") from None
        test = test.for_task(report.task)
        if not sound(report):
            raise BadInput(f"{path} is of a run that measured no sound P99. Give the report of one that did.")
        if report.shape != test.shape:
            raise BadInput(f"{path} is of a {report.shape} test. Give --shape {report.shape}, or another baseline.")
        if test.shape == SEARCH:
            if report.sla_p99_ms != test.p99_ms:
                raise BadInput(f"{path} searched under another SLA. Give --p99-ms {report.sla_p99_ms:g}.")
        else:
            phases = [phase.rate for phase in test.phases if phase.name != WARM_UP]
            if not math.isclose(rate := sum(phases) / len(phases), report.offered_rate, rel_tol=0.05):
                raise BadInput(
                    f"{path} offered {report.offered_rate:g} requests/s on average, and this test offers {rate:g}. "
                    f"Give --rate {report.sla_rate:g} and the same burst, or another baseline."
                )
        return Baseline(path, report, tolerance)

    def check_samples(self, workload: Workload) -> None:
        if not workload.server_down and workload.digest != self.report.samples_digest:
            raise BadInput(f"{self.path} was measured on other samples. Give the same --samples, or another baseline.")

    def compare(self, report: Report) -> Check:
        if report.search and self.report.search:
            now, before = report.search.capacity, self.report.search.capacity
            least = before * (1 - self.tolerance)
            detail = f"Capacity is {now:,.1f} requests/s and was {before:,.1f}; under {least:,.1f} is a regression."
            return Check(name="baseline", passed=now >= least, detail=detail)
        if report.p99_ms is None or self.report.p99_ms is None:
            return Check(name="baseline", passed=False, detail="There is no P99 to compare.")
        now, before = report.p99_ms, self.report.p99_ms
        most = before + max(before * self.tolerance, _NOISE_MS)
        detail = f"P99 is {now:,.2f} ms and was {before:,.2f}; over {most:,.2f} is a regression."
        return Check(name="baseline", passed=now <= most, detail=detail)
