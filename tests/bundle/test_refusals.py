"""Each of these bundles is refused before there is a repository to load, and leaves nothing in memory."""

import hashlib
import io
import json
import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import zstandard

from tritonpack.bundle.contents import files_of, narrowed
from tritonpack.bundle.envelope import HEADER_BYTES, header_bytes, read_header
from tritonpack.bundle.keys import SIGN
from tritonpack.bundle.opening import opened
from tritonpack.bundle.packing import pack
from tritonpack.errors import TritonpackError
from tritonpack_ensemble.errors import LoadError


@pytest.fixture
def refusal(sealed, tmpfs, tmp_path):
    def refuse(*bundles, **changes):
        if isinstance(bundles[0], bytes):
            (tmp_path / "given.bundle").write_bytes(bundles[0])
            bundles = [tmp_path / "given.bundle"]
        with pytest.raises((TritonpackError, LoadError)) as caught, opened(sealed(*bundles, **changes)):
            pass
        assert not any(tmpfs.iterdir())
        return str(caught.value)

    return refuse


@pytest.fixture
def made(version, sealed_file, keys):
    """A well-signed bundle that `pack` would not write: a version's files, with changes and further members."""
    files = files_of(version, narrowed(version, ()))
    files = {name: each if isinstance(each, bytes) else each.read_bytes() for name, each in files.items()}

    def make(*members, changed=(), manifest=(), keep=None, **stated):
        edited = {"manifest.json": json.dumps(json.loads(files["manifest.json"]) | dict(manifest)).encode()}
        with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w", format=tarfile.GNU_FORMAT) as archive:
            for name, content in (files | edited | dict(changed)).items():
                if content is not None:
                    archive.addfile(member(name, size=len(content)), io.BytesIO(content))
            for each in members:
                archive.addfile(each)
        payload = zstandard.compress(tar.getvalue()[:keep], 1)
        fields = {"encrypted": False, "unpacked_bytes": 10**7, "payload_bytes": len(payload), **stated}
        header = read_header(sealed_file).model_copy(update=fields | {"sha256": hashlib.sha256(payload).hexdigest()})
        return header_bytes(header, *SIGN.read([keys.sender])) + payload

    return make


def member(name, **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


def test_what_the_other_tests_spoil_is_whole(made, sealed, tmp_path):
    (tmp_path / "made.bundle").write_bytes(made())
    with opened(sealed(tmp_path / "made.bundle")) as repository:
        assert (repository / "classify" / "config.pbtxt").exists()


@pytest.mark.parametrize("protected", [True, False])
def test_a_changed_byte_anywhere(protected, version, sealed_file, refusal, tmp_path):
    file, trust = (sealed_file, {}) if protected else (tmp_path / "plain.bundle", {"trusted": ()})
    if not protected:
        pack(version, file)
    whole = file.read_bytes()
    start, step = range(HEADER_BYTES, HEADER_BYTES + 200, 15), len(whole) // 10
    for place in (*range(HEADER_BYTES), *start, *range(step, len(whole), step), len(whole) - 1):
        spoilt = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        assert "damaged" in refusal(spoilt, **trust), place
    assert "damaged" in refusal(whole + b"\0", **trust)


def test_a_cut_off_file(sealed_file, refusal):
    whole = sealed_file.read_bytes()
    for size in (30, HEADER_BYTES, len(whole) // 2, len(whole) - 1):
        assert "is cut off" in refusal(whole[:size])
    assert "is not a bundle" in refusal(b"")


def test_a_wrong_or_missing_key(sealed_file, keys, refusal):
    assert "not encrypted for any key" in refusal(sealed_file, decrypt_keys=[keys.elsewhere])
    assert "is encrypted. Give the private key's file" in refusal(sealed_file, decrypt_keys=())


def test_a_signature_that_is_missing_untrusted_forged_or_for_other_content(sealed_file, keys, made, refusal):
    header, whole = read_header(sealed_file), sealed_file.read_bytes()
    payload, (stranger,) = whole[HEADER_BYTES:], SIGN.read([keys.stranger])
    assert "is not signed" in refusal(header_bytes(header.model_copy(update={"signer": None}), None) + payload)
    assert keys.sender_pub.read_text().splitlines()[1] in refusal(sealed_file, trusted=[keys.stranger_pub])
    assert "signature of" in refusal(header_bytes(header, stranger) + payload)
    assert "signature of" in refusal(header_bytes(header, None) + payload)
    copied = SimpleNamespace(sign=lambda _: bytes.fromhex(whole.split(b"\n")[2].decode()))
    assert "signature of" in refusal(header_bytes(header.model_copy(update={"number": 2}), copied) + payload)
    other = made(manifest={"host": "another"})[HEADER_BYTES:]
    assert "changed after it was packed" in refusal(made(payload_bytes=1)[:HEADER_BYTES] + other)


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (member("../../../../out.json"), "leaves its folder"),
        (member("/dev/shm/out.json"), "leaves its folder"),
        (member("out.json", type=tarfile.SYMTYPE, linkname=".."), "is a link"),
        (member("out.json", type=tarfile.LNKTYPE, linkname="../out"), "is a link"),
        (member("out.json", type=tarfile.FIFOTYPE), "no plain file"),
        (member("out.json", type=tarfile.XHDTYPE), "no plain file"),
        (member("model.py"), "none of a model's data files"),
        (member("\x1b[2J.json"), r"'\x1b[2J.json', which is none of"),
        (member("manifest.json"), "twice"),
        (member("more.json"), "the files that its manifest names"),
    ],
)
def test_a_member_that_is_not_a_models_own_file(extra, cause, made, refusal):
    assert cause in refusal(made(extra))


