"""The real Containerfile, through `make image`, on bases made from Debian's packages and the embedded Triton."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest

import tritonpack
from tests.conftest import snapshot
from tests.image.bucket import bucket_of
from tests.image.containers import PROGRAMS, Storage, make, run
from tritonpack.bundle.keys import generate
from tritonpack.bundle.packing import pack
from tritonpack.repository.layout import find

KEY = {"TRITONPACK_API_KEY": "made-up"}
URL = "http://127.0.0.1:8000"
IMPORT_ALL = """
import importlib, pkgutil, sys, unittest.mock

sys.modules["triton_python_backend_utils"] = unittest.mock.Mock()  # Only Triton's workers have it.
for package in {}:
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        module.name.endswith("__main__") or importlib.import_module(module.name)
"""


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    if missing := [name for name in PROGRAMS if not shutil.which(name)] + ["root's rights"] * bool(os.geteuid()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Building an image needs {', '.join(missing)}.")
    storage = Storage(tmp_path_factory.mktemp("storage"))
    try:
        storage.build_bases()
        yield storage
    finally:
        storage.close()


def make_image(storage, *settings):
    bases = ["BASE=localhost/triton", "IMAGE_ARGS=--pull=never --build-arg PYTHON_BASE=localhost/python"]
    return make("image", f"ENGINE={storage.buildah}", *bases, *settings).stdout.split()


@pytest.fixture(scope="module")
def images(storage, repository):
    """Of a repository that only its owner can read, with its weights behind a link and a key file beside its models."""
    private = shutil.copytree(repository, storage.folder / "private")
    weights = private / "tiny_v2_encode/1/fp32.weights"
    weights.symlink_to(weights.rename(storage.folder / "weights"))
    (private / "cloud-key.json").write_text("{}")
    for path in private.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    server, loadtest = map(storage.open, make_image(storage, f"REPOSITORY={private}"))
    return SimpleNamespace(server=server, loadtest=loadtest)


@contextmanager
def serving(image, **options):
    """The image's default command. It must end well on SIGTERM, which process 1 gets only if it asks for it."""
    words = image.words(environment=KEY, **options)
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8") as sandbox:
        try:
            said = []
            assert any(said.append(line) or line.startswith("Ready") for line in sandbox.stdout), said
            (server,) = psutil.Process(sandbox.pid).children()
            yield server
            server.terminate()
            assert sandbox.wait(120) == 0
        finally:
            sandbox.kill()


@pytest.fixture(scope="module")
def server(images):
    with serving(images.server) as process:
        yield process


def assert_answers(client, server, repository):
    text = "这部电影非常好看, it is not bad"
    answer = json.loads(client.run("infer", "tiny", text, "--url", URL, beside=server, environment=KEY).stdout)
    (expected,) = tritonpack.load("tiny", repository).classify(text)
    assert (answer["label"], answer["score"]) == (expected.label, pytest.approx(expected.score, abs=1e-4))


def test_a_baked_model_answers_with_no_root_no_writing_and_no_internet(images, server, repository):
    assert_answers(images.loadtest, server, repository)
    assert {process.uids().real for process in [server, *server.children(recursive=True)]} == {10001}
    assert snapshot(images.server.root / "models") == snapshot(repository)


def test_the_default_command_refuses_to_serve_without_a_key(images):
    done = images.server.run(check=False)
    assert done.returncode == 2 and "TRITONPACK_API_KEY" in done.stderr


@pytest.mark.parametrize("url", [URL, "grpc://127.0.0.1:8001"])
def test_the_load_test_image_judges_the_server_image(url, images, server, tmp_path):
    tmp_path.chmod(0o777)
    load = ["--rate", "60", "--duration", "2", "--p99-ms", "10000", "--report", "/tmp/out/report"]
    options = {"beside": server, "environment": KEY, "volumes": {"/tmp/out": tmp_path}}
    images.loadtest.run("loadtest", "tiny", "--url", url, *load, **options)
    assert json.loads((tmp_path / "report/report.json").read_text())["passed"]
    assert (tmp_path / "report/report.html").exists()


def test_an_image_without_models_serves_what_it_fetches(storage, images, repository, tmp_path):
    empty = storage.open(make_image(storage, "BAKE=no", f"REPOSITORY={tmp_path}/none")[0])
    assert not snapshot(empty.root / "models")
    tmp_path.chmod(0o777)
    volumes = {"/models": tmp_path}
    with bucket_of(repository) as bucket:
        empty.run(
            "fetch", "s3://bucket/models", "/models", environment=bucket.environment, volumes=volumes, network=True
        )
    with serving(empty, volumes=volumes) as server:
        assert_answers(images.loadtest, server, repository)


def installed(image):
    code = "from importlib.metadata import *; print(*(f'{each.name} {version(each.name)}' for each in distributions()))"
    words = image.python(code).stdout.lower().replace("_", "-").split()
    return dict(zip(words[::2], words[1::2], strict=True))


def test_each_image_holds_only_what_it_needs(images):
    server, loadtest = installed(images.server), installed(images.loadtest)
    unwanted = {"kubernetes", "nvidia-pytriton", "onnx", "onnx-ir", "pyhelm3", "torch", "transformers"}
    assert not server.keys() & (unwanted | {"locust", "matplotlib"})
    assert not loadtest.keys() & (unwanted | {"onnxruntime", "tokenizers"})
    assert server["numpy"] == "1.26.3"


def test_tensorrts_bindings_are_those_of_the_bases_libraries(images):
    found = {name: version for name, version in installed(images.server).items() if "tensorrt" in name}
    assert found == {"tensorrt-cu13": "11.3.0.99", "tensorrt-cu13-bindings": "11.3.0.99"}
    # This base names TensorRT and lacks it, so the import gets as far as the library.
    assert ".so.11: cannot open shared object" in images.server.python("import tensorrt", check=False).stderr


def test_the_server_image_opens_a_sealed_bundle(images, server, repository, tmp_path):
    recipient, _ = generate("encryption", tmp_path / "site"), generate("signing", tmp_path / "lab")
    pack(find(repository, "tiny"), tmp_path / "tiny.bundle", sign=tmp_path / "lab", encrypt_to=[recipient])
    run("chmod", "-R", "a+rX", tmp_path)
    sealed = ["--bundle=/tmp/in/tiny.bundle", "--decrypt-key=/tmp/in/site", "--trust=/tmp/in/lab.pub"]
    options = {"beside": server, "environment": KEY, "volumes": {"/tmp/in": tmp_path}}
    assert images.server.run("probe", *sealed, "--url", URL, **options).stdout.count("pass  tiny") == 2


def test_the_commands_of_the_charts_pods_run_in_their_images(images, server):
    probed = images.server.run("probe", "--repository", "/models", "--url", URL, beside=server, environment=KEY)
    assert probed.stdout.count("pass  tiny") == 3
    planned = images.server.run("plans", "--repository", "/models", "--model", "tiny", check=False)
    assert planned.returncode == 2 and re.match(r"Error: .*(driver|GPU|\.so\.11)", planned.stderr), planned.stderr
    report = json.loads(images.server.run("doctor", "--json", check=False).stdout)
    assert "onnxruntime" in json.dumps(report["environment"])
    for image, modules in [
        (images.server, ["tritonpack_ensemble", "tritonpack.serve", "tritonpack.tensorrt", "tritonpack.doctor"]),
        (images.loadtest, ["tritonpack.deploy.examiner"]),
    ]:
        image.python(IMPORT_ALL.format(modules))
