import io
import os
import shutil
import subprocess
import sys
import tarfile
import time
import tracemalloc
from pathlib import Path

import pyrage
import pytest
import zstandard

import tritonpack
from tests.checkpoints import TEXTS, save_embedder
from tests.conftest import build_into, command, snapshot
from tritonpack.bundle.envelope import HEADER_BYTES, check
from tritonpack.bundle.keys import DECRYPT
from tritonpack.bundle.opening import opened
from tritonpack.bundle.packing import pack
from tritonpack.errors import BundleError
from tritonpack.repository.layout import find
from tritonpack.repository.pbtxt import read_tuning
from tritonpack.repository.publish import store_tuning
from tritonpack_ensemble.errors import LoadError
from tritonpack_ensemble.manifest import MANIFEST, digest
from tritonpack_ensemble.tuning import Tuning


def copy_of(version, folder):
    for model in version.repository.glob(f"{version.name}*"):
        shutil.copytree(model, folder / model.name)
    return find(folder, version.model)


def rewrite(version, **changes):
    version.file(MANIFEST).write_text(version.manifest().model_copy(update=changes).model_dump_json())


def test_the_payload_is_plain_age_zstandard_and_tar_and_holds_only_data(sealed_file, version, keys):
    payload = sealed_file.read_bytes()[HEADER_BYTES:]
    assert b"tokenizer.json" not in payload
    plain = zstandard.ZstdDecompressor().stream_reader(pyrage.decrypt(payload, DECRYPT.read([keys.site]))).readall()
    with tarfile.open(fileobj=io.BytesIO(plain)) as archive:
        assert set(archive.getnames()) == {MANIFEST, "tuning.json", *version.manifest().hashes}
        assert archive.extractfile("fp32.weights").read() == version.file("fp32.weights").read_bytes()


@pytest.mark.parametrize(
    ("fastest", "only", "cpu", "gpu"),
    [
        ("int8", (), ("fp32", "int8"), ("fp16", "int8")),
        ("bf16", (), ("fp32", "bf16"), ("fp16", "int8")),
        ("fp32", (), ("fp32",), ("fp16", "int8")),
        ("fp32", ("int8",), ("int8",), ("int8",)),
        ("fp32", ("bf16",), ("bf16",), ()),
        ("fp32", ("fp16",), (), ("fp16",)),
    ],
)
def test_which_precisions_are_packed(fastest, only, cpu, gpu, rich, sealed, tmp_path):
    def timed(variant):
        speed = {"texts_per_second": 2 if variant.precision == fastest else 1}
        return variant.model_copy(update={"trials": tuple(each.model_copy(update=speed) for each in variant.trials)})

    version = copy_of(rich, tmp_path)
    rewrite(version, variants=tuple(map(timed, version.manifest().variants)))
    header = pack(version, tmp_path / "x.bundle", only)
    assert (header.precisions, header.gpu_precisions, "tensorrt" in header.targets) == (cpu, gpu, bool(gpu))
    with opened(sealed(tmp_path / "x.bundle", trusted=())) as repository:
        assert {file.name.partition(".")[0] for file in repository.rglob("*.weights")} == {*cpu, *gpu}
        assert any(repository.rglob("expected.npz")) == bool(gpu)
        if cpu:
            with tritonpack.load("tiny", repository) as model:
                assert len(model.embed(TEXTS)) == len(TEXTS)


def test_the_configs_the_tuning_and_a_dense_stage_come_back_for_any_of_the_sites(keys, sealed, tmp_path):
    version = build_into(tmp_path / "built", save_embedder(tmp_path / "model", dense=True)).version
    store_tuning(version, Tuning(p99_ms=70, preferred_batch_sizes=(4,)))
    pack(version, tmp_path / "x.bundle", sign=keys.sender, encrypt_to=[keys.elsewhere_pub, keys.site_pub])
    with opened(sealed(tmp_path / "x.bundle")) as repository:
        assert read_tuning(find(repository, "tiny")).p99_ms == 70
        for name, content in snapshot(version.repository).items():
            if content and name.startswith("tiny_v1") and not name.endswith(MANIFEST):
                assert (repository / name).read_bytes() == content, name


def test_a_large_file_is_never_held_whole(version, keys, sealed, tmp_path):
    version = copy_of(version, tmp_path)
    with version.file("fp32.weights").open("ab") as file:
        file.write(os.urandom(24 << 20))
    rewrite(version, hashes=version.manifest().hashes | {"fp32.weights": digest(version.file("fp32.weights"))})
    tracemalloc.start()
    try:
        pack(version, tmp_path / "x.bundle", sign=keys.sender, encrypt_to=[keys.site_pub])
        with opened(sealed(tmp_path / "x.bundle")) as repository:
            assert digest(find(repository, "classify").file("fp32.weights")) == digest(version.file("fp32.weights"))
        assert tracemalloc.get_traced_memory()[1] < 12 << 20
    finally:
        tracemalloc.stop()


def test_what_cannot_be_packed_leaves_nothing(version, keys, tmp_path):
    version, out = copy_of(version, tmp_path / "repository"), tmp_path / "out"
    out.mkdir()
    with pytest.raises(BundleError, match=r"was not built in int8\. Give --only one of: fp32"):
        pack(version, out / "x.bundle", ["int8"])
    with pytest.raises(BundleError, match=r"ends in \.bundle"):
        pack(version, keys.sender)
    with pytest.raises(BundleError, match="could not be written"):
        pack(version, out / "missing" / "x.bundle")
    version.file("fp32.weights").write_bytes(b"other")
    with pytest.raises(LoadError, match="damaged"):
        pack(version, out / "x.bundle")
    assert not any(out.iterdir())


def test_the_command_names_the_file_after_the_version(zoo, keys, tmp_path):
    protection = "--sign", keys.sender, "--encrypt-to", keys.site_pub
    done = command("pack", "ner", "--repository", zoo.repository, "--only", "FP32", *protection, cwd=tmp_path)
    assert done.stdout.startswith("Wrote ner_v1.bundle: ner_v1, with fp32 for CPUs\n"), done.stderr
    header = check(tmp_path / "ner_v1.bundle")
    assert (header.encrypted, header.signer) == (True, keys.sender_pub.read_text().splitlines()[1])


def test_a_kill_at_any_line_leaves_the_old_bundle_or_the_new_one(version, sealed_file, keys, tmp_path):
    before = snapshot(version.repository)
    script = Path(__file__).with_name("killed_packs.py")
    words = [sys.executable, script, version.repository, sealed_file, keys.site_pub, tmp_path]
    subprocess.run(words, check=True, timeout=200)
    unsigned = [not check(folder / "x.bundle").signer for folder in tmp_path.iterdir()]
    assert unsigned.count(False) > 30
    assert unsigned.count(True) > 1
    deadline = time.monotonic() + 20
    while parts := list(tmp_path.glob("*/.*/*")):
        assert time.monotonic() < deadline, parts
        time.sleep(0.05)
    assert snapshot(version.repository) == before
