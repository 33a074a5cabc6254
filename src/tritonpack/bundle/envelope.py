"""A bundle's header, which is read without a key, and vouches for every byte of the file.

    tritonpack bundle 1
    {"name": ..., "sha256": ...}      padded with spaces
    the Ed25519 signature of the two lines above, in hex, or spaces
    the SHA-256 of the three lines above, in hex

The payload follows at HEADER_BYTES: a tar archive, compressed with Zstandard, and then perhaps encrypted with age.
"""

import hashlib
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import Field

from tritonpack.bundle.keys import signer_name
from tritonpack.errors import BundleError
from tritonpack_ensemble.manifest import Backend, Precision, Record

FORMAT = 1
HEADER_BYTES = 1024
CHUNK = 1 << 18
"""Larger ones fall out of the CPU's cache between one stage and the next."""
_SIGNATURE_LINE, _CHECKSUM_LINE = 129, 65
_SIGNED = HEADER_BYTES - _SIGNATURE_LINE - _CHECKSUM_LINE
_TITLE = "tritonpack bundle "
_AGAIN = "Copy it again, or pack it again."


class Header(Record):
    name: str
    number: int = Field(ge=1, lt=10**9)
    task: str
    precisions: tuple[Precision, ...]
    """For CPUs."""
    gpu_precisions: tuple[Precision, ...]
    targets: tuple[Backend, ...]
    encrypted: bool
    signer: str | None = Field(pattern=r"^[A-Za-z0-9+/=]+$")
    """Only a claim, until the header is read with trusted keys."""
    unpacked_bytes: int = Field(ge=0)
    payload_bytes: int
    sha256: str
    """Of the payload."""

    @property
    def model(self) -> str:
        return f"{self.name}_v{self.number}"


def header_bytes(header: Header, key: Ed25519PrivateKey | None) -> bytes:
    signed = _line(f"{_TITLE}{FORMAT}\n{header.model_dump_json()}", _SIGNED)
    summed = signed + _line(key.sign(signed).hex() if key else "", _SIGNATURE_LINE)
    return summed + _checksum(summed)


def _line(text: str, size: int) -> bytes:
    return text.encode().ljust(size - 1) + b"\n"


def _checksum(content: bytes) -> bytes:
    return _line(hashlib.sha256(content).hexdigest(), _CHECKSUM_LINE)


def read_header(bundle: Path, trusted: Sequence[Ed25519PublicKey] = ()) -> Header:
    """With `trusted` keys, one of them must have signed it."""
    with _open(bundle) as file:
        raw, size = file.read(HEADER_BYTES), file.seek(0, io.SEEK_END)
    stated = re.match(rf"{_TITLE}([0-9]+)\n".encode(), raw)
    if not stated:
        raise BundleError(f"{bundle} is not a bundle, or its start is damaged. Give a file from `tritonpack pack`.")
    if int(stated[1]) > FORMAT:
        raise BundleError(
            f"{bundle} is a bundle of format {int(stated[1])}, and this tritonpack reads up to {FORMAT}. "
            "Upgrade tritonpack."
        )
    if size < HEADER_BYTES:
        raise BundleError(f"{bundle} is cut off inside its header. {_AGAIN}")
    signed, signature, checksum = raw[:_SIGNED], raw[_SIGNED:-_CHECKSUM_LINE], raw[-_CHECKSUM_LINE:]
    if checksum != _checksum(signed + signature):
        raise _changed(bundle)
    try:
        header = Header.model_validate_json(signed[stated.end() :])
    except ValueError:
        raise BundleError(f"The header of {bundle} is not one that tritonpack wrote. Pack it again.") from None
    if trusted:
        _verify(bundle, header, signed, signature, trusted)
    if size < (whole := HEADER_BYTES + header.payload_bytes):
        raise BundleError(f"{bundle} is cut off: it has {size:,} of its {whole:,} bytes. {_AGAIN}")
    return header


def _verify(bundle: Path, header: Header, signed: bytes, signature: bytes, trusted: Sequence[Ed25519PublicKey]) -> None:
    if not header.signer:
        raise BundleError(f"{bundle} is not signed, and --trust asks for a signature. Pack it with --sign.")
    key = next((key for key in trusted if signer_name(key) == header.signer), None)
    if not key:
        raise BundleError(
            f"{bundle} names a signer that is not trusted: {header.signer}. "
            "Get the sender's public key from the sender, and give it with --trust."
        )
    try:
        key.verify(bytes.fromhex(signature.decode()), signed)
    except (InvalidSignature, ValueError):
        raise BundleError(
            f"The signature of {bundle} is not valid: it was forged, or changed after it was signed. "
            "Get it again from the sender."
        ) from None


class _Hashed(io.RawIOBase):
    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self.hash = file, hashlib.sha256()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(buffer)
        self.hash.update(buffer[:count])
        return count


@contextmanager
def payload(bundle: Path, header: Header) -> Iterator[BinaryIO]:
    """Nothing that the block made may be used until it has ended, which proves the bytes that it read.

    A check ahead of the reading would not hold for a file that changes in between.
    """
    with _open(bundle) as file:
        file.seek(HEADER_BYTES)
        hashed = _Hashed(file)
        stream = io.BufferedReader(hashed, CHUNK)

        def prove() -> None:
            drain(stream)
            if hashed.hash.hexdigest() != header.sha256:
                raise _changed(bundle) from None

        try:
            yield stream
        except Exception:
            prove()  # Damage shows first as any other error, such as a wrong key.
            raise
        prove()


def check(bundle: Path) -> Header:
    """All that can be known without keys."""
    with payload(bundle, header := read_header(bundle)):
        return header


def drain(stream: BinaryIO) -> None:
    while stream.read(CHUNK):
        pass


@contextmanager
def _open(bundle: Path) -> Iterator[io.BufferedReader]:
    try:
        with bundle.open("rb") as file:
            yield file
    except OSError as error:
        raise BundleError(
            f"{bundle} cannot be read ({error.strerror or error}). Give a file from `tritonpack pack`."
        ) from None


def _changed(bundle: Path) -> BundleError:
    return BundleError(f"{bundle} is damaged, or was changed after it was packed. {_AGAIN}")
