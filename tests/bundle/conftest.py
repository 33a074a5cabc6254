import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.backends.conftest import samples, short_traffic  # noqa: F401
from tests.conftest import build_into
from tritonpack.bundle import Sealed, memory
from tritonpack.bundle.keys import generate
from tritonpack.bundle.packing import pack
from tritonpack.repository.layout import find


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    purposes = {"sender": "signing", "stranger": "signing", "site": "encryption", "elsewhere": "encryption"}
    public = {f"{name}_pub": generate(purpose, folder / name) for name, purpose in purposes.items()}
    return SimpleNamespace(**public, **{name: folder / name for name in purposes})


@pytest.fixture
def tmpfs():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


@pytest.fixture(autouse=True)
def core_dumps_stay(monkeypatch):
    """Opening a bundle turns them off for good, which other tests in this process should not inherit."""
    monkeypatch.setattr(memory, "_forbid_core_dumps", lambda: None)


@pytest.fixture(scope="session")
def version(zoo):
    return find(zoo.repository, "classify")


@pytest.fixture(scope="session")
def sealed_file(version, keys, tmp_path_factory):
    path = tmp_path_factory.mktemp("sealed") / "classify.bundle"
    pack(version, path, sign=keys.sender, encrypt_to=[keys.site_pub])
    return path


@pytest.fixture
def sealed(keys, tmpfs):
    """What the receiving site would give, for some bundles."""
    usual = {"decrypt_keys": [keys.site], "trusted": [keys.sender_pub], "memory_dir": tmpfs}
    return lambda *bundles, **changes: Sealed(bundles, **usual | changes)


@pytest.fixture(scope="session")
def rich(zoo, samples, short_traffic, tmp_path_factory):  # noqa: F811
    """A version with every precision, for every target."""
    repository, targets = tmp_path_factory.mktemp("rich"), ("cpu", "tensorrt", "onnxruntime")
    options = {"precision": None, "samples": samples, "targets": targets, "lengths": short_traffic}
    return build_into(repository, zoo.folders["embed"], **options).version
