import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import tritonpack
from tritonpack.build.builder import Order, build
from tritonpack.checkpoint.reader import Wanted
from tritonpack.repository.layout import history
from tritonpack.repository.publish import store_history
from tritonpack.repository.staging import writing
from tritonpack.serve.supervisor import Server, Settings
from tritonpack_client.tasks import TASKS

ROOT = Path(__file__).parents[1]
DEFAULT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

# A shell starts its background jobs with Ctrl-C ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def build_into(repository, model, name="tiny", precision="fp32", samples=None, verify=False, live=True, **wanted):
    """With `live`, the version is made so on the disk, with none of `promote`'s checks."""
    shapes = wanted.pop("targets", ("cpu",)), wanted.pop("lengths", None)
    built = build(Order(Wanted(str(model), **wanted), name, repository, samples, precision, verify, *shapes))
    if live and built.version:
        with writing(repository) as staging:
            store_history(repository, name, history(repository, name).promoted(built.version.number), staging)
    return built


def command(*arguments, **options):
    words = [sys.executable, "-m", "tritonpack", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, encoding="utf-8", timeout=300, check=False, **options)


def snapshot(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def local(tmp_path):
    """Builds a checkpoint, and loads it in this process."""

    def load(model, **options):
        assert build_into(tmp_path / "repository", model, **options).version
        return tritonpack.load("tiny", tmp_path / "repository")

    return load


@pytest.fixture(scope="session")
def zoo(tmp_path_factory):
    """A repository with a tiny BERT or T5 for each task, named for it."""
    from tests.checkpoints import save

    root = tmp_path_factory.mktemp("zoo")
    folders = {task: save(root / task, "t5" if task == "translate" else "bert", task) for task in TASKS}
    for task, folder in folders.items():
        assert build_into(root / "repository", folder, task).version
    return SimpleNamespace(repository=root / "repository", folders=folders)


@pytest.fixture(scope="session")
def served(zoo):
    with Server(Settings(zoo.repository)) as server:
        yield server


@pytest.fixture(params=["http_url", "grpc_url"])
def served_url(request, served):
    return getattr(served, request.param)


@pytest.fixture(scope="session")
def default_repository(tmp_path_factory):
    """The default model, built for every target, over a copy of the committed configs."""
    repository = tmp_path_factory.mktemp("default") / "model_repository"
    weights = shutil.ignore_patterns("*.json", "*.npz", "*.onnx", "*.weights", "*_v[2-9]*")
    shutil.copytree(ROOT / "model_repository", repository, ignore=weights)
    targets = ["--target=cpu", "--target=tensorrt", "--target=onnxruntime"]
    done = command("build", DEFAULT_MODEL, "--name", "sentiment", "--repository", repository, *targets)
    assert done.returncode == 0, done.stderr
    return SimpleNamespace(path=repository, output=done.stdout)
