"""Writing a bundle, whole or not at all. The repository is only read."""

import hashlib
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import pyrage

from tritonpack.bundle import SUFFIX
from tritonpack.bundle.archive import size_of, write_archive
from tritonpack.bundle.contents import files_of, narrowed
from tritonpack.bundle.envelope import CHUNK, HEADER_BYTES, Header, header_bytes
from tritonpack.bundle.keys import ENCRYPT, SIGN, signer_name
from tritonpack.bundle.pipe import piped
from tritonpack.errors import BundleError
from tritonpack.scratch import guarded_scratch
from tritonpack_ensemble.manifest import Version


def destination(version: Version, output: Path) -> Path:
    return output / f"{version.model}{SUFFIX}" if output.is_dir() else output


def pack(
    version: Version,
    output: Path,
    only: Collection[str] = (),
    sign: Path | None = None,
    encrypt_to: Sequence[Path] = (),
) -> Header:
    if output.suffix != SUFFIX:
        raise BundleError(f"--output takes a folder that exists, or a name that ends in {SUFFIX}, not {output}.")
    key, *others = SIGN.read([sign]) if sign else [None]
    if others:
        raise BundleError(f"{sign} holds several keys, and a bundle has one signature. Give --sign a file with one.")
    recipients, manifest = ENCRYPT.read(encrypt_to), narrowed(version, only)
    try:
        files = files_of(version, manifest)
        with guarded_scratch(output.parent) as staging:
            with (staging / "part").open("wb") as file:
                file.seek(HEADER_BYTES)
                summed = hashlib.sha256()
                with _payload(files, recipients) as stream:
                    while chunk := stream.read(CHUNK):
                        summed.update(chunk)
                        file.write(chunk)
                header = Header(
                    name=version.name,
                    number=version.number,
                    task=manifest.behaviour.task,
                    precisions=tuple(variant.precision for variant in manifest.variants),
                    gpu_precisions=tuple(variant.precision for variant in manifest.gpu_variants),
                    targets=tuple(manifest.targets),
                    encrypted=bool(recipients),
                    signer=signer_name(key.public_key()) if key else None,
                    unpacked_bytes=sum(map(size_of, files.values())),
                    payload_bytes=file.tell() - HEADER_BYTES,
                    sha256=summed.hexdigest(),
                )
                file.seek(0)
                file.write(header_bytes(header, key))
                file.flush()
                os.fsync(file.fileno())
            (staging / "part").replace(output)
    except OSError as error:
        raise BundleError(
            f"{output} could not be written ({error.strerror}). Give an --output in a writable folder with room."
        ) from None
    return header


@contextmanager
def _payload(files: Mapping[str, Path | bytes], recipients: list[Any]) -> Iterator[BinaryIO]:
    with ExitStack() as stack:
        archive = stack.enter_context(piped(partial(write_archive, files)))
        encrypt = partial(pyrage.encrypt_io, archive)
        yield stack.enter_context(piped(lambda sink: encrypt(sink, recipients))) if recipients else archive
