"""Putting a finished version into a repository, so that every state on the way loads, and a failure changes nothing."""

import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

from tritonpack.errors import RepositoryError
from tritonpack.repository.configs import Configs
from tritonpack.repository.history import History
from tritonpack.repository.layout import CONFIG, check_name, history, versions
from tritonpack.repository.pbtxt import HEADER, KEEP, ensemble_as, write_config
from tritonpack.repository.staging import flush, put, writing
from tritonpack_ensemble.manifest import STEPS, Manifest, Version
from tritonpack_ensemble.tuning import Tuning


def check_destination(repository: Path, name: str) -> None:
    """What can be known before a build that would stop it at the end."""
    check_name(name)
    versions(repository)  # It refuses a newer format.
    nearest = next(folder for folder in (repository, *repository.absolute().parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise RepositoryError(f"{nearest} is not a folder that can be written to. Give another --repository.")
    check_ours(repository / name)


def is_ours(model: Path) -> bool:
    config = model / CONFIG
    return config.is_file() and config.read_bytes().startswith(HEADER.encode())


def check_ours(model: Path) -> None:
    if model.exists() and not is_ours(model):
        raise RepositoryError(f"{model} exists, and tritonpack did not write it. Use another --name, or move it away.")


def publish(draft: Version, manifest: Manifest, repository: Path) -> Version:
    """Moves the draft's files in as the model's next version. It becomes live only if no other is."""
    with ExitStack() as undo:
        if not repository.exists():
            repository.mkdir(parents=True, exist_ok=True)
            undo.callback(_remove_if_empty, repository)
        repository = repository.resolve()
        with writing(repository) as staging:
            past = history(repository, draft.name)
            version = Version(repository, draft.name, past.highest + 1)
            for step in STEPS:
                shutil.move(draft.folder(step).parent, staging / version.step(step))
            Configs(version, manifest).write_version(staging, Tuning())
            for path in staging.rglob("*"):
                flush(path)
            with ExitStack() as moves:
                for model in (*version.routes(manifest), *map(version.step, STEPS), version.model):
                    # What is there is no whole version: a killed build's folders, or configs without their weights.
                    if (repository / model).exists():
                        check_ours(repository / model)
                        _move(repository / model, staging / f"{model}.old", moves)
                    _move(staging / model, repository / model, moves)
                flush(repository)
                if not past.live:
                    store_history(repository, version.name, past.promoted(version.number), staging)
                moves.pop_all()
        undo.pop_all()
    return version


def store_history(repository: Path, name: str, past: History, staging: Path) -> None:
    """Makes the model's ensemble a copy of that of `past.live`. Replacing its config is the one step that counts."""
    assert past.live
    config = ensemble_as(name, Version(repository, name, past.live), past.live)
    folder, model = write_config(staging, config, past.live), repository / name
    (folder / KEEP).touch()
    with (staging / name / CONFIG).open("a", encoding="utf-8") as file:
        file.write(past.comment())
    for path in (folder / KEEP, folder, staging / name / CONFIG, staging / name):
        flush(path)
    with ExitStack() as moves:
        if not model.exists():
            _move(staging / name, model, moves)
        else:
            if not (model / folder.name).exists():
                _move(folder, model / folder.name, moves)
            (staging / name / CONFIG).replace(model / CONFIG)
        moves.pop_all()
    flush(model)
    flush(repository)
    for other in model.iterdir():
        if other.name.isdigit() and other.name != folder.name:
            shutil.rmtree(other)


def store_tuning(version: Version, tuning: Tuning) -> None:
    config = Path(version.step("encode"), CONFIG)
    with writing(version.repository) as staging:
        Configs(version, version.manifest()).write_version(staging, tuning)
        put(staging / config, version.repository / config)


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    undo.callback(lambda: source.exists() or target.rename(source))
    source.rename(target)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
