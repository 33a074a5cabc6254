"""What `make image` and `make deploy` ask of other programs, which here only note what they were asked."""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer

import tritonpack
from tests.checkpoints import make_model, save
from tests.conftest import ROOT, build_into, snapshot
from tests.image.containers import make, run
from tritonpack.bundle.packing import pack
from tritonpack.cli import app
from tritonpack.repository.layout import versions

IMAGE = "registry.invalid:5000/team/serve"


@pytest.fixture
def rig(tmp_path, repository):
    programs, log = tmp_path / "bin", tmp_path / "log"
    programs.mkdir()
    log.touch()
    for name in ("docker", "podman", "tritonpack"):
        (programs / name).write_text(
            f"#!{sys.executable}\nimport json, os, sys\n"
            f"print(json.dumps([{name!r}, *sys.argv[1:]]), file=open({str(log)!r}, 'a'))\n"
            "print('progress')\nsys.exit(os.environ.get('FAILING') in sys.argv)\n"
        )
    (programs / "python").write_text(f"#!/bin/sh\nexec '{sys.executable}' \"$@\"\n")
    for program in programs.iterdir():
        program.chmod(0o755)
    copy = shutil.copytree(repository, tmp_path / "repository")

    def making(*words, check=True, **variables):
        variables["PATH"] = f"{programs}:{os.environ['PATH']}"
        return make(f"BIN={programs}", f"REPOSITORY={copy}", *words, env=variables, check=check)

    return SimpleNamespace(
        make=making, repository=copy, calls=lambda: list(map(json.loads, log.read_text().splitlines()))
    )


def verdicts(repository):
    return [version.manifest().verification for version in versions(repository)]


def test_deploy_verifies_pushes_and_deploys_what_it_pushed(rig, checkpoint):
    before = snapshot(rig.repository)
    rig.make("deploy", f"IMAGE={IMAGE}", f"MODEL={checkpoint}", "ARGS=--canary 10")
    assert all(verdict.rows > 20 and not verdict.failures for verdict in verdicts(rig.repository))
    changed = {name for name, data in snapshot(rig.repository).items() if data != before[name]}
    assert changed == {"tiny_v1_encode/1/manifest.json", "tiny_v2_encode/1/manifest.json"}
    assert tritonpack.load("tiny", rig.repository).classify("Hi")

    server, loadtest, (_, subcommand, *arguments) = rig.calls()
    given = typer.main.get_command(app).commands[subcommand].make_context(subcommand, arguments).params
    assert (subcommand, Path(given["repository"]), given["canary"]) == ("deploy", rig.repository, 10)
    assert server[:6] == ["docker", "buildx", "build", "--tag", given["image"], "--push"]
    assert loadtest[:6] == ["docker", "buildx", "build", "--tag", given["test_image"], "--push"]
    assert re.fullmatch(f"{IMAGE}:[0-9a-f]{{12}}", given["image"])
    assert given["test_image"].startswith(f"{IMAGE}-loadtest:")


def test_a_bundle_is_baked_and_deployed_in_the_repositorys_place(rig, tmp_path):
    pack(versions(rig.repository)[0], bundle := tmp_path / "tiny_v1.bundle")
    rig.make("deploy", f"IMAGE={IMAGE}", f"BUNDLES={bundle}")
    server, _, deployed = rig.calls()
    assert "--build-context" in server and deployed[1:5] == ["deploy", "--bundle", str(bundle), "--image"]
    bundle.write_bytes(bundle.read_bytes()[:-1])
    assert "is cut off" in rig.make("image", f"BUNDLES={bundle}", check=False).stderr


def test_a_model_that_differs_from_its_checkpoint_is_not_pushed(rig, checkpoint, tmp_path):
    retrained, (model, _) = shutil.copytree(checkpoint, tmp_path / checkpoint.name), make_model()
    model.classifier.bias.data[0] += 0.1
    model.save_pretrained(retrained)
    done = rig.make("deploy", f"IMAGE={IMAGE}", f"MODEL={retrained}", check=False)
    assert done.returncode and "tiny does not answer as its checkpoint does" in done.stderr
    assert not any(verdicts(rig.repository)) and not rig.calls()


def test_verifying_follows_the_builds_options_and_says_what_it_cannot_do(checkpoint, tmp_path):
    folder, repository = save(tmp_path / "embedder", task="embed"), tmp_path / "repository"
    build_into(repository, folder, "search", prompts={"query": "find: "}, max_tokens=32)
    build_into(repository, folder, "rounded", precision="bf16")
    build_into(repository, checkpoint, "sorter")
    said = run(sys.executable, ROOT / "scripts/verify.py", repository, folder).stdout.splitlines()
    assert [bool(verdict) for verdict in verdicts(repository)] == [False, True, False]
    assert "no fp32 graph" in said[0] and "search_v1 is verified" in said[1] and "give its path as MODEL" in said[2]


def test_nothing_is_deployed_after_a_failed_push(rig):
    done = rig.make(
        "deploy", f"IMAGE={IMAGE}", "ENGINE=podman", "PLATFORMS=linux/amd64,linux/arm64", FAILING="push", check=False
    )
    assert done.returncode and "podman failed" in done.stderr
    *_, build, push = rig.calls()
    image = build[build.index("--manifest") + 1]
    assert build[build.index("--platform") + 1] == "linux/amd64,linux/arm64"
    assert push == ["podman", "manifest", "push", "--all", image, f"docker://{image}"]


def test_a_tag_changes_with_what_is_in_its_image_and_with_nothing_else(rig):
    def tags(*settings):
        return rig.make("image", *settings).stdout.split()

    server, loadtest = tags()
    (rig.repository / "notes.txt").write_text("Not a model.")
    os.utime(rig.repository / "tiny/config.pbtxt")
    assert tags() == [server, loadtest]
    with (rig.repository / "tiny_v2_encode/config.pbtxt").open("a") as config:
        config.write("# tuned\n")
    tuned = tags()
    assert tuned[1] == loadtest
    assert len({server, tuned[0], *(tags(each)[0] for each in ("BAKE=no", "BASE=other", "PLATFORMS=linux/arm64"))}) == 5
    assert not any("--push" in call for call in rig.calls())


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["deploy"], "make deploy IMAGE="),
        (["deploy", f"IMAGE={IMAGE}", "REPOSITORY=mistyped"], "mistyped holds no built model"),
        (["image", f"IMAGE={IMAGE}:v1"], "has a tag"),
        (["image", "ENGINE=absent"], "needs absent on PATH"),
        (["image"], "tiny_v1_encode/1/fp32.weights is missing or damaged"),
    ],
)
def test_a_mistake_is_named_before_anything_is_built(words, said, rig):
    (rig.repository / "tiny_v1_encode/1/fp32.weights").write_bytes(b"")
    done = rig.make(*words, check=False)
    assert done.returncode == 2 and said in done.stderr and "Traceback" not in done.stderr
    assert not rig.calls()
