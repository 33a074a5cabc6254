"""Examines this host. It asks the dynamic loader and the libraries, since package lists do not say what is loaded."""

import os
import platform
import re
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tritonpack.doctor import tiny
from tritonpack.doctor.children import Failed, ask, linked, links, one_line
from tritonpack.doctor.environment import VARIABLES, Driver, Environment, Found, Library, Proof, Runtime, Triton
from tritonpack.doctor.facts import FACTS
from tritonpack.doctor.hardware import examine_hardware
from tritonpack.doctor.questions import LIBRARIES
from tritonpack.doctor.triton import examine_triton
from tritonpack.doctor.versions import cudnn_from_number
from tritonpack.errors import StartError
from tritonpack.scratch import scratch

_REMOTE_PROVIDER = "AzureExecutionProvider"
"""It calls a web service, and runs no operator of its own."""


def survey() -> Environment:
    in_wheels = _wheel_libraries()
    driver = _driver()
    gpu = bool(driver and driver.gpus)
    with scratch() as private, ThreadPoolExecutor(4) as pool:
        model = private / "tiny.onnx"
        model.write_bytes(tiny.MODEL)
        runtimes = {
            "torch": pool.submit(_torch, gpu),
            "onnxruntime": pool.submit(_onnxruntime, model),
            "tensorrt": pool.submit(_tensorrt, "tensorrt", model, gpu),
            "tensorrt_rtx": pool.submit(_tensorrt, "tensorrt_rtx", model, gpu),
        }
        libraries = [pool.submit(_libraries, part, in_wheels) for part in LIBRARIES]
        packages, unpublished = _packages()
        return Environment(
            tritonpack_snapshot=1,
            taken=datetime.now(UTC).isoformat(timespec="seconds"),
            python=Found(version=platform.python_version(), path=sys.executable),
            site_packages=sysconfig.get_path("platlib"),
            variables={name: os.environ[name] for name in VARIABLES if name in os.environ},
            hardware=examine_hardware(),
            driver=driver,
            triton=_triton(private, gpu),
            libraries=[library for found in libraries for library in found.result()],
            wheel_libraries=in_wheels,
            packages=packages,
            unpublished=unpublished,
            **{name: found.result() for name, found in runtimes.items()},
        )


def _about(question: str, *arguments: object) -> Any:
    try:
        return ask(question, *arguments)
    except Failed as error:
        return {"error": str(error)}


def _prove(on: str, question: str, *arguments: object) -> Proof:
    return Proof(on=on, **_about(question, *arguments) or {})


def _driver() -> Driver | None:
    about = _about("driver")
    return about and Driver(**about)


def _wheel_libraries() -> dict[str, str]:
    patterns = ("nvidia/*/lib/lib*.so.*", "tensorrt_libs/lib*.so.*")
    files = (file for entry in reversed(sys.path) for pattern in patterns for file in Path(entry).glob(pattern))
    return dict(sorted({file.name: str(file.parent) for file in files}.items()))


def _libraries(part: str, in_wheels: dict[str, str]) -> list[Library]:
    stem = LIBRARIES[part][0]
    found = _about("libraries", part, *(Path(at, name) for name, at in in_wheels.items() if f"{stem}.so." in name))
    if isinstance(found, dict):
        found = [found | {"part": part}]
    for about in found:
        if part == "cudnn" and "version" in about:
            about["version"] = cudnn_from_number(int(about["version"]))
    return [Library(**about) for about in found]


def _imported(module: str, *question: str) -> Any:
    about = _about(*question or ("module", module))
    if about and "error" in about:
        with suppress(Failed):
            about["path"] = ask("whereabouts", module)
    return about


def _onnxruntime(model: Path) -> Runtime | None:
    if not (about := _imported("onnxruntime")) or "error" in about:
        return about and Runtime(**about)
    providers = [name for name in about.pop("providers") if name != _REMOTE_PROVIDER]
    # Only the providers that it lists count: another build may have left its libraries behind.
    stems = {name: name.removesuffix("ExecutionProvider").lower() for name in providers}
    files = {name: Path(about["path"], "capi", f"libonnxruntime_providers_{stem}.so") for name, stem in stems.items()}
    needs = {name: links(file) for name, file in files.items() if file.exists()}
    proofs = [_prove(name, "provider", name, model) for name in providers]
    if find_spec("openvino") and (plugin := _about("openvino", model)) is not None:
        proofs.append(Proof(on="OpenVINO", **plugin))
    cuda = linked(needs.values(), "libcudart")
    # Newer builds open cuDNN only once an operator needs it, so the loader may not know.
    listed = FACTS.wheel(about["version"], cuda)
    cudnn = linked(needs.values(), "libcudnn") or (str(listed.cudnn) if listed else None)
    return Runtime(**about, cuda=cuda, cudnn=cudnn, proofs=proofs, links=needs)


def _tensorrt(module: str, model: Path, gpu: bool) -> Runtime | None:
    if not (about := _imported(module)):
        return None
    return Runtime(**about, proofs=[_prove("GPU", "engine", module, model)] if gpu and "error" not in about else [])


def _torch(gpu: bool) -> Runtime | None:
    if not (about := _imported("torch", "torch", "cuda" if gpu else "cpu")):
        return None
    if "cudnn" in about:
        about["cudnn"] = cudnn_from_number(int(about["cudnn"]))
    for proof in about.get("proofs", ()):
        if "error" in proof:
            proof["error"] = one_line(proof["error"])
    return Runtime(**about)


def _triton(private: Path, gpu: bool) -> Triton:
    try:
        return examine_triton(private, gpu)
    except (Failed, StartError, ImportError, OSError) as error:
        return Triton(error=one_line(str(error)))


def _packages() -> tuple[dict[str, str], list[str]]:
    """Of two with one name, the first on the path is the one that is imported."""
    found: dict[str, tuple[str, bool]] = {}
    for each in distributions():
        with suppress(OSError, TypeError, ValueError):  # An interrupted install leaves metadata that cannot be read.
            if each.name and each.version:
                name = re.sub(r"[-_.]+", "-", each.name).lower()
                found.setdefault(name, (each.version, bool(each.read_text("direct_url.json"))))
    names = sorted(found)
    return {name: found[name][0] for name in names}, [name for name in names if found[name][1]]
