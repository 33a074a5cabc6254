"""Versions enter a repository whole or not at all."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

import tritonpack
from tests.conftest import build_into, command, snapshot
from tritonpack.errors import NewerFormat, RepositoryError
from tritonpack.repository import layout, publish
from tritonpack.repository.pbtxt import read_config
from tritonpack.scratch import scratch
from tritonpack_client import UnknownModel


@pytest.fixture
def repository(zoo, tmp_path):
    build_into(tmp_path / "repository", zoo.folders["classify"])
    return tmp_path / "repository"


def test_a_new_version_is_live_and_the_old_one_untouched(zoo, repository):
    before = {path: content for path, content in snapshot(repository).items() if path.startswith("tiny_v1")}
    assert build_into(repository, zoo.folders["embed"]).version.number == 2
    assert before.items() <= snapshot(repository).items()
    assert sorted(path.name for path in (repository / "tiny").iterdir()) == ["2", "config.pbtxt"]
    moved = repository.rename(repository.with_name("moved"))
    tasks = {name: tritonpack.load(name, moved).describe().task.name for name in layout.models(moved)}
    assert tasks == {"tiny": "embed", "tiny_v1": "classify", "tiny_v2": "embed"}
    assert not any(path.is_symlink() for path in moved.rglob("*"))


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failure_at_any_move_changes_nothing_and_every_state_between_loads(error, zoo, repository, monkeypatch):
    before, moves = snapshot(repository), count(1)

    def failing(real):
        def move(source, target):
            assert tritonpack.load("tiny", repository).classify("a")
            if next(moves) == fatal:
                raise error
            return real(source, target)

        return move

    for name in ("rename", "replace"):
        monkeypatch.setattr(Path, name, failing(getattr(Path, name)))
    for fatal in range(1, 5):  # noqa: B007
        moves = count(1)
        with pytest.raises((KeyboardInterrupt, RepositoryError)):
            build_into(repository, zoo.folders["classify"])
        assert snapshot(repository) == before
    fatal = 0
    assert build_into(repository, zoo.folders["classify"]).version.number == 2


def test_a_full_disk_gives_one_message_and_changes_nothing(zoo, repository):
    before = snapshot(repository)
    done = command(
        *("build", zoo.folders["classify"], "--name", "tiny", "--repository", repository, "--no-verify"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert done.returncode == 2
    assert "is unchanged. Make room" in done.stderr.splitlines()[-1]
    assert snapshot(repository) == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_build_changes_nothing(number, zoo, repository, tmp_path, monkeypatch):
    before, temporary = snapshot(repository), tmp_path / "temporary"
    temporary.mkdir()
    words = ["-m", "tritonpack", "build", zoo.folders["classify"], "--name", "tiny", "--repository", repository]
    environment = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen([sys.executable, *words], stderr=subprocess.PIPE, text=True, env=environment) as build:
        assert any("Answering" in line for line in build.stderr)
        build.send_signal(number)
        assert "Traceback" not in build.stderr.read()
    assert build.returncode
    assert snapshot(repository) == before
    assert bool(list(temporary.glob(".tritonpack-*"))) == (number == signal.SIGKILL)
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    with scratch() as folder:
        assert list(temporary.glob(".tritonpack-*")) == [folder]


def test_two_builds_at_once_get_a_version_each(zoo, tmp_path):
    with ThreadPoolExecutor() as pool:
        built = list(pool.map(lambda task: build_into(tmp_path / "r", zoo.folders[task], live=False), ["ner", "embed"]))
    assert sorted(each.version.number for each in built) == [1, 2]
    assert list(layout.models(tmp_path / "r")) == ["tiny", "tiny_v1", "tiny_v2"]
    for task, each in zip(("ner", "embed"), built, strict=True):
        assert getattr(tritonpack.load(each.version.model, tmp_path / "r"), task)("a")


@pytest.mark.parametrize(
    "name", ["", "../up", "a b", "a/b", ".hidden", "模型", "a\n", "a_v2", "a_v1_encode", "a_v1_tensorrt_64", "a" * 64]
)
def test_bad_names(name, tmp_path):
    with pytest.raises(RepositoryError, match="such as sentiment"):
        publish.check_destination(tmp_path, name)


@pytest.mark.parametrize("model", ["mine", "mine_v1_decode"])
def test_a_model_that_another_tool_wrote_is_never_replaced(model, zoo, repository):
    (repository / model / "1").mkdir(parents=True)
    (repository / model / "1" / "model.plan").write_text("precious")
    before = snapshot(repository)
    with pytest.raises(RepositoryError, match="did not write it"):
        build_into(repository, zoo.folders["classify"], "mine")
    assert snapshot(repository) == before


@pytest.mark.parametrize("file", ["fp32.weights", "tokenizer.json", "manifest.json"])
def test_a_damaged_file_is_named(file, repository):
    (path,) = repository.rglob(file)
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(RepositoryError, match=f"{file} is missing or damaged"):
        tritonpack.load("tiny", repository)


def test_a_newer_format_and_an_unknown_name_are_refused(repository):
    with pytest.raises(UnknownModel, match="Use one of: tiny, tiny_v1"):
        tritonpack.load("tinny", repository)
    (manifest,) = repository.rglob("manifest.json")
    manifest.write_text('{"format": 2}')
    with pytest.raises(NewerFormat, match=r"format 2.*Upgrade"):
        tritonpack.load("tiny", repository)
    shutil.rmtree(repository)
    with pytest.raises(UnknownModel, match="holds no built model"):
        tritonpack.load("tiny", repository)


def test_no_step_has_a_batcher_that_can_sleep_through_its_end(zoo):
    """Triton readies the next batch during a step only where there are no priorities and no queue policy."""
    for step in zoo.repository.glob("*_v1_*"):
        config = read_config(step)
        assert config.HasField("dynamic_batching")
        assert not (config.dynamic_batching.priority_levels or config.dynamic_batching.HasField("default_queue_policy"))
