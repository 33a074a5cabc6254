"""The chart's values: what the user states, and what follows from the repository."""

import json
import re
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

from tritonpack.deploy.bundles import memory_mi
from tritonpack.deploy.contents import contents, digest
from tritonpack.deploy.helm import CHART, Helm, Rendering
from tritonpack.deploy.live import Choice, choose, notes_on
from tritonpack.deploy.order import DeployError, Object, Order, Say
from tritonpack.deploy.samples import file_name, sample_files
from tritonpack.repository.layout import served, versions
from tritonpack_client.tasks import TASKS
from tritonpack_ensemble.manifest import Version
from tritonpack_loadtest.sla import USUAL_FILE, read_sla

_IMAGE = re.compile(r"(?P<repository>[\w.:/-]+?)(:(?P<tag>\w[\w.-]*))?(@(?P<digest>sha256:[0-9a-f]{64}))?", re.ASCII)
_FROM_SLA_FILE = {"p99_ms": ("sla", "p99Ms"), "error_rate": ("sla", "errorRate"), "rate": ("test", "rate")}
_OWN = ("revision", "count", "memoryMi")
"""The values under `models` that follow from the models, unless the user states them."""
_UNSIZED = 1


@dataclass(frozen=True)
class Plan:
    rendering: Rendering
    versions: Mapping[str, Version]
    """By every name that a client can call."""
    live: Mapping[str, Choice]

    @property
    def values(self) -> Object:
        return computed(self.rendering.stated)


def merged(base: Object, changes: Object) -> Object:
    result = deepcopy(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both else deepcopy(value)
    return result


def pick(values: Object, *keys: str) -> Object:
    return {key: values[key] for key in keys if key in values}


@cache
def _defaults() -> Object:
    return yaml.safe_load((CHART / "values.yaml").read_bytes())


def computed(stated: Object) -> Object:
    """As the templates see them. To Helm, a null removes a default, which under `models` is to empty it."""

    def without_nulls(values: Object) -> Object:
        kept = {key: value for key, value in values.items() if value is not None}
        return {key: without_nulls(value) if isinstance(value, dict) else value for key, value in kept.items()}

    values = without_nulls(merged(_defaults(), stated))
    return values | {"models": {key: type(value)() for key, value in _defaults()["models"].items()} | values["models"]}


def state(order: Order, helm: Helm, live: Object) -> Object:
    """The user's values. Without a values file, the live release's are kept, so that a deploy drops no key or route."""
    # The chart refuses keys without bundles, and bundles without memory, so both are stated for this first rendering.
    bundles = {"bundles": [bundle.name for bundle in order.bundles]} if order.bundles else {}
    kept = merged({"models": {"memoryMi": _UNSIZED}}, {} if order.values else _as_stated(live))
    stated = helm.render(merged(kept, {"models": bundles}), order.values, order.settings).stated
    stated = merged(stated, {"models": bundles, "image": _image(order.image)})
    stated = merged(stated, {"test": {"image": _image(order.test_image)}})
    if stated["models"].get("memoryMi") == _UNSIZED:
        del stated["models"]["memoryMi"]
    for flag, image in (("--image", stated["image"]), ("--test-image", stated["test"]["image"])):
        if "repository" not in image:
            raise DeployError(f"No image is named. Give {flag} REPOSITORY:TAG, or run `make deploy`.")
    values = computed(stated)
    if values["canary"]["enabled"]:
        raise DeployError("canary.enabled would make the gate judge only a canary. Leave it out, and give --canary N.")
    if not bundles and (names := values["models"]["bundles"]):
        raise DeployError(
            f"The pods would serve {', '.join(names)}. Give each file with --bundle, so that it can be checked, "
            "or for a repository, set models.bundles and the keys' values to null."
        )
    return stated


def plan(order: Order, repository: Path, stated: Object, helm: Helm, live: Object, say: Say) -> Plan:
    """`repository` is the order's, or that of its bundles."""
    values = computed(stated)
    choices, names = choose(order, repository, values, live), values["models"]["names"]
    loaded = names or [version.model for version in versions(repository) if order.bundles]
    answering = served(repository, loaded, [choice.version.model for choice in choices.values()])
    called = {name: each for name, each in answering.items() if name in (names or choices)}
    if not called:
        raise DeployError(f"No model in {repository} has a live version. Set models.names to the ones to serve.")
    own, held = pick(stated["models"], *_OWN), contents(repository, order.bundles)
    notes = {"contents": held, "models": own, "loads": values["test"]["loads"], **notes_on(choices)}
    files = values["test"]["files"] | sample_files(order.samples, called, len(json.dumps(notes)), say)
    read = sorted(held if order.bundles else {version.model for version in answering.values()})
    models = {
        "revision": f"{digest(held[name].encode() for name in read)} {values['models']['revision']}".strip(),
        "count": own.get("count") or len({version.name for version in answering.values()}),
        "memoryMi": own.get("memoryMi") or (memory_mi(order.bundles, values) if order.bundles else 0),
        "live": {name: choice.version.number for name, choice in choices.items()},
        "force": any(choice.needs_force for choice in choices.values()),
    }
    test = {"files": files, "loads": _loads(order, stated, called, files)}
    rendering = helm.render(merged(stated, {"models": models, "test": test}) | {"deploy": notes})
    return Plan(rendering, answering, choices)


def _as_stated(live: Object) -> Object:
    """Without what `plan` added, where its notes have what the user had put. `choose` keeps the live versions."""
    notes = live.get("deploy")
    added = ("live", "force", *(_OWN if notes else ()))
    kept = live | {"models": {key: value for key, value in live.get("models", {}).items() if key not in added}}
    return merged(kept, {"models": notes["models"], "test": {"loads": notes["loads"]}}) if notes else kept


def _image(reference: str | None) -> Object:
    if reference is None:
        return {}
    parts = _IMAGE.fullmatch(reference)
    if not parts or not (parts["tag"] or parts["digest"]):
        raise DeployError(f"{reference!r} does not name one image. Give REPOSITORY:TAG or REPOSITORY@sha256:DIGEST.")
    return parts.groupdict("")


def _loads(order: Order, stated: Object, models: Mapping[str, Version], files: Object) -> list[Object]:
    """The user's own load tests, and one for each model that they leave out. Values win over the SLA file."""
    loads = list(stated["test"].get("loads") or ())
    loads += [{"model": name} for name in models if all(load["model"] != name for load in loads)]
    sla = order.sla or (USUAL_FILE if USUAL_FILE.exists() else None)
    filled = []
    for load in loads:
        found: Object = {"samples": name} if (name := file_name(load["model"])) in files else {}
        usual = _usual(models[load["model"]]) if load["model"] in models else {}
        for setting, value in (usual | (read_sla(sla, load["model"]) if sla else {})).items():
            section, key = _FROM_SLA_FILE[setting]
            found |= {} if key in stated.get(section, {}) else {key: value}
        filled.append(found | load)
    return filled


def _usual(version: Version) -> dict[str, float]:
    """A slow task's own SLA and rate, in place of the chart's defaults."""
    pace = TASKS[version.manifest().behaviour.task].pace
    return {"p99_ms": pace.p99_ms, "rate": pace.share * _defaults()["test"]["rate"]} if pace else {}


def loads_of(values: Object) -> list[Object]:
    """The load tests, with the defaults that the chart gives them."""
    defaults = values["sla"] | pick(values["test"], "rate", "durationSeconds")
    return [defaults | load for load in values["test"]["loads"]]
