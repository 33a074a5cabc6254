"""`tritonpack versions`"""

from pathlib import Path
from typing import Annotated

import typer

from tritonpack.cli.options import REPOSITORY, Name, Repository
from tritonpack.errors import TritonpackError


def versions(
    name: Name,
    repository: Repository = REPOSITORY,
    compare: Annotated[
        tuple[str, str] | None, typer.Option(metavar="A B", help="Show where two versions' answers differ.")
    ] = None,
    samples: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For --compare: your texts. Default: built-in ones.")
    ] = None,
    rows: Annotated[int, typer.Option(min=0, metavar="N", help="For --compare: how many differences to show.")] = 10,
) -> None:
    """Show a model's versions: which is live, where each came from, what it proved, and how fast it was."""
    if samples and not compare:
        raise TritonpackError("--samples is for a comparison. Give two versions too, as in --compare 1 2.")
    from tritonpack.cli import tables

    if compare:
        from tritonpack.lifecycle import comparison
        from tritonpack.repository.layout import choose

        first, second = (choose(repository, name, each) for each in compare)
        tables.print_comparison(first, second, comparison.compare(first, second, samples), rows)
    else:
        from tritonpack.lifecycle.listing import listing

        tables.print_listing(listing(repository, name))
