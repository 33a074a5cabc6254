import shutil
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

import tritonpack
from tests.checkpoints import TEXTS, save
from tests.conftest import build_into
from tritonpack.serve.supervisor import Server, Settings


@pytest.fixture(scope="session")
def three(zoo, tmp_path_factory):
    """Three versions of `tiny` that share no tokenizer, weights or label. The first is live."""
    root = tmp_path_factory.mktemp("three")
    folders = [
        zoo.folders["classify"],
        save(root / "second", "roberta", id2label={0: "no", 1: "yes"}),
        save(root / "third", "mpnet", id2label={0: "a", 1: "b", 2: "c"}),
    ]
    answers = {}
    for number, folder in enumerate(folders, 1):
        build_into(root / "repository", folder, live=False)
        with tritonpack.load(f"tiny_v{number}", root / "repository") as model:
            answers[number] = model.classify(TEXTS)
    return SimpleNamespace(repository=root / "repository", folders=folders, answers=answers)


@pytest.fixture
def repository(three, tmp_path):
    return shutil.copytree(three.repository, tmp_path / "repository")


@contextmanager
def watched(repository, **settings):
    """A server as `serve` runs it. A fault that would have stopped it fails the test."""
    said, faults = [], []

    def watch():
        try:
            server.watch()
        except Exception as error:
            faults.append(error)

    with Server(Settings(repository, **settings), said.append) as server:
        server.said, thread = said, threading.Thread(target=watch)
        thread.start()
        try:
            yield server
        finally:
            server.stop.set()
            thread.join()
    assert not faults
