"""Changing a model's live version, in the repository and on the servers that run on it: in all of them, or in none."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tritonpack.errors import GateFailed, RepositoryError, ServerFailed
from tritonpack.lifecycle.vectors import mismatch
from tritonpack.repository.history import History
from tritonpack.repository.holds import answers_somewhere
from tritonpack.repository.layout import choose, history, shim, versions_of
from tritonpack.repository.pbtxt import read_config
from tritonpack.repository.publish import check_ours, store_history
from tritonpack.repository.staging import writing
from tritonpack.scratch import locked
from tritonpack.serve.channel import Reply, Request, Running, running
from tritonpack_ensemble.errors import LoadError
from tritonpack_ensemble.manifest import STEPS, Version

Say = Callable[[str], None]


@dataclass(frozen=True)
class Switched:
    live: Version
    before: Version | None
    servers: int
    """How many answer with `live` now."""
    behind: Sequence[Version]
    """Other versions with which some server still answers to the model's name."""


def promote(repository: Path, name: str, stated: str | None = None, force: bool = False, say: Say = print) -> Switched:
    """By default, the newest version."""
    with changing(repository, name) as staging:
        known, past = versions_of(repository, name), history(repository, name)
        version = choose(repository, name, stated or str(max(known)))
        if past.live and past.live != version.number and not force:
            _check_match(known[past.live], version)
        return _switch(version, past, past.promoted(version.number), staging, say)


def rollback(repository: Path, name: str, say: Say = print) -> Switched:
    with changing(repository, name) as staging:
        past = history(repository, name)
        if not past.previous:
            raise RepositoryError(
                f"{name} has no earlier live version to go back to. "
                f"`tritonpack versions {name}` lists those that `tritonpack promote {name} N` can make live."
            )
        return _switch(Version(repository, name, past.previous), past, past.rolled_back(), staging, say)


def announce(version: Version, say: Say) -> list[Reply]:
    """Has the running servers load a new build."""
    # Two commands that each held one of two servers would wait for each other.
    with locked(version.repository.resolve()):
        return _follow(version.repository, version.name, say)


def _follow(repository: Path, name: str, say: Say) -> list[Reply]:
    """Returns once each server on the repository serves the model as a new start would, or has failed to."""
    with running(repository) as servers:
        return tell(servers, name, say)


def tell(servers: Sequence[Running], name: str, say: Say) -> list[Reply]:
    replies = []
    for server in servers:
        with suppress(ServerFailed):  # One that has stopped reads the repository when it starts again.
            replies.append(server.ask(Request(name=name)))
            for note in replies[-1].notes:
                say(f"On {server}, {note}")
    return replies


@contextmanager
def changing(repository: Path, name: str) -> Iterator[Path]:
    """`writing`, for a model that is known to be there."""
    versions_of(repository, name)
    check_ours(repository / name)
    try:
        with writing(repository) as staging:
            yield staging
    except OSError as error:
        raise RepositoryError(
            f"{repository} cannot be written ({error.strerror}). Make it writable. "
            f"To serve another version from it as it is, give `serve --live {name}_vN`."
        ) from None


def _check_match(live: Version, new: Version) -> None:
    try:
        cause = mismatch(live, new)
    except LoadError as error:
        raise GateFailed(f"{new.model} could not be compared with {live.model}, which stays live. {error}") from None
    if cause:
        raise GateFailed(f"{cause} {live.model} stays live. If the change is meant, give --force.")


def _switch(version: Version, past: History, future: History, staging: Path, say: Say) -> Switched:
    repository, name = version.repository, version.name
    before = Version(repository, name, past.live) if past.live else None
    outcome = f"{version.model} cannot be made live{f', and {before.model} stays so' if before else ''}."
    with running(repository) as servers:
        loaded = False
        for server in servers:
            say(f"Asking {server} to load and probe {version.model}")
            reply = server.ask(Request(name=name, prepare=version.number))
            if reply.failure:
                raise GateFailed(f"{outcome} {reply.failure}")
            loaded |= version.number in reply.loaded
        if cause := _fault(version, loaded):
            raise GateFailed(f"{outcome} {cause}")
        store_history(repository, name, future, staging)
        tell(servers, name, say)
    # Again, for a server that has started meanwhile.
    replies = _follow(repository, name, say)
    if failure := next((reply.failure for reply in replies if reply.failure), None):
        if before:
            store_history(repository, name, past, staging)
            _follow(repository, name, say)
        raise GateFailed(f"{outcome} {failure}")
    others = (each for each in versions_of(repository, name).values() if each != version)
    switched = sum(reply.live == version.number for reply in replies)
    return Switched(version, before, switched, list(filter(answers_somewhere, others)))


def _fault(version: Version, loaded: bool) -> str | None:
    """Its files must be whole, for the next start. If no server has `loaded` it, it answers its probes here."""
    try:
        manifest = version.manifest()
        for name in manifest.hashes:
            version.checked(name, manifest)
        for model in (version.model, *map(version.step, STEPS), *version.routes(manifest)):
            read_config(version.repository / model)
        for step in STEPS:
            shim(version, step)
        if not loaded:
            from tritonpack_ensemble.pipeline import start_scheduler

            start_scheduler(version, manifest, logging.getLogger("tritonpack").warning, cpus=1).close()
    except (LoadError, RepositoryError) as error:
        return str(error)
    return None
