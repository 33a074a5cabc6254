"""`tritonpack pack` and `tritonpack keygen`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tritonpack.cli.options import REPOSITORY, Repository
from tritonpack.sizes import megabytes


def pack(
    name: Annotated[str, typer.Argument(metavar="NAME", help="NAME for the live version, or NAME_v3.")],
    repository: Repository = REPOSITORY,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="PATH", help="FILE.bundle, or a folder for NAME_v3.bundle.")
    ] = Path(),
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="PRECISION", help="Such as int8. Default: the fastest, and a fallback."),
    ] = None,
    sign: Annotated[Path | None, typer.Option(metavar="FILE", help="Your private signing key.")] = None,
    encrypt_to: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="The public key of a site that may open it. Repeatable.")
    ] = None,
) -> None:
    """Write a version to one compressed file, which may be signed and encrypted."""
    from tritonpack.bundle import packing
    from tritonpack.repository.layout import find

    version = find(repository, name)
    output = packing.destination(version, output)
    header = packing.pack(version, output, [each.lower() for each in only or ()], sign, encrypt_to or ())
    sides = {"CPUs": header.precisions, "GPUs": header.gpu_precisions}
    held = "; ".join(f"{' and '.join(each)} for {side}" for side, each in sides.items() if each)
    print(f"Wrote {output}: {header.model}, with {held}")
    print(f"  {megabytes(output.stat().st_size)}, and {megabytes(header.unpacked_bytes)} of memory when it is unpacked")
    print(f"  {'Signed' if header.signer else 'Not signed'}, {'encrypted' if header.encrypted else 'not encrypted'}")


def keygen(
    purpose: Annotated[
        Literal["signing", "encryption"],
        typer.Argument(help="The sender of bundles makes a signing key, and their receiver an encryption key."),
    ],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="For the private key. The public one is FILE.pub.")],
) -> None:
    """Make a pair of keys for bundles."""
    from tritonpack.bundle.keys import generate

    public = generate(purpose, file)
    uses = {
        "signing": ("pack --sign", "receivers, for `serve --trust`"),
        "encryption": ("serve --decrypt-key", "senders, for `pack --encrypt-to`"),
    }
    own, others = uses[purpose]
    print(f"Wrote {file}. Keep it secret, for `{own}`.\nWrote {public}. Give it to {others}.")
