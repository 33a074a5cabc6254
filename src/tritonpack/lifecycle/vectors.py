"""Whether a version can take another's place without spoiling the vectors that its users have stored."""

import base64
import logging

import numpy as np
from pydantic import Field

from tritonpack_client import Model
from tritonpack_ensemble.manifest import Manifest, Record, Version
from tritonpack_ensemble.sequences import Floats

_TEXTS = (
    "Where is my parcel?",
    "The card was declined twice at the till, although the account has money in it.",
    "A slow, tender film about two sisters who inherit a failing orchard.",
    "Photosynthesis turns light, water and carbon dioxide into sugar and oxygen.",
    "The central bank raised its rate by 0.25 points on Thursday.",
    "how to reset a forgotten password",
    "The tenant must give notice in writing at least thirty days before leaving.",
    "She scored in the last minute, and the visitors won the cup for the first time since 1987.",
)
"""Model-written. They never change, since a release on Kubernetes keeps its fingerprint."""
_WITH_VECTORS = ("embed", "features")
_LENGTH_CHANGE = 0.1
"""An index by dot product or by distance also needs vectors of the same length."""


class Fingerprint(Record):
    model: str
    task: str
    origin: str = ""
    """Equal only for one checkpoint that was built with the same settings."""
    rounded: bool = False
    vectors: dict[str, str] = Field(default_factory=dict)
    """For each prompt's name, float16 in base64."""


def mismatch(live: Version, new: Version) -> str | None:
    """Why `new` cannot replace `live`, if it cannot. The models are loaded only where their manifests leave a doubt."""
    old, young = _outline(live), _outline(new)
    if old.task != young.task or (old.origin and old.origin == young.origin):
        return difference(old, young)
    return difference(fingerprint(live), fingerprint(new))


def difference(old: Fingerprint, new: Fingerprint) -> str | None:
    if old.task != new.task:
        return f"{new.model} was built for {new.task}, and the callers of {old.model} use {old.task}."
    if old.origin and old.origin == new.origin:
        return None
    for prompt in old.vectors:
        if cause := _cause(old, new, prompt):
            where = f" with the prompt {prompt!r}" if prompt else ""
            return (
                f"The vectors of {new.model} do not match those of {old.model}{where} ({cause}), "
                "so an index of the old ones would have to be built again."
            )
    return None


def _cause(old: Fingerprint, new: Fingerprint, prompt: str) -> str | None:
    from tritonpack.precision.criteria import cosine_checks

    if prompt not in new.vectors:
        return "it has no such prompt"
    before, after = (np.frombuffer(base64.b64decode(each.vectors[prompt]), np.float16) for each in (old, new))
    if before.size != after.size:
        return f"{after.size // len(_TEXTS)} dimensions against {before.size // len(_TEXTS)}"
    # The gate lets each of two lower precisions turn by some angle. Twice the angle is four times `1 - cosine`.
    slack = 4 if old.rounded and new.rounded else 1
    rows = [each.astype(np.float32).reshape(len(_TEXTS), -1) for each in (before, after)]
    for check in cosine_checks([(rows[0], rows[1])]):
        check = check.model_copy(update={"least": 1 - slack * (1 - (check.least or 0))})
        if not check.passed:
            return str(check).replace(" (", ", and it must be ").rstrip(")")
    lengths = float(np.linalg.norm(rows[1]) / np.linalg.norm(rows[0]))
    return None if abs(lengths - 1) <= _LENGTH_CHANGE else f"they are {lengths:.3g} times as long"


def _outline(version: Version) -> Fingerprint:
    manifest = version.manifest()
    origin = manifest.origin and f"{manifest.origin} {manifest.behaviour.model_dump_json(exclude_defaults=True)}"
    return Fingerprint(model=version.model, task=manifest.behaviour.task, origin=origin)


def fingerprint(version: Version) -> Fingerprint:
    """In fp32, if the version has it."""
    outline = _outline(version)
    if outline.task not in _WITH_VECTORS:
        return outline
    from tritonpack.local import LocalModel
    from tritonpack_ensemble.pipeline import start_scheduler

    manifest = version.manifest()
    exact = tuple(variant for variant in manifest.variants if variant.precision == "fp32" and variant.graphs)
    manifest = manifest.model_copy(update={"variants": exact or manifest.variants})
    scheduler = start_scheduler(version, manifest, logging.getLogger("tritonpack").warning, cpus=1)
    with LocalModel(version, manifest, scheduler) as model:
        vectors = {prompt: _vectors(model, manifest, prompt) for prompt in ("", *manifest.behaviour.prompts)}
    packed = {prompt: base64.b64encode(rows.astype(np.float16).tobytes()).decode() for prompt, rows in vectors.items()}
    return outline.model_copy(update={"rounded": not exact, "vectors": packed})


def _vectors(model: Model, manifest: Manifest, prompt: str) -> Floats:
    if manifest.behaviour.task == "features":
        return np.stack([answer.hidden_states[answer.length // 2] for answer in model.features(_TEXTS)])
    return np.stack([answer.embedding for answer in model.embed(_TEXTS, prompt_name=prompt or None)])
