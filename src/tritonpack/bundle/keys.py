"""Key files: Ed25519 in PEM for signing, and age's X25519 for encryption. No message quotes what a file holds."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pyrage import IdentityError, RecipientError, x25519

from tritonpack.errors import BundleError

Purpose = Literal["signing", "encryption"]
Key = TypeVar("Key")
_MOST_BYTES = 1 << 16
_PASTED = re.compile(r"AGE-SECRET-KEY-|PRIVATE KEY|MC4CAQAwBQYDK2Vw", re.IGNORECASE)
"""A private key where its file's name should be. The last is how each Ed25519 key begins, inside its PEM lines."""


@dataclass(frozen=True)
class KeyFile(Generic[Key]):
    option: str
    side: Literal["private", "public"]
    purpose: Purpose
    pattern: str
    parse: Callable[[str], Any]
    kind: type[Key]

    def read(self, files: Iterable[Path]) -> list[Key]:
        """A file may hold several keys."""
        return [key for file in files for key in self._read(file)]

    def _read(self, file: Path) -> list[Key]:
        if _PASTED.search(str(file)):
            raise BundleError(
                f"{self.option} takes a file's name, and was given a private key. "
                "Make a new key, since the process list and the shell's history have seen this one."
            )
        try:
            with file.open(encoding="utf-8-sig", errors="replace") as opened:
                text = opened.read(_MOST_BYTES)
        except OSError as error:
            raise BundleError(f"{file} cannot be read ({error.strerror}). {self._advice}") from None
        if not (found := self._find(text)):
            other = next((f"a {each.side} {each.purpose} key" for each in _KINDS if each._find(text)), "no such key")
            raise BundleError(f"{file} holds {other}. {self._advice}")
        try:
            keys = list(map(self.parse, found))
            if all(isinstance(key, self.kind) for key in keys):
                return keys
        except (ValueError, TypeError, UnsupportedAlgorithm, IdentityError, RecipientError):
            pass
        raise BundleError(f"The key in {file} is damaged, has a passphrase, or is of another algorithm. {self._advice}")

    def _find(self, text: str) -> list[str]:
        return re.findall(self.pattern, text, re.MULTILINE)

    @property
    def _advice(self) -> str:
        name = "FILE" if self.side == "private" else "FILE.pub"
        return (
            f"{self.option} takes a {self.side} {self.purpose} key: "
            f"the {name} that `tritonpack keygen {self.purpose} FILE` writes."
        )


_PEM = r"-----BEGIN [A-Z ]*{0} KEY-----[^-]+-----END [A-Z ]*{0} KEY-----"
SIGN = KeyFile(
    "--sign",
    "private",
    "signing",
    _PEM.format("PRIVATE"),
    lambda text: pem.load_pem_private_key(text.encode(), None),
    Ed25519PrivateKey,  # type: ignore[type-abstract]
)
TRUST = KeyFile(
    "--trust",
    "public",
    "signing",
    _PEM.format("PUBLIC"),
    lambda text: pem.load_pem_public_key(text.encode()),
    Ed25519PublicKey,  # type: ignore[type-abstract]
)
DECRYPT = KeyFile(
    "--decrypt-key", "private", "encryption", r"^\s*(AGE-SECRET-KEY-\w+)", x25519.Identity.from_str, x25519.Identity
)
ENCRYPT = KeyFile("--encrypt-to", "public", "encryption", r"^\s*(age1\w+)", x25519.Recipient.from_str, x25519.Recipient)
_KINDS: tuple[KeyFile[Any], ...] = (SIGN, TRUST, DECRYPT, ENCRYPT)


def public_text(key: Ed25519PublicKey) -> str:
    return key.public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo).decode()


def signer_name(key: Ed25519PublicKey) -> str:
    """The one line of the key's PEM file, so that a person can find it there."""
    return public_text(key).splitlines()[1]


def generate(purpose: Purpose, file: Path) -> Path:
    """Writes a private key that only its owner can read, and returns the file of the public one."""
    if purpose == "signing":
        key = Ed25519PrivateKey.generate()
        private = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()).decode()
        public = public_text(key.public_key())
    else:
        identity = x25519.Identity.generate()
        private, public = f"{identity}\n", f"{identity.to_public()}\n"
    public_file = Path(f"{file}.pub")
    if taken := [each for each in (file, public_file) if os.path.lexists(each)]:
        raise BundleError(f"{taken[0]} exists, and a key is never written over. Give another name.")
    try:
        for path, text, mode in ((file, private, 0o600), (public_file, public, 0o644)):
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "w") as opened:
                opened.write(text)
    except OSError as error:
        raise BundleError(f"{path} cannot be written ({error.strerror}). Give a file in a writable folder.") from None
    return public_file
