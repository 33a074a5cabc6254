"""Which models and versions a repository holds."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from tritonpack.errors import NewerFormat, RepositoryError
from tritonpack.repository.history import History
from tritonpack_ensemble.manifest import MANIFEST, STEPS, Backend, Manifest, Route, Step, Version

CONFIG, SHIM = "config.pbtxt", "model.py"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
_VERSION = re.compile(r"(.+)_v([1-9][0-9]*)")
_PART = re.compile(rf"(.*)_v([0-9]+)(_({'|'.join(STEPS)}|({'|'.join(get_args(Backend))})_[0-9]+))?")


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise RepositoryError(
            f"{name!r} cannot be a model's name. Use up to 63 ASCII letters, digits, '_', '-' and '.', "
            "beginning with a letter or digit, such as sentiment."
        )
    if _PART.fullmatch(name) or name == "stats":
        raise RepositoryError(
            f"{name!r} is reserved: a model's versions are called NAME_v1, NAME_v2 and so on, and Triton keeps "
            "'stats' for itself. Use another name, such as sentiment or sentiment-v2."
        )


def _whole(repository: Path, name: str | None = None) -> list[Version]:
    """A version's own ensemble is the last of its folders to be put in place, and the first to be taken away."""
    named = (_VERSION.fullmatch(config.parent.name) for config in repository.glob(f"*/{CONFIG}"))
    found = (Version(repository, match[1], int(match[2])) for match in named if match and name in (None, match[1]))
    return sorted((each for each in found if each.file(MANIFEST).exists()), key=lambda each: (each.name, each.number))


def versions(repository: Path) -> list[Version]:
    """The whole versions, oldest first, if this tritonpack can read them all."""
    whole = _whole(repository)
    if refusal := next(filter(None, (each.too_new() for each in whole)), None):
        raise NewerFormat(refusal)
    return whole


def versions_of(repository: Path, name: str) -> dict[int, Version]:
    """One model's versions by number, of which there is one at least."""
    known = models(repository).values()
    if found := {version.number: version for version in known if version.name == name}:
        return found
    names = ", ".join(dict.fromkeys(version.name for version in known))
    raise RepositoryError(f"{repository} has no model {name!r}. Use one of: {names}.")


def choose(repository: Path, name: str, stated: str) -> Version:
    """The version that was given as 3, v3 or NAME_v3."""
    known, match = versions_of(repository, name), re.fullmatch(rf"(?:(?:{re.escape(name)}_)?v)?([0-9]{{1,9}})", stated)
    if not match or int(match[1]) not in known:
        raise RepositoryError(f"{name} has no version {stated!r}. Use one of: {', '.join(map(str, known))}.")
    return known[int(match[1])]


def owner(folder: Path) -> Version | None:
    """The version, whole or not, that a folder of a repository is named for."""
    match = _PART.fullmatch(folder.name)
    return Version(folder.parent, match[1], int(match[2])) if match else None


def shim(version: Version, step: Step) -> Path:
    path = version.folder(step) / SHIM
    if not path.is_file():
        raise RepositoryError(f"{path} is missing. Copy the repository again.")
    return path


def history(repository: Path, name: str) -> History:
    config = repository / name / CONFIG
    text = config.read_text(encoding="utf-8", errors="replace") if config.is_file() else ""
    return History.read(text, [version.number for version in _whole(repository, name)])


def live_number(repository: Path, name: str) -> int | None:
    return history(repository, name).live


def models(repository: Path) -> dict[str, Version]:
    """Every name that a client can call, with the version that answers."""
    found, whole = {}, versions(repository)
    live = {name: live_number(repository, name) for name in {version.name for version in whole}}
    for version in whole:
        if live[version.name] == version.number:
            found[version.name] = version
        found[version.model] = version
    if not found:
        raise RepositoryError(
            f"{repository} holds no built model. Run `tritonpack build MODEL --name NAME`, or give --repository."
        )
    return found


def routes_of(version: Version, manifest: Manifest, backend: Backend) -> tuple[Route, ...]:
    if backend not in manifest.targets:
        raise RepositoryError(
            f"{version.model} was not built for {backend}. Build it again with --target {backend}, "
            "or name only other versions with --model."
        )
    return manifest.targets[backend]


def find(repository: Path, name: str) -> Version:
    known = models(repository)
    if name not in known:
        raise RepositoryError(f"{repository} has no model {name!r}. Use one of: {', '.join(known)}.")
    return known[name]


def served(repository: Path, names: Sequence[str], live: Sequence[str] = ()) -> dict[str, Version]:
    """Those of `models` that a server loads: the versions named, or else each live one, the one before and the newest.

    The versions in `live` answer to their models' names, whichever the repository has live.
    """
    known, stated = models(repository), stated_live(repository, live)
    if names:
        chosen = {stated.get(name) or find(repository, name) for name in names}
    else:
        chosen = set()
        for name, newest in {version.name: version for version in known.values()}.items():
            past = history(repository, name)
            past = past.promoted(stated[name].number) if name in stated else past
            chosen |= {newest, *(Version(repository, name, each) for each in (past.live, past.previous) if each)}
    return {name: version for name, version in (known | stated).items() if version in chosen}


def stated_live(repository: Path, live: Sequence[str]) -> dict[str, Version]:
    """What `--live` says, by the name of each model."""
    stated: dict[str, Version] = {}
    for model in live:
        version = find(repository, model)
        if version.model != model or stated.setdefault(version.name, version) != version:
            raise RepositoryError(f"--live takes one version of each model. Write it as --live {version.model}.")
    return stated
