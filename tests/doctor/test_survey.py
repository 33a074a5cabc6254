"""doctor on this host, and on this host with parts of it broken."""

import json
import os
import shutil
import subprocess
from importlib.metadata import version

import pytest

from tests.conftest import command
from tritonpack.doctor import children, tiny
from tritonpack.doctor.triton import examine_triton

# Model-written stand-ins, with the entry points of NVIDIA's libraries.
DRIVER = """
#include <string.h>
int cuInit(int flags) { return 0; }
int cuGetErrorName(int code, const char **name) { *name = "CUDA_SUCCESS"; return 0; }
int cuDriverGetVersion(int *version) { *version = 12020; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Tesla T4"); return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = which == 75 ? 7 : 5; return 0; }
"""
FALLS_BACK = """
import sys
__version__ = "1.16.3"
get_available_providers = lambda: ["CUDAExecutionProvider"]
class SessionOptions:
    def add_session_config_entry(self, *_): pass
class InferenceSession:
    def __init__(self, *_, **__): pass
    def disable_fallback(self): pass
    def get_providers(self): return ["CPUExecutionProvider"]
"""


def library(file, source, *options):
    if not shutil.which("cc") and "CI" not in os.environ:
        pytest.skip("needs a C compiler")
    file.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", file, *options], input=source, text=True, check=True)


def modules(folder, **sources):
    for name, source in sources.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / "__init__.py").write_text(source)
    return str(folder)


def doctor(*arguments, **variables):
    done = command("doctor", "--json", *arguments, env=os.environ | variables)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, json.loads(done.stdout)


def test_this_host_is_proven_and_recorded(tmp_path):
    done = command("doctor", "--snapshot", tmp_path / "now.json")
    assert done.returncode == 0, done.stdout + done.stderr
    found = json.loads((tmp_path / "now.json").read_text())
    assert found["onnxruntime"]["version"] == found["packages"]["onnxruntime"] == version("onnxruntime")
    assert {"on": "CPUExecutionProvider"} in found["onnxruntime"]["proofs"]
    assert (found["triton"]["version"], found["triton"]["proofs"]) == ("2.51.0", [{"on": "python backend"}])
    assert "tritonpack" in found["unpublished"]
    assert "No conflicts found" in done.stdout


def test_broken_imports_are_findings_and_leak_no_secret(tmp_path):
    talkative = "import os; raise OSError(os.environ['HF_TOKEN'] + ' https://me:hunter22@index.test/a?sig=abcdef')"
    broken = modules(
        tmp_path / "broken",
        numpy="raise ImportError('numpy.core.multiarray failed to import')",
        torch="import ctypes; print('loading'); ctypes.string_at(0)",
        tensorrt=talkative,
        tensorrt_rtx="import os; os._exit(3)",
        transformers="raise SystemExit(9)",
        locust="raise SystemExit(9)",
    )
    for name in ("empty", "garbled"):
        (tmp_path / f"broken/{name}-1.0.dist-info").mkdir()
    (tmp_path / "broken/garbled-1.0.dist-info/METADATA").write_bytes(b"\xff\xfe")
    secrets = {"HF_TOKEN": "hf_0123456789", "TRITONPACK_API_KEY": "open-sesame"}
    status, found = doctor("--snapshot", tmp_path / "now.json", PYTHONPATH=broken, **secrets)
    fixes = {each["message"].split()[0]: each["fix"] for each in found["findings"] if each["code"] == "import-fails"}
    assert (status, found["ok"], set(fixes)) == (1, False, {"onnxruntime", "torch", "tensorrt", "tensorrt_rtx"})
    assert fixes["torch"] == ["unset PYTHONPATH"]
    assert "'numpy<2'" in fixes["onnxruntime"][0]
    assert found["environment"]["torch"]["error"] == "it crashed (Segmentation fault): loading"
    assert found["environment"]["tensorrt_rtx"]["error"] == "it exited with status 3"
    (worker,) = found["environment"]["triton"]["proofs"]
    assert "numpy" in worker["error"]
    written = json.dumps(found) + (tmp_path / "now.json").read_text()
    assert "index.test" in written
    assert not [secret for secret in (*secrets.values(), "hunter22", "abcdef") if secret in written]


