"""What became of one request."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias


class Outcome(StrEnum):
    OK = "ok"
    REFUSED = "refused"
    """The server had no room: 503, 429 or UNAVAILABLE."""
    ERROR = "error"
    TIMEOUT = "timeout"
    UNREACHABLE = "unreachable"
    UNSENT = "unsent"
    """The generator was too far behind, or had too many requests open."""
    UNANSWERED = "unanswered"
    """It was in the schedule, and the test ended with no word of it."""


@dataclass(frozen=True, slots=True)
class Record:
    sample: int
    """An index into the result's `samples`."""
    scheduled: float
    """When it was due, in seconds since measuring began. Negative in the warm-up."""
    outcome: Outcome
    status: str = ""
    """A status code or an exception's name. Never the server's message, which may quote the request."""
    latency_ms: float = 0.0
    """From when it was due, not from when it was sent. Zero if it is unanswered."""
    lag_ms: float = 0.0
    """How late the generator sent it."""

    @property
    def finished(self) -> float:
        return self.scheduled + self.latency_ms / 1000


Row: TypeAlias = tuple[int, str, str, float, float]
"""A record as the generator reports it: the request's number, outcome, status, latency and lag."""
