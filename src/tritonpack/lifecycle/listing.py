"""What there is to know of each of a model's versions."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tritonpack.repository.history import Standing
from tritonpack.repository.layout import history, owner, versions_of
from tritonpack.repository.records import Measured, read_record
from tritonpack_ensemble.errors import LoadError
from tritonpack_ensemble.manifest import Manifest, Version


@dataclass(frozen=True)
class Listed:
    version: Version
    standing: Standing
    size: int
    manifest: Manifest | None
    """None if it is damaged."""
    record: Mapping[str, Measured]


def listing(repository: Path, name: str) -> list[Listed]:
    past, found = history(repository, name), []
    for number, version in versions_of(repository, name).items():
        try:
            manifest, record = version.manifest(), read_record(version)
        except LoadError:
            manifest, record = None, {}
        found.append(Listed(version, past.standing(number), size_on_disk(version), manifest, record))
    return found


def size_on_disk(version: Version) -> int:
    folders = (folder for folder in version.repository.iterdir() if owner(folder) == version)
    return sum(file.stat().st_size for folder in folders for file in folder.rglob("*") if file.is_file())