def test_the_loader_decides_what_is_found_and_compare_sees_the_change(tmp_path):
    first, second, packages = tmp_path / "first", tmp_path / "second", tmp_path / "packages"
    library(first / "libcuda.so.535.104.05", DRIVER)
    (first / "libcuda.so.1").symlink_to("libcuda.so.535.104.05")
    for file, number in ((first, 8907), (second, 8600)):
        library(file / "libcudnn.so.8", f"int cudnnGetVersion() {{ return {number}; }}")
    library(packages / "nvidia/cudnn/lib/libcudnn.so.9", "int cudnnGetVersion() { return 91002; }")
    library(first / "libnvinfer.so.10", "int getInferLibVersion() { return 101100; }")
    library(tmp_path / "libcudart.so.13", "", "-Wl,-soname,libcudart.so.13")
    library(tmp_path / "libcublas.so.99", "", "-Wl,-soname,libcublas.so.99")
    needs = ["-xnone", "-Wl,--no-as-needed", tmp_path / "libcudart.so.13", tmp_path / "libcublas.so.99"]
    library(packages / "onnxruntime/capi/libonnxruntime_providers_cuda.so", "", *needs)
    quiet = dict.fromkeys(("torch", "tensorrt", "tensorrt_rtx", "openvino"), "raise ImportError")
    path = modules(packages, onnxruntime=FALLS_BACK, **quiet)

    _, found = doctor("--snapshot", tmp_path / "before.json", LD_LIBRARY_PATH=f"{first}:{second}", PYTHONPATH=path)
    host = found["environment"]
    driver = {"version": "535.104.05", "cuda": "12.2", "gpus": [{"name": "Tesla T4", "capability": "7.5"}]}
    assert driver.items() <= host["driver"].items()
    assert {(each["version"], each["searched"]) for each in host["libraries"] if str(tmp_path) in each["path"]} == {
        ("8.9.7", True),
        ("9.10.2", False),
        ("10.11.0", True),
    }
    assert host["onnxruntime"]["links"]["CUDAExecutionProvider"]["libcublas.so.99"] is None
    assert "fell back to CPUExecutionProvider" in host["onnxruntime"]["proofs"][0]["error"]
    assert {"driver-too-old", "provider-fails"} <= {each["code"] for each in found["findings"]}

    _, found = doctor("--compare", tmp_path / "before.json", LD_LIBRARY_PATH=f"{second}:{first}", PYTHONPATH=path)
    changes = {change["what"]: change for change in found["comparison"]["changes"]}
    assert set(changes) == {"cuDNN", "$LD_LIBRARY_PATH"}
    assert changes["cuDNN"]["now"].startswith("8.6.0")
    assert found["comparison"]["commands"] == [f"export LD_LIBRARY_PATH={first}:{second}"]


def test_a_library_that_hangs_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", modules(tmp_path, torch="import time; time.sleep(600)"))
    monkeypatch.setattr(children, "PATIENCE_SECONDS", 0.2)
    with pytest.raises(children.Failed, match="no answer"):
        children.ask("torch", "cpu")


def test_a_provider_with_a_wrong_answer_is_not_proven(tmp_path):
    (tmp_path / "other.onnx").write_bytes(tiny.MODEL.replace(b"\x22\x06MatMul", b"\x22\x03Mul\x1a\x01n"))
    with pytest.raises(children.Failed, match=r"it answered \[\[1.0, 4.0\]"):
        children.ask("provider", "CPUExecutionProvider", tmp_path / "other.onnx")


def test_a_triton_on_the_path_that_does_not_start_says_why(tmp_path, monkeypatch):
    program = tmp_path / "tritonserver"
    program.write_text("#!/bin/sh\necho 'libdcgm.so.4: cannot open shared object file' >&2\nexit 127\n")
    program.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    found = examine_triton(tmp_path, gpu=False)
    assert (found.path, found.embedded, found.version) == (str(program), False, None)
    assert "libdcgm.so.4" in found.error


def test_bad_input_is_named_even_where_numpy_is_broken(tmp_path):
    broken = modules(tmp_path, numpy="raise ImportError('broken')")
    done = command("doctor", "--cuda", "12", "--snapshot", tmp_path / "x", env=os.environ | {"PYTHONPATH": broken})
    assert (done.returncode, done.stderr.startswith("Error: Resolving does not look at this host")) == (2, True)
