"""What a child process asks of one library: `python questions.py QUESTION [ARGUMENT]...` prints the answer as JSON.

A crash or a hang here costs one answer. This file imports only the standard library and the library in question.
"""

import ctypes
import json
import os
import re
import resource
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

MATRIX = [[1.0, 2.0], [3.0, 4.0]]
SQUARE = [[7.0, 10.0], [15.0, 22.0]]
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUdevice_attribute


def _open(name: str) -> ctypes.CDLL | None:
    """None if the loader has no such file. One that is there and does not load is an error."""
    try:
        return ctypes.CDLL(name)
    except OSError as error:
        if str(error).startswith(f"{name}: cannot open shared object file"):
            return None
        raise


def _file(function: Any) -> Path:
    info = (ctypes.c_char_p * 4)()  # Dl_info starts with the file's name.
    ctypes.CDLL("libdl.so.2").dladdr(ctypes.cast(function, ctypes.c_void_p), info)
    return Path(os.fsdecode(info[0] or b"")).resolve()


def _number(function: Any, *arguments: int) -> int:
    result = ctypes.c_int()
    function(ctypes.byref(result), *arguments)
    return result.value


def _cuda_version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


def _expect(answer: list[list[float]]) -> None:
    if answer != SQUARE:
        raise ArithmeticError(f"it answered {answer}, not {SQUARE}")


def driver() -> dict[str, Any] | None:
    if not (cuda := _open("libcuda.so.1")):
        return None
    path, status, gpus = _file(cuda.cuInit), ctypes.c_char_p(), []
    cuda.cuGetErrorName(code := cuda.cuInit(0), ctypes.byref(status))
    for index in range(_number(cuda.cuDeviceGetCount)):
        device, name = _number(cuda.cuDeviceGet, index), ctypes.create_string_buffer(256)
        cuda.cuDeviceGetName(name, len(name), device)
        digits = (_number(cuda.cuDeviceGetAttribute, which, device) for which in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR))
        gpus.append({"name": name.value.decode(), "capability": ".".join(map(str, digits))})
    named, module = re.search(r"\.so\.(\d{3}[\d.]+)$", path.name), None
    with suppress(OSError):
        module = re.search(r"\b\d{3}\.[\d.]+", Path("/proc/driver/nvidia/version").read_text())
    return {
        "version": named[1] if named else module and module[0],
        "path": str(path),
        "cuda": _cuda_version(_number(cuda.cuDriverGetVersion)),
        "kernel_module": module and module[0],
        "status": status.value.decode() if status.value else f"error {code}",
        "gpus": gpus,
    }


def _cuda(library: ctypes.CDLL) -> tuple[Any, str]:
    function = library.cudaRuntimeGetVersion
    # CUDA 11 answers only beside a driver.
    return function, _cuda_version(number) if (number := _number(function)) else ""


def _cudnn(library: ctypes.CDLL) -> tuple[Any, str]:
    return library.cudnnGetVersion, str(library.cudnnGetVersion())


def _tensorrt(library: ctypes.CDLL) -> tuple[Any, str]:
    number = library.getInferLibVersion()
    first, rest = divmod(number, 10000 if number >= 100000 else 1000)
    return library.getInferLibVersion, f"{first}.{rest // 100}.{rest % 100}"


LIBRARIES = {"cuda": ("libcudart", _cuda), "cudnn": ("libcudnn", _cudnn), "tensorrt": ("libnvinfer", _tensorrt)}


def libraries(part: str, *files: str) -> list[dict[str, Any]]:
    """Each major version that the loader finds by name, and then the given files."""
    stem, ask = LIBRARIES[part]
    names = [f"{stem}.so.{suffix}" for suffix in (*range(7, 30), "10.1", "10.2", "11.0")]
    found: dict[str, dict[str, Any]] = {}
    for name in (*names, *files):
        about = {"part": part, "searched": name in names}
        try:
            if library := _open(name):
                function, version = ask(library)
                path, version = str(_file(function)), version or name.rpartition(".so.")[2].split(".")[0]
                found.setdefault(path, about | {"path": path, "version": version})
        except (OSError, AttributeError) as error:
            found[name] = about | {"path": name, "error": str(error)}
    return list(found.values())


