"""The options with which `serve`, `probe` and `plans` take bundles in place of a repository."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tritonpack.bundle import SUFFIX, Sealed
from tritonpack.cli.options import REPOSITORY
from tritonpack.errors import BundleError

Bundles = Annotated[
    list[Path] | None, typer.Option("--bundle", metavar="FILE", help="From `pack`, in place of --repository.")
]
DecryptKeys = Annotated[
    list[Path] | None, typer.Option("--decrypt-key", metavar="FILE", help="A private key that opens the bundles.")
]
Trusted = Annotated[
    list[Path] | None,
    typer.Option("--trust", metavar="FILE", help="A public key. Bundles that no such key signed are refused."),
]
MemoryDir = Annotated[Path, typer.Option(metavar="DIR", help="A folder on tmpfs, where bundles are unpacked.")]
MaxUnpacked = Annotated[int, typer.Option(min=1, metavar="N", help="The most that all bundles may unpack to.")]


@contextmanager
def models_in(repository: Path, sealed: Sealed, names: Sequence[str] | None) -> Iterator[tuple[Path, Sequence[str]]]:
    """The repository to use, and the names to take from it. Those of bundles are, by default, all that they hold."""
    if not sealed.bundles:
        if repository.suffix == SUFFIX and repository.is_file():
            raise BundleError(f"{repository} is a bundle. Give it with --bundle, in place of --repository.")
        if sealed.trusted or sealed.decrypt_keys:
            raise BundleError("--trust and --decrypt-key are only for bundles. Give --bundle, or leave them out.")
        yield repository, names or ()
        return
    if repository != REPOSITORY:
        raise BundleError("--bundle takes the place of --repository. Give one of the two.")

    from tritonpack.bundle.opening import opened
    from tritonpack.repository.layout import versions

    with opened(sealed, partial(print, file=sys.stderr, flush=True)) as folder:
        yield folder, names or [version.model for version in versions(folder)]
