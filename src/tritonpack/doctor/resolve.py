"""The answer for the parts that a user fixed: a set of versions with its commands, or why there is none."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from tritonpack.doctor.commands import Pip
from tritonpack.doctor.facts import FACTS
from tritonpack.doctor.reasons import why_none, why_unknown
from tritonpack.doctor.stacks import Fixed, newest
from tritonpack.doctor.versions import EXAMPLES, tidy
from tritonpack.errors import TritonpackError


@dataclass(frozen=True)
class Resolution:
    status: Literal["compatible", "incompatible", "unknown"]
    fixed: Fixed
    versions: dict[str, str] = field(default_factory=dict)
    image: str | None = None
    image_holds: dict[str, str] = field(default_factory=dict)
    commands: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)


def read_fixed(typed: Mapping[str, str]) -> Fixed:
    fixed = {}
    bindings = sorted({build.binding for build in FACTS.onnxruntime})
    for part, text in typed.items():
        if part == "binding":
            fixed[part] = text.strip().lower()
            if fixed[part] not in bindings:
                raise TritonpackError(f"The table has no binding {text!r}. Give --binding {' or '.join(bindings)}.")
        elif version := tidy(part, text):
            fixed[part] = version
        else:
            raise TritonpackError(f"--{part} {text!r} is not a released version. Give one like {EXAMPLES[part]}.")
    return fixed


def resolve(fixed: Fixed) -> Resolution:
    if reasons := why_unknown(fixed):
        return Resolution("unknown", fixed, reasons=reasons)
    if not (stack := newest(fixed)):
        return Resolution("incompatible", fixed, reasons=why_none(fixed))
    ort, torch, image = stack.onnxruntime, stack.torch, stack.image
    versions = stack.versions() | {part: fixed[part] for part in ("driver", "cudnn") if part in fixed}
    if "driver" not in fixed:
        versions["driver"] += " or newer"
    if "triton" in fixed:
        versions["tensorrt"] = image.tensorrt or "unknown"
    if not torch:
        versions["torch"] = fixed.get("torch", "")
    commands = [Pip().torch(torch.label)] if torch else []
    if ort.binding == "java":
        commands.append(f"mvn dependency:get -Dartifact=com.microsoft.onnxruntime:onnxruntime_gpu:{ort.version}")
    else:
        commands += Pip().onnxruntime(ort)
    notes = stack.strains()
    if FACTS.flawed(image.triton):
        notes.append(f"Triton before {FACTS.safe_triton} has critical security flaws. Keep this one off the network.")
    held = ("triton", "cuda", "cudnn", "tensorrt", "onnxruntime")
    holds = {part: str(getattr(image, part) or "unknown") for part in held}
    listed = {part: version for part, version in versions.items() if version}
    return Resolution("compatible", fixed, listed, image.name, holds, [*commands, f"docker pull {image.name}"], notes)
