"""What load tests have measured of each version, on each kind of host.

The files lie apart from the versions, which never change, so that a measurement makes no new image or rollout.
"""

import hashlib
from datetime import UTC, date, datetime
from pathlib import Path

from pydantic import Field

from tritonpack.repository.staging import put, writing
from tritonpack_ensemble.manifest import Record, Version

_FOLDER = ".records"


class Figure(Record):
    """A rate in requests a second, and a P99 that held at it."""

    rate: float
    p99_ms: float
    at_least: bool = False
    """The search ended before the server reached its limit."""
    day: date = Field(default_factory=lambda: datetime.now(UTC).date())


class Measured(Record):
    latency: Figure | None = None
    """The P99 that was seen at a steady rate."""
    capacity: Figure | None = None
    """The highest rate that held an SLA."""


class _Stored(Record):
    identity: str
    hosts: dict[str, Measured]


def identity(version: Version) -> str:
    """The same in every copy of a repository, and another for another repository's version of the same number."""
    manifest = version.manifest()
    content = manifest.model_dump_json(include={"behaviour", "hashes"})
    return f"{version.model} {hashlib.sha256(content.encode()).hexdigest()[:16]}"


def record_file(version: Version) -> Path:
    return version.repository / _FOLDER / f"{version.model}.json"


def read_record(version: Version) -> dict[str, Measured]:
    """By kind of host."""
    try:
        stored = _Stored.model_validate_json(record_file(version).read_bytes())
    except (OSError, ValueError):
        return {}
    return stored.hosts if stored.identity == identity(version) else {}


def add_to_record(version: Version, host: str, measured: Measured) -> None:
    """Each figure replaces the last one of its kind from that kind of host."""
    with writing(version.repository) as staging:
        hosts = read_record(version)
        earlier = hosts.get(host, Measured())
        hosts[host] = Measured(
            latency=measured.latency or earlier.latency, capacity=measured.capacity or earlier.capacity
        )
        staged = staging / "record.json"
        staged.write_text(_Stored(identity=identity(version), hosts=hosts).model_dump_json(indent=1), encoding="utf-8")
        record_file(version).parent.mkdir(exist_ok=True)
        put(staged, record_file(version))
