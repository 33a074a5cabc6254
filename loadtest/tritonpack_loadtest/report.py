"""The verdict and its figures: what report.json holds."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, computed_field

from tritonpack_loadtest.metrics import ServerFigures
from tritonpack_loadtest.summary import Summary


class Check(BaseModel, frozen=True):
    name: str
    passed: bool
    detail: str


class Step(BaseModel, frozen=True):
    """One rate that a search tried."""

    rate: float
    achieved_rate: float
    p99_ms: float | None
    failed_checks: list[str]
    sent: int = 0
    answered: int = 0


class Search(BaseModel, frozen=True):
    capacity: float
    """The highest rate that held the SLA, or 0 if none did."""
    limited_by: Literal["server", "generator", "budget"]
    """Unless it is the server, the true capacity may be higher."""
    steps: list[Step]


class Report(Summary, frozen=True):
    """The inherited figures leave the warm-up out. After a search, they are those of the run at capacity."""

    model: str
    url: str
    task: str | None
    shape: str
    started: datetime
    samples: int
    samples_digest: str
    sla_p99_ms: float
    sla_error_rate: float
    sla_rate: float
    checks: list[Check]
    warmup: Summary | None
    phases: dict[str, Summary]
    generator_lag_p99_ms: float | None
    server: ServerFigures | None
    price_per_hour: float | None
    search: Search | None = None

    @property
    def traffic(self) -> tuple[int, int]:
        """The requests that were sent and those that were answered, with every warm-up and every step of a search."""
        if self.search:
            return sum(step.sent for step in self.search.steps), sum(step.answered for step in self.search.steps)
        parts = [self, *filter(None, [self.warmup])]
        return sum(part.requests for part in parts), sum(part.requests - part.errors for part in parts)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cost_per_million(self) -> float | None:
        if self.price_per_hour is None or not self.achieved_rate:
            return None
        return self.price_per_hour / (3600 * self.achieved_rate) * 1e6
