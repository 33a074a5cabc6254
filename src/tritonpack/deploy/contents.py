"""What lies where the pods read their models, so that a change rolls them, and one that defeats a rollback is seen."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tritonpack.bundle.envelope import read_header
from tritonpack.deploy.order import Object
from tritonpack.repository.layout import CONFIG, owner, versions
from tritonpack_ensemble.manifest import MANIFEST, Version

_NEW_PLACE = {"image": "an image with a new tag", "volume": "a new models.subPath", "url": "a new models.url"}


def digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def contents(repository: Path, bundles: Sequence[Path]) -> dict[str, str]:
    """A digest for each bundle by its file's name, or else for each version."""
    if bundles:
        return {bundle.name: read_header(bundle).sha256[:16] for bundle in bundles}
    return {version.model: _of_version(version) for version in versions(repository)}


def _of_version(version: Version) -> str:
    """A manifest holds the hashes of its version's other files, but not of the configs, which `tune` changes."""
    configs = sorted(each for each in version.repository.glob(f"*/{CONFIG}") if owner(each.parent) == version)
    return digest(file.read_bytes() for file in (version.file(MANIFEST), *configs))


def overwritten(values: Object, live: Object) -> Iterator[str]:
    """A volume or a bucket may gain versions, which leaves the live ones as they are. An image cannot."""
    now, then = values["deploy"]["contents"], live["deploy"].get("contents")
    if then is None or _place(values) != _place(live):
        return
    source = values["models"]["source"]
    # A bundle that is not given may well still be there.
    there = then | now if live["models"]["bundles"] else now
    needed = _needed(live) | (_needed(values) if source == "image" else set())
    if changed := sorted(name for name in needed if there.get(name) != then.get(name)):
        yield (
            f"The models have changed ({', '.join(changed)}), but pods would read them from the same place as now, so "
            f"a rollback could not bring the old ones back. Put them in {_NEW_PLACE[source]}, "
            "or give --skip-check location."
        )


def _place(values: Object) -> list[object]:
    models = values["models"]
    image = [values["image"][key] for key in ("repository", "tag", "digest")] if models["source"] == "image" else None
    return [image, *(models[key] for key in ("source", "volume", "subPath", "url"))]


def _needed(values: Object) -> set[str]:
    models = values["models"]
    return set(
        models["bundles"] or [*models["names"], *(f"{name}_v{number}" for name, number in models["live"].items())]
    )
