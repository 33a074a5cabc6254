"""Whenever a command is killed, the repository serves.

A kill leaves the files as they are at that moment. So the repository is copied before each change to a folder.
"""

import os
import shutil
from contextlib import contextmanager

import pytest

import tritonpack
from tests.checkpoints import TEXTS
from tests.conftest import build_into
from tritonpack.fetch import incomplete
from tritonpack.lifecycle.promotion import promote, rollback
from tritonpack.lifecycle.pruning import prune
from tritonpack.repository.layout import history, served, versions
from tritonpack.serve.supervisor import Server, Settings
from tritonpack.tune import tuner
from tritonpack.tune.search import Tuned
from tritonpack_client import Client
from tritonpack_ensemble.tuning import Tuning


def visible(repository):
    """Each path, with its inode and time. Nothing reads a staging folder."""
    paths = (path for path in repository.rglob("*") if ".tritonpack-" not in str(path.relative_to(repository)))
    return {path: path.is_file() and (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


@contextmanager
def moments(repository, folder):
    copies, last, copying = [], visible(repository), False

    def look():
        nonlocal last, copying
        if not copying and (now := visible(repository)) != last:
            # A file that was written in place could have been caught half written.
            assert not any(
                now[path] and now[path][0] == last[path][0]
                for path in last
                if now.get(path, 0) != last[path] and path in now
            )
            copying = True
            copies.append(shutil.copytree(repository, folder / str(len(copies))))
            last, copying = now, False

    def looking(real):
        return lambda *given, **named: look() or real(*given, **named)

    with pytest.MonkeyPatch.context() as patch:
        for name in ("rename", "replace", "mkdir", "rmdir", "unlink", "remove"):
            patch.setattr(os, name, looking(getattr(os, name)))
        yield copies
        look()


def test_every_moment_of_build_promote_tune_and_prune_serves(three, repository, tmp_path, monkeypatch):
    monkeypatch.setattr(tuner, "search", lambda *_: Tuned(Tuning(batch_tokens=64), 200, 100, True, 0))
    with moments(repository, tmp_path / "moments") as copies:
        counts = []
        for act in (
            lambda: build_into(repository, three.folders[1], live=False),
            lambda: promote(repository, "tiny", "3"),
            lambda: tuner.tune("tiny", repository, None, 100, 20, print),
            lambda: prune(repository, "tiny", ["4", "2"]),
            lambda: rollback(repository, "tiny"),
        ):
            act()
            counts.append(len(copies) - sum(counts))
    assert min(counts) >= 3
    expected, to_serve = three.answers | {4: three.answers[2]}, {}
    for copy in copies:
        known = served(copy, ())
        for name, version in known.items():
            with tritonpack.load(name, copy) as model:
                assert model.classify(TEXTS[0])[0].scores == pytest.approx(expected[version.number][0].scores, abs=1e-4)
        live = known["tiny"]
        assert (copy / "tiny" / str(live.number)).is_dir()  # A plain Triton needs that.
        to_serve.setdefault((live.number, (live.folder("encode").parent / "config.pbtxt").read_text()), copy)
    # The server reads nothing else that differs between the moments.
    assert len(to_serve) == 3
    for (number, _), copy in to_serve.items():
        with Server(Settings(copy, names=["tiny"])) as server, Client("tiny", server.http_url) as client:
            assert client.classify(TEXTS[0])[0].scores == pytest.approx(expected[number][0].scores, abs=1e-4)
    # And the next command clears away what was left, and forgets no number.
    highest = 3
    for copy in copies:
        highest = max(highest, *(version.number for version in versions(copy)))
        prune(copy, "tiny", keep=9)
        assert incomplete(copy) is None
        assert history(copy, "tiny").highest == highest


def test_a_first_build_that_was_killed_before_it_was_live_serves_and_can_be_promoted(repository):
    shutil.rmtree(repository / "tiny")
    assert list(served(repository, ())) == ["tiny_v3"]
    assert promote(repository, "tiny").before is None
    assert tritonpack.load("tiny", repository).describe().labels == ("a", "b", "c")