def test_a_path_in_the_header_or_the_manifest(version, made, refusal):
    assert "cannot be a model's name" in refusal(made(name="../out"))
    manifest = narrowed(version, ()).model_dump(mode="json")
    manifest["variants"][0]["weights"] = "../../out.weights"
    manifest["hashes"]["../../out.weights"] = manifest["hashes"].pop("fp32.weights")
    assert "the files that its manifest names" in refusal(made(manifest=manifest))


def test_an_archive_that_lacks_something(made, refusal):
    assert "ends inside" in refusal(made(keep=1000))
    assert "no whole archive" in refusal(made(keep=100))
    assert "lacks its manifest" in refusal(made(changed={"manifest.json": None}))
    assert "the files that its manifest names" in refusal(made(changed={"fp32.weights": None}))


def test_a_size_past_the_limit_the_room_or_its_own_word(made, refusal, tmpfs):
    assert "takes 10.0 MB, and the limit is 9 MB" in refusal(made(), most_megabytes=9)
    assert "MB free" in refusal(made(unpacked_bytes=shutil.disk_usage(tmpfs).total + 1), most_megabytes=10**9)
    assert "more than the 10,000,000 bytes" in refusal(made(changed={"fp32.weights": bytes(10**7)}))
    assert "more than 100 files" in refusal(made(*(member(f"{number}.json") for number in range(100))))


def test_a_newer_format(made, refusal):
    assert "classify_v1 is in format 99" in refusal(made(manifest={"format": 99}))
    newer = made().replace(b"bundle 1\n", b"bundle 2\n", 1)
    assert "given.bundle is a bundle of format 2, and this tritonpack reads up to 1. Upgrade" in refusal(newer)


def test_a_folder_on_a_disk(sealed_file, refusal, tmpfs, tmp_path):
    # TMPDIR may itself be in memory. This file never is.
    (tmp_path / "link").symlink_to(disk := Path(__file__).parent)
    for folder in (disk, tmp_path / "link"):
        assert "Give a --memory-dir that is" in refusal(sealed_file, memory_dir=folder)
        assert "Give a --plan-cache that is" in refusal(sealed_file, plan_cache=folder / "plans")
    assert "--memory-dir that exists" in refusal(sealed_file, memory_dir=tmpfs / "missing")


def test_a_version_twice_or_one_for_other_hardware(sealed_file, refusal, tmp_path):
    assert "both hold classify_v1" in refusal(sealed_file, Path(shutil.copy(sealed_file, tmp_path)))
    assert "no precision for a GPU" in refusal(sealed_file, on_gpu=True)
