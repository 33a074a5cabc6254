"""Sealed bundles on the real Triton."""

import os
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import tritonpack
from tests import oracle
from tests.backends.stand_ins import stand_in
from tests.checkpoints import TEXTS, save
from tests.conftest import build_into, command
from tests.tritonpack.test_supervisor import serving
from tritonpack import DEFAULT_REPOSITORY
from tritonpack.bundle.opening import opened
from tritonpack.bundle.packing import pack
from tritonpack.errors import BundleError
from tritonpack.repository.layout import find
from tritonpack.serve.supervisor import Server, Settings
from tritonpack_client import Client
from tritonpack_ensemble.engine import Candidate, Engine
from tritonpack_ensemble.providers import DEFAULT
from tritonpack_ensemble.sharing import one_copy


@pytest.fixture
def options(keys, tmpfs):
    return ["--decrypt-key", keys.site, "--trust", keys.sender_pub, "--memory-dir", tmpfs]


def test_two_versions_and_a_translator_answer_from_memory_alone(zoo, sealed_file, keys, options, tmpfs, tmp_path):
    retrained = save(tmp_path / "retrained", "distilbert")
    second = [build_into(tmp_path / "later", retrained, "classify").version for _ in range(2)][-1]
    bundles = [sealed_file]
    for version in (second, find(zoo.repository, "translate")):
        bundles.insert(0, tmp_path / f"{version.model}.bundle")
        pack(version, bundles[0], sign=keys.sender, encrypt_to=[keys.site_pub])
    (disk := tmp_path / "disk").mkdir()
    untouched, given = disk.stat().st_mtime_ns, [f"--bundle={each}" for each in bundles]
    folders = dict.fromkeys(("TMPDIR", "HOME", "XDG_CACHE_HOME"), str(disk))
    with serving(DEFAULT_REPOSITORY, *given, *options, **folders) as server:
        assert not any(tmpfs.rglob("*.weights"))
        for name, folder in (("classify_v2", retrained), ("classify", zoo.folders["classify"])):
            with Client(name, server.urls["HTTP"]) as model:
                oracle.BY_TASK["classify"](model, folder)
        with Client("translate", server.urls["HTTP"]) as model, tritonpack.load("translate", zoo.repository) as built:
            assert model.translate(TEXTS[:3]) == built.translate(TEXTS[:3])
        for process in (each for each in server.family if each.name() != "sh"):
            assert process.rlimit(psutil.RLIMIT_CORE) == (0, 0)
            assert int(Path(f"/proc/{process.pid}/coredump_filter").read_text(), 16) == 0
            assert all(each.path.startswith(str(tmpfs)) for each in process.memory_maps() if ".weights" in each.path)
        probed = command("probe", "--url", server.urls["HTTP"], given[0], *options)
        assert (probed.returncode, probed.stdout.count("pass  translate")) == (0, 2), probed.stderr
        assert probed.stderr == f"Opened {bundles[0]}: translate_v1, encrypted, signed by a trusted key\n"
        server.process.terminate()
        server.process.communicate()
    assert (server.process.returncode, list(tmpfs.iterdir()), disk.stat().st_mtime_ns) == (0, [], untouched)


def test_a_killed_server_leaves_nothing(sealed_file, options, tmpfs):
    with serving(DEFAULT_REPOSITORY, "--bundle", sealed_file, *options) as server:
        assert any(tmpfs.rglob("*.onnx"))
        server.process.kill()
        deadline = time.monotonic() + 30
        while left := list(tmpfs.iterdir()):
            assert time.monotonic() < deadline, left
            time.sleep(0.05)


def test_what_a_kill_of_every_process_left_goes_at_the_next_start(sealed_file, sealed, tmpfs):
    (left := tmpfs / ".tritonpack-earlier" / "models").mkdir(parents=True)
    with opened(sealed(sealed_file)):
        assert not left.parent.exists()


def test_plans_are_built_in_memory(rich, keys, sealed, tmpfs, tmp_path, monkeypatch):
    stand_in(monkeypatch)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    pack(rich, tmp_path / "x.bundle", ["fp16"], keys.sender, [keys.site_pub])
    # The stand-in puts a library in the private folder, and a tmpfs may forbid running it.
    if os.statvfs(tmpfs).f_flag & os.ST_NOEXEC:
        monkeypatch.setattr("tritonpack.bundle.memory.tempfile", SimpleNamespace(tempdir=None))
    with (
        opened(sealed(tmp_path / "x.bundle", on_gpu=True)) as repository,
        Server(Settings(repository, backend="tensorrt", on_gpu=True)) as server,
        Client("tiny", server.http_url) as model,
        tritonpack.load("tiny", rich.repository) as built,
    ):
        assert model.embed(TEXTS[0])[0].embedding == pytest.approx(built.embed(TEXTS[0])[0].embedding, abs=0.1)
        assert {plan.stat().st_mode & 0o777 for plan in tmpfs.rglob("cache/**/*.plan")} == {0o600}
    assert (os.environ["XDG_CACHE_HOME"], (tmp_path / "cache").exists()) == (str(tmp_path / "cache"), False)


def test_a_model_that_is_missing_is_missing_from_the_bundle(sealed_file, sealed):
    with pytest.raises(BundleError, match=f"^{sealed_file} has no model"), opened(sealed(sealed_file)) as repository:
        find(repository, "other")


def test_weights_are_rearranged_in_memory(sealed_file, sealed, tmpfs):
    with opened(sealed(sealed_file)) as repository:
        version = find(repository, "classify")
        with one_copy(Candidate(version.manifest().variants[0], DEFAULT)) as candidate:
            Engine(version, version.manifest(), candidate)
            assert any(tmpfs.rglob("tritonpack-weights-*/*.weights"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["serve", "--repository", "{bundle}"], "Give it with --bundle"),
        (["serve", "--repository", "elsewhere", "--bundle", "{bundle}"], "Give one of the two"),
        (["serve", "--trust", "sender.pub"], "only for bundles"),
        (["plans", "--bundle", "{bundle}"], "is encrypted"),
    ],
)
def test_mistakes_get_one_line(words, cause, sealed_file):
    done = command(*(word.format(bundle=sealed_file) for word in words))
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert cause in done.stderr
