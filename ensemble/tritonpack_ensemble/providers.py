"""What runs a graph on a CPU: ONNX Runtime's default provider or OpenVINO, each with its tuned options."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import onnxruntime as ort

from tritonpack_ensemble.host import cpu_name, this_cpu
from tritonpack_ensemble.manifest import Dialect, Precision, Route
from tritonpack_ensemble.sequences import Tensors

if TYPE_CHECKING:
    from tritonpack_ensemble.openvino_session import OpenVinoSession


@dataclass(frozen=True)
class Use:
    graph: Path
    dialect: Dialect
    precision: Precision
    threads: int
    """For each run."""
    callers: int = 1
    """Runs at once."""


class Session(Protocol):
    def run(self, outputs: list[str], feeds: Tensors, /) -> list[Any]: ...


@dataclass(frozen=True)
class Provider:
    name: str
    dialect: Dialect
    length_step: int
    """Row lengths are multiples of this."""
    present: Callable[[], bool]
    native: Callable[[Precision], bool]
    """Whether the precision is worth running on it here. If not, it may only round to that: right, but slow."""
    open: Callable[[Use], Any]
    """Gives an ONNX Runtime session or, where there are routes, any `Session`."""
    routes: tuple[Route, ...] = ()
    """The only shapes that it takes, if it does not take all."""
    batch_tokens: int = 512
    """A larger batch gains nothing, and leaves the cache."""
    queues: bool = False
    """Whether a run waits while a session has as many as it was opened for."""


def session_options(threads: int) -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 4  # Its errors are raised, and may quote token ids.
    # A memory plan is kept for every shape seen, and shapes here hardly repeat.
    options.enable_mem_pattern = False
    # Threads spin between a run's operators, and sleep between runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def int8_can_saturate() -> bool:
    return this_cpu().int8_can_saturate


def default_options(use: Use) -> ort.SessionOptions:
    options = session_options(use.threads)
    # That fused kernel takes nine times as long as the Add and LayerNormalization that it replaces.
    options.add_session_config_entry("optimization.disable_specified_optimizers", "SkipLayerNormFusion")
    # Others' int8 weights can saturate on x86 without VNNI. Ours cannot, and this halves the speed.
    if use.dialect == "standard" and int8_can_saturate():
        options.add_session_config_entry("session.x64quantprecision", "1")
    # On Arm, this runs fp32 products with bf16 instructions.
    if use.precision == "bf16" and this_cpu().arm:
        options.add_session_config_entry("mlas.enable_gemm_fastmath_arm64_bfloat16", "1")
    return options


def default_session(graph: Path, options: ort.SessionOptions) -> ort.InferenceSession:
    return ort.InferenceSession(graph, options, providers=["CPUExecutionProvider"], enable_fallback=False)


def open_default(use: Use) -> ort.InferenceSession:
    return default_session(use.graph, default_options(use))


def _has_bf16() -> bool:
    return this_cpu().peak("bf16") > 1


def _rest_in_bf16(precision: Precision) -> bool:
    """Between int8's products, fp32 keeps the answers near the default provider's. Beside AMX, it is too slow."""
    return "AMX-BF16" in this_cpu().features if precision == "int8" else precision == "bf16" and _has_bf16()


def open_openvino(use: Use, **more: str) -> "OpenVinoSession":
    from tritonpack_ensemble.openvino_session import OpenVinoSession  # A process that does not use it saves 40 MB.

    settings = {
        "INFERENCE_NUM_THREADS": str(use.threads * use.callers),
        "ENABLE_HYPER_THREADING": "YES",
        # Left to itself, OpenVINO runs an fp32 graph in bf16 wherever it can.
        "INFERENCE_PRECISION_HINT": "bf16" if _rest_in_bf16(use.precision) else "f32",
        "EXECUTION_MODE_HINT": "PERFORMANCE",
        # Every model would pin its threads to the same first CPUs.
        "ENABLE_CPU_PINNING": "NO",
        # Otherwise it may quantize the activations of a bf16 graph on its own.
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
    }
    return OpenVinoSession(use.graph, use.callers, settings | more)


DEFAULT = Provider(
    "default",
    "fused",
    1,
    lambda: True,
    lambda precision: precision != "bf16" or (this_cpu().arm and _has_bf16()),
    open_default,
)
# OpenVINO compiles kernels for each shape that it meets, so it is given few.
OPENVINO = Provider(
    "openvino",
    "standard",
    16,
    lambda: not this_cpu().arm and find_spec("openvino") is not None,
    # The default provider is near the hardware's limit in fp32, and twice as fast in int8 without VNNI.
    lambda precision: (precision == "int8" and not int8_can_saturate()) or (precision == "bf16" and _has_bf16()),
    open_openvino,
    batch_tokens=1024,
    queues=True,
)


def routed(name: str, routes: tuple[Route, ...], open_session: Callable[[Use], Session]) -> Provider:
    return Provider(name, "fused", 1, lambda: True, lambda _: True, open_session, routes)


def handed(name: str, routes: tuple[Route, ...], session: Session) -> Provider:
    """For a session that is open already."""
    return routed(name, routes, lambda _: session)


def present_providers() -> list[Provider]:
    return [provider for provider in (DEFAULT, OPENVINO) if provider.present()]


def describe_host() -> str:
    """Hosts with the same description rank engines alike."""
    names = ", ".join(provider.name for provider in present_providers())
    return f"{cpu_name()}, ONNX Runtime {ort.__version__} ({names})"
