"""`tritonpack prune`"""

from typing import Annotated

import typer

from tritonpack.cli.options import REPOSITORY, Name, Repository
from tritonpack.errors import RepositoryError
from tritonpack.sizes import megabytes


def prune(
    name: Name,
    numbers: Annotated[
        list[str] | None, typer.Argument(metavar="[N]...", help="Versions. Default: those older than the live one.")
    ] = None,
    repository: Repository = REPOSITORY,
    keep: Annotated[int, typer.Option(min=0, metavar="N", help="Spare the newest N of those older ones.")] = 0,
) -> None:
    """Remove old versions, but never the live one, the one before it, or one that a server is using."""
    if numbers and keep:
        raise RepositoryError("Give either the versions to remove or --keep, and not both.")
    from tritonpack.lifecycle import pruning

    pruned = pruning.prune(repository, name, numbers or (), keep)
    if pruned.removed:
        print(f"Removed {', '.join(version.model for version in pruned.removed)}: {megabytes(pruned.size)}.")
    elif not pruned.in_use:
        print(f"{name} has no version to remove. The live one, the one before it and newer ones are kept.")
    if pruned.in_use:
        kept = f"Kept {', '.join(version.model for version in pruned.in_use)}, which a server or `tune` is using."
        if numbers:
            raise RepositoryError(f"{kept} Stop that, and prune again.")
        print(kept)
