"""Whether a request can be answered in time. One that cannot is refused at once, so that the others still are."""

from dataclasses import dataclass

from tritonpack_ensemble.backlog import Job
from tritonpack_ensemble.manifest import Limits
from tritonpack_ensemble.tuning import Tuning

CROWD = 64
"""Until an SLA has been stated, this many requests at once are never refused for their wait."""
_LEEWAY = 1.15
"""An SLA allows a few slow answers, and hardly any refusal."""


@dataclass(frozen=True)
class Outlook:
    """What a request would meet."""

    now: float
    wait: float
    """The expected seconds of others' work before it is answered."""
    own: float
    """The expected seconds of its own work."""
    requests: int
    """Those of its kind, live or bulk, that were admitted and are not yet answered."""
    tokens: int
    """Those of its kind that wait."""


@dataclass(frozen=True)
class Admission:
    limits: Limits
    tuning: Tuning

    def admits(self, job: Job, outlook: Outlook) -> bool:
        # An estimate is mended only by running something, so a request that has the model to itself is always tried.
        if not outlook.requests and not job.bulk:
            return True
        full = outlook.requests >= self.limits.queue_requests or outlook.tokens + job.tokens > self.limits.queue_tokens
        if outlook.requests and (full or outlook.now + outlook.wait + outlook.own > self.deadline(job, outlook)):
            return False
        if job.bulk or (self.tuning.p99_ms is None and outlook.requests < CROWD):
            return True
        # A request too large for the SLA may wait as long as it runs.
        return outlook.wait <= max(_LEEWAY * self.tuning.sla_seconds - outlook.own, outlook.own)

    def deadline(self, job: Job, outlook: Outlook) -> float:
        """The request's own, or else the model's default, with room for a request that is itself long."""
        return job.deadline or job.arrival + self.limits.wait_seconds + 10 * outlook.own
