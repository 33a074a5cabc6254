"""The wheel as `pip install` gets it from a source archive, outside the checkout."""

import os
import sysconfig
import tomllib
import venv

import pytest
from hatchling.builders.sdist import SdistBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.conftest import ROOT, snapshot
from tests.image.containers import run

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SERVE = """
import pathlib, sys, tritonpack_client
from tritonpack.serve.ports import Ports
from tritonpack.serve.supervisor import Server, Settings

with Server(Settings(pathlib.Path(sys.argv[1]), Ports(0, 0, 0, 0), names=["tiny_v1"])) as server:
    print(tritonpack_client.Client("tiny_v1", server.http_url).classify("Hi")[0].label)
"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """It borrows this one's dependencies. A folder named in a .pth file does not pass on its editable installs."""
    folder = tmp_path_factory.mktemp("wheel")
    (archive,) = SdistBuilder(str(ROOT)).build(directory=str(folder))
    venv.create(folder, symlinks=True)
    packages = folder / f"lib/python{sysconfig.get_python_version()}/site-packages"
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    flags = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--ignore-installed"]
    run(folder / "bin/python", "-m", "pip", "install", *flags, archive)
    return folder, packages


def test_the_wheel_holds_the_chart_and_every_file_of_the_packages(environment):
    def files(folder):
        return {name: data for name, data in snapshot(folder).items() if "__pycache__" not in name}

    _, packages = environment
    assert files(packages / "tritonpack/chart") == files(ROOT / "charts/tritonpack")
    for package in (ROOT / each for each in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]):
        assert files(package).items() <= files(packages / package.name).items()


def test_an_installed_wheel_builds_and_serves(environment, checkpoint, tmp_path):
    folder, packages = environment
    python, options = folder / "bin/python", {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ""}}
    where = run(python, "-c", "import tritonpack_ensemble as it; print(it.__file__)", **options).stdout
    assert where.startswith(str(packages))
    run(
        folder / "bin/tritonpack",
        "build",
        checkpoint,
        "--name",
        "tiny",
        "--precision",
        "fp32",
        "--no-verify",
        **options,
    )
    assert run(python, "-c", SERVE, "model_repository", **options).stdout.strip() in {"差", "中", "好"}


def test_the_images_take_only_dependencies_of_a_plain_install_at_tested_versions():
    def read(lines):
        return {canonicalize_name(each.name): each for each in map(Requirement, lines)}

    pinned = read(line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#"))
    plain = read(PROJECT["project"]["dependencies"])
    for name, wanted in plain.items():
        (pin,) = pinned[name].specifier
        assert pin.version in wanted.specifier, name
    for group in PROJECT["dependency-groups"].values():
        for name, wanted in read(group).items():
            assert (wanted.extras, wanted.marker) == (plain[name].extras, plain[name].marker)
