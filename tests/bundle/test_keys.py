import shutil
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec

from tests.conftest import command
from tritonpack.bundle.keys import DECRYPT, ENCRYPT, SIGN, TRUST, generate
from tritonpack.errors import BundleError

HOLDERS = {"sender": SIGN, "sender_pub": TRUST, "site": DECRYPT, "site_pub": ENCRYPT}


def refusal(kind, file):
    with pytest.raises(BundleError) as caught:
        kind.read([file])
    return str(caught.value)


def test_keygen_writes_a_private_file_prints_no_key_and_never_writes_over_one(tmp_path):
    done = command("keygen", "encryption", tmp_path / "site.key")
    key = (tmp_path / "site.key").read_text()
    assert (done.returncode, (tmp_path / "site.key").stat().st_mode & 0o777) == (0, 0o600)
    assert key.strip() not in done.stdout + done.stderr
    assert str(DECRYPT.read([tmp_path / "site.key"])[0].to_public()) == (tmp_path / "site.key.pub").read_text().strip()
    with pytest.raises(BundleError, match="never written over"):
        generate("signing", tmp_path / "site.key")
    assert (tmp_path / "site.key").read_text() == key


@pytest.mark.parametrize("name", HOLDERS)
def test_a_key_of_another_kind_is_named_and_not_quoted(name, keys):
    file, held = getattr(keys, name), HOLDERS[name]
    for kind in (kind for kind in HOLDERS.values() if kind is not held):
        message = refusal(kind, file)
        assert f"holds a {held.side} {held.purpose} key. {kind.option} takes a {kind.side} {kind.purpose}" in message
        assert max(file.read_text().split(), key=len) not in message


@pytest.mark.parametrize("name", HOLDERS)
def test_a_damaged_key_is_not_quoted(name, keys, tmp_path):
    text = getattr(keys, name).read_text()
    line = max(text.split(), key=len)
    (tmp_path / "key").write_text(text.replace(line, line[:-8]))
    message = refusal(HOLDERS[name], tmp_path / "key")
    assert "is damaged" in message
    assert line[20:40] not in message


def test_a_key_that_is_given_in_place_of_its_file_is_not_repeated(keys, tmp_path):
    signing = keys.sender.read_text()
    for text in (keys.site.read_text(), signing, signing.splitlines()[1]):
        message = refusal(DECRYPT, tmp_path / text)
        assert "takes a file's name" in message
        assert max(text.split(), key=len) not in message


def test_a_file_may_hold_several_keys_with_comments_and_windows_line_ends(keys, tmp_path):
    for kind, files in ((DECRYPT, (keys.site, keys.elsewhere)), (TRUST, (keys.sender_pub, keys.stranger_pub))):
        text = "".join(f"{file.read_text()}# age1comment\n" for file in files)
        (tmp_path / "keys").write_text(text, encoding="utf-8-sig", newline="\r\n")
        assert len(kind.read([tmp_path / "keys"])) == 2


def test_another_algorithm_or_a_passphrase_is_refused(keys, tmp_path):
    other, ours = ec.generate_private_key(ec.SECP256R1()), SIGN.read([keys.sender])[0]
    for key, protection in ((other, pem.NoEncryption()), (ours, pem.BestAvailableEncryption(b"word"))):
        (tmp_path / "key").write_bytes(key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, protection))
        assert "has a passphrase, or is of another algorithm" in refusal(SIGN, tmp_path / "key")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_openssls_keys_will_do(tmp_path):
    script = "openssl genpkey -algorithm ed25519 -out key && openssl pkey -in key -pubout -out key.pub"
    subprocess.run(script, shell=True, cwd=tmp_path, check=True)
    assert [SIGN.read([tmp_path / "key"])[0].public_key()] == TRUST.read([tmp_path / "key.pub"])
