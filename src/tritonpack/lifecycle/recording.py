"""Adding a load test's figures to a version's record, where they are known to be of that version on one server."""

from contextlib import suppress
from pathlib import Path

from tritonpack.errors import NewerFormat
from tritonpack.repository.layout import versions
from tritonpack.repository.records import Figure, Measured, add_to_record, identity
from tritonpack_client import Client, ClientError
from tritonpack_client.tasks import Status
from tritonpack_ensemble.errors import LoadError
from tritonpack_ensemble.manifest import Version
from tritonpack_loadtest import LoadTest, Report
from tritonpack_loadtest.checks import sound

_ASK_SECONDS = 3
_THIS_HOST = ("127.0.0.1:", "localhost:")
_FEWEST, _MOST = 0.95, 1.15
"""The server's own count may be this far from the test's. It also answers its own probes."""


class Recorder:
    """Made before the test, so that it sees the server on both sides of it."""

    def __init__(self, repository: Path, test: LoadTest) -> None:
        self._repository, self._test = repository, test
        self._before = self._status()

    def _status(self) -> Status | None:
        test = self._test
        with suppress(ClientError), Client(test.model, test.url, tls=test.endpoint.tls, timeout=_ASK_SECONDS) as client:
            return client.status()
        return None

    def conclude(self, report: Report) -> str | None:
        """Says what was recorded, or why nothing was. None where no record could be meant."""
        if not self._before or "identity" not in self._before.parameters:
            return None
        if not self._repository.exists() and not self._test.endpoint.address.startswith(_THIS_HOST):
            return None  # As in a cluster's test pod, where nobody could act on the advice.
        stated = self._before.parameters
        if not (measured := _figures(report)):
            return "Not recorded: that takes a search, or a steady run with enough answers and few errors."
        if doubt := _doubt(self._before, self._status(), report):
            return f"Not recorded: {doubt}."
        model = stated["identity"].partition(" ")[0]
        try:
            for version in versions(self._repository):
                if version.model == model and identity(version) == stated["identity"]:
                    return record(version, stated["host"], measured)
        except (NewerFormat, LoadError) as error:
            return f"Not recorded: {error}"
        return f"Not recorded: {self._repository} does not hold the server's {model}. Give --repository."


def record(version: Version, host: str, measured: Measured) -> str:
    """A measurement is still worth having where the repository is read-only, so that is no failure."""
    try:
        add_to_record(version, host, measured)
    except OSError as error:
        return f"Not recorded: {version.repository} cannot be written ({error.strerror})."
    return f"Recorded for {version.model} on {host}."


def _figures(report: Report) -> Measured | None:
    if not sound(report) or report.p99_ms is None:
        return None
    if report.search:
        capacity = Figure(
            rate=report.search.capacity, p99_ms=report.sla_p99_ms, at_least=report.search.limited_by != "server"
        )
        return Measured(capacity=capacity) if capacity.rate else None
    # Refused requests would flatter the P99, and a burst has no one rate.
    if report.errors > report.sla_error_rate * report.requests or report.shape == "burst":
        return None
    return Measured(latency=Figure(rate=report.offered_rate, p99_ms=report.p99_ms))


def _doubt(before: Status, after: Status | None, report: Report) -> str | None:
    if not after or after.parameters != before.parameters:
        return "the version or the server changed during the test, or several servers answer at that URL"
    (sent, answered), counted = report.traffic, after.answered - before.answered
    if not _FEWEST * answered <= counted <= _MOST * sent:
        return (
            f"the server counted {counted:,} answers and the test {answered:,}, "
            "so it had other callers, or other servers shared the load"
        )
    return None