def module(name: str) -> dict[str, Any] | None:
    if not find_spec(name):
        return None
    loaded = import_module(name)
    about = {"version": str(loaded.__version__), "path": str(Path(loaded.__file__ or "").parent)}
    if name == "onnxruntime":
        return about | {"providers": loaded.get_available_providers()}
    return about


def whereabouts(name: str) -> str | None:
    """Where a module is, without importing it."""
    spec = find_spec(name)
    return next(iter(spec.submodule_search_locations or ()), spec.origin) if spec else None


def openvino(model: str) -> dict[str, str] | None:
    """tritonpack opens it in its own runtime, where the CPU suits it."""
    providers = import_module("tritonpack_ensemble.providers")
    if not providers.OPENVINO.present():
        return None
    session = providers.OPENVINO.open(providers.Use(Path(model), "standard", "fp32", 1))
    _expect(session.run(["y"], {"x": import_module("numpy").array(MATRIX, "float32")})[0].tolist())
    return {}


def provider(name: str, model: str) -> None:
    ort = import_module("onnxruntime")
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    if name != "CPUExecutionProvider":
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    try:
        session = ort.InferenceSession(model, options, providers=[name], enable_fallback=False)
    except Exception as error:
        # Older releases try the CPU all the same, and raise that second failure.
        raise error.__cause__ or error from None
    session.disable_fallback()
    if name not in session.get_providers():
        raise RuntimeError(f"ONNX Runtime fell back to {session.get_providers()[0]}")
    _expect(session.run(None, {"x": MATRIX})[0].tolist())


def torch(device: str) -> dict[str, Any] | None:
    if not (about := module("torch")):
        return None
    loaded = sys.modules["torch"]
    about["cuda"] = loaded.version.cuda
    proof = {"on": device if about["cuda"] else "cpu"}
    try:
        if about["cuda"] and (cudnn := loaded.backends.cudnn.version()):
            about["cudnn"] = str(cudnn)
        matrix = loaded.tensor(MATRIX, device=proof["on"])
        _expect((matrix @ matrix).tolist())
    except Exception as error:
        proof["error"] = _words(error)
    return about | {"proofs": [proof]}


def engine(name: str, model: str) -> None:
    """Builds a TensorRT engine and runs it, with the driver's own calls for memory."""
    trt, cuda = import_module(name), ctypes.CDLL("libcuda.so.1")

    def call(function: str, *arguments: Any) -> None:
        if code := getattr(cuda, function)(*arguments):
            raise RuntimeError(f"{function} gave error {code}")

    context, x, y = ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_uint64()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    logger = trt.Logger(trt.Logger.ERROR)
    builder, runtime = trt.Builder(logger), trt.Runtime(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    plan = parser.parse_from_file(model) and builder.build_serialized_network(network, builder.create_builder_config())
    if not plan or not (built := runtime.deserialize_cuda_engine(plan)):
        raise RuntimeError("it built no engine")
    data, size = ctypes.create_string_buffer(struct.pack("4f", *MATRIX[0], *MATRIX[1])), ctypes.c_size_t(16)
    execution = built.create_execution_context()
    for tensor, address in (("x", x), ("y", y)):
        call("cuMemAlloc_v2", ctypes.byref(address), size)
        execution.set_tensor_address(tensor, address.value)
    call("cuMemcpyHtoD_v2", x, data, size)
    if not execution.execute_async_v3(0):
        raise RuntimeError("its engine did not run")
    call("cuCtxSynchronize")
    call("cuMemcpyDtoH_v2", data, y, size)
    _expect([list(struct.unpack_from("2f", data, offset)) for offset in (0, 8)])


def _words(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def main(question: str, *arguments: str) -> None:
    questions: list[Callable[..., Any]] = [driver, libraries, module, whereabouts, openvino, provider, torch, engine]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)  # Libraries print as they load.
        try:
            answer = {"answer": next(each for each in questions if each.__name__ == question)(*arguments)}
        except BaseException as error:
            answer = {"error": _words(error)}
        json.dump(answer, answers)
    os._exit(0)  # GPU libraries are known to crash or hang as they unload.


if __name__ == "__main__":
    main(*sys.argv[1:])
