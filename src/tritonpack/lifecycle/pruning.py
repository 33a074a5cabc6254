"""Removing versions. One stops being a version with its first rename, and its number is never given again."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tritonpack.errors import RepositoryError
from tritonpack.lifecycle.listing import size_on_disk
from tritonpack.lifecycle.promotion import changing, tell
from tritonpack.repository.history import History
from tritonpack.repository.holds import unused
from tritonpack.repository.layout import choose, history, owner, versions_of
from tritonpack.repository.publish import is_ours, store_history
from tritonpack.repository.records import record_file
from tritonpack.serve.channel import Request, running
from tritonpack_ensemble.manifest import Version


@dataclass(frozen=True)
class Pruned:
    removed: Sequence[Version]
    size: int
    in_use: Sequence[Version]


def prune(repository: Path, name: str, stated: Sequence[str] = (), keep: int = 0) -> Pruned:
    """The versions stated, or else all the old ones but the newest `keep`."""
    with changing(repository, name) as staging, running(repository) as servers:
        past = history(repository, name)
        doomed = _doomed(repository, name, past, stated, keep)
        if any(version.number == past.highest for version in doomed):
            store_history(repository, name, past, staging)
        for server in servers if doomed else ():
            server.ask(Request(name=name, release=tuple(version.number for version in doomed)))
        removed, size = [], 0
        for version in doomed:
            with unused(version) as free:
                if free:
                    size += size_on_disk(version)
                    (repository / version.model).rename(staging / version.model)
                    removed.append(version)
        # This also takes what a killed prune or build has left.
        whole = versions_of(repository, name).values()
        for folder in sorted(repository.iterdir()):
            if (of := owner(folder)) and of.name == name and of not in whole and is_ours(folder):
                record_file(of).unlink(missing_ok=True)
                folder.rename(staging / folder.name)
        tell(servers, name, lambda _: None)
    return Pruned(removed, size, [version for version in doomed if version not in removed])


def _doomed(repository: Path, name: str, past: History, stated: Sequence[str], keep: int) -> list[Version]:
    if not past.live:
        raise RepositoryError(f"{name} has no live version. Run `tritonpack promote {name}` first.")
    if not stated:
        known = versions_of(repository, name)
        old = [
            version for number, version in known.items() if number < past.live and past.standing(number) != "previous"
        ]
        return old[: max(0, len(old) - keep)]
    doomed = list(dict.fromkeys(choose(repository, name, each) for each in stated))
    for version in doomed:
        if (standing := past.standing(version.number)) in ("live", "previous"):
            raise RepositoryError(
                f"{version.model} is the {standing} version, so nothing was removed. "
                "The live version and the one that `rollback` would go to are always kept."
            )
    return doomed
