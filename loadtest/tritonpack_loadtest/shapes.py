"""How the rate of requests changes over a test."""

from collections.abc import Callable
from dataclasses import dataclass

WARM_UP = "warm-up"
SEARCH = "search"


@dataclass(frozen=True)
class Phase:
    name: str
    start: float
    """Seconds since measuring began, so the warm-up's is negative."""
    seconds: float
    rate: float

    @property
    def end(self) -> float:
        return self.start + self.seconds


@dataclass(frozen=True)
class Shape:
    default_rate: float
    default_seconds: float
    parts: Callable[[float], dict[str, float]]
    """From the burst factor to the test's equal parts, each with its multiple of the rate."""

    def phases(self, rate: float, seconds: float, warmup: float, burst_factor: float) -> list[Phase]:
        parts = self.parts(burst_factor)
        each = seconds / len(parts)
        measured = [Phase(name, place * each, each, rate * parts[name]) for place, name in enumerate(parts)]
        return [Phase(WARM_UP, -warmup, warmup, rate), *measured] if warmup else measured


SHAPES = {
    "steady": Shape(30, 60, lambda _: {"steady": 1}),
    "burst": Shape(200, 90, lambda factor: {"before the burst": 1, "burst": factor, "after the burst": 1}),
    # Each quarter is judged alone, so that a good start cannot hide a slow decay.
    "soak": Shape(30, 1200, lambda _: {f"quarter {number}": 1 for number in (1, 2, 3, 4)}),
    SEARCH: Shape(30, 15, lambda _: {"steady": 1}),
}
