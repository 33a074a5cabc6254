"""From bundles to a repository in memory, once every check has passed."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import psutil
import pyrage

from tritonpack.bundle import Sealed
from tritonpack.bundle.archive import Unfit
from tritonpack.bundle.contents import extract, install
from tritonpack.bundle.envelope import Header, payload, read_header
from tritonpack.bundle.keys import DECRYPT, TRUST
from tritonpack.bundle.memory import confined, require_room, require_tmpfs
from tritonpack.bundle.pipe import piped
from tritonpack.errors import BundleError, RepositoryError
from tritonpack.repository.layout import check_name
from tritonpack.scratch import guarded_scratch
from tritonpack.sizes import megabytes
from tritonpack_ensemble.manifest import Version


@contextmanager
def opened(sealed: Sealed, say: Callable[[str], None] = lambda _: None) -> Iterator[Path]:
    """The repository of the bundles' versions. Of each model, the lowest is live, and later ones wait."""
    identities, trusted = DECRYPT.read(sealed.decrypt_keys), TRUST.read(sealed.trusted)
    headers = {bundle: read_header(bundle, trusted) for bundle in sealed.bundles}
    _check_headers(sealed, headers)
    secret = any(header.encrypted for header in headers.values())
    require_tmpfs(sealed.memory_dir, "--memory-dir")
    if secret and sealed.plan_cache:
        require_tmpfs(sealed.plan_cache, "--plan-cache")
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(guarded_scratch(sealed.memory_dir.resolve()))
            require_room(sealed.memory_dir, sum(header.unpacked_bytes for header in headers.values()))
            if secret:
                stack.enter_context(confined(folder))
        except OSError as error:
            raise _unwritable(sealed.memory_dir, error) from None
        repository = folder / "models"
        for bundle, header in headers.items():
            live = header.number == min(each.number for each in headers.values() if each.name == header.name)
            _unpack(bundle, header, identities, Version(repository, header.name, header.number), live)
            origin = "signed by a trusted key" if trusted else "origin not checked (see --trust)"
            say(f"Opened {bundle}: {header.model}, {'encrypted' if header.encrypted else 'not encrypted'}, {origin}")
        if secret and psutil.swap_memory().total:
            say("This host has swap, where memory can reach a disk. Encrypt it, or deny it to this process.")
        try:
            yield repository
        except RepositoryError as error:
            # The user has never seen that folder.
            raise BundleError(str(error).replace(str(repository), " + ".join(map(str, headers)))) from None


def _check_headers(sealed: Sealed, headers: dict[Path, Header]) -> None:
    seen: dict[str, Path] = {}
    for bundle, header in headers.items():
        check_name(header.name)
        if (first := seen.setdefault(header.model, bundle)) != bundle:
            raise BundleError(f"{first} and {bundle} both hold {header.model}. Give one of them.")
        if header.encrypted and not sealed.decrypt_keys:
            raise BundleError(f"{bundle} is encrypted. Give the private key's file with --decrypt-key.")
        if sealed.on_gpu is not None and not (header.gpu_precisions if sealed.on_gpu else header.precisions):
            raise BundleError(
                f"{bundle} holds no precision for a {'GPU' if sealed.on_gpu else 'CPU'}. "
                "Serve it on another --target, or pack a version that was built for this one, without --only."
            )
    if (size := sum(header.unpacked_bytes for header in headers.values())) > sealed.most_megabytes * 10**6:
        raise BundleError(
            f"Unpacking takes {megabytes(size)}, and the limit is {sealed.most_megabytes:,} MB. "
            "Raise --max-unpacked-mb, if you expect that size."
        )


def _unpack(bundle: Path, header: Header, identities: list[Any], version: Version, live: bool) -> None:
    def decrypt(sink: BinaryIO) -> None:
        try:
            pyrage.decrypt_io(stream, sink, identities)
        except (pyrage.DecryptError, OSError):
            raise BundleError(
                f"{bundle} was not encrypted for any key in --decrypt-key. "
                "Give the right key, or have it packed with --encrypt-to this key's .pub file."
            ) from None

    try:
        with payload(bundle, header) as stream, ExitStack() as stack:
            archive = stack.enter_context(piped(decrypt)) if header.encrypted else stream
            try:
                names = extract(archive, version, header.unpacked_bytes)
            except OSError as error:
                raise _unwritable(version.repository.parents[1], error) from None
        install(version, names, live)
    except Unfit as error:
        raise BundleError(f"{bundle} is refused, since it {error}. Pack it again with `tritonpack pack`.") from None
    except OSError as error:
        raise _unwritable(version.repository.parents[1], error) from None


def _unwritable(folder: Path, error: OSError) -> BundleError:
    return BundleError(
        f"The bundle could not be unpacked in {folder} ({error.strerror}). "
        "Give a --memory-dir that exists, is writable and has room."
    )
