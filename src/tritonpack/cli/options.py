"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from tritonpack import DEFAULT_REPOSITORY
from tritonpack.errors import TritonpackError

REPOSITORY = Path(DEFAULT_REPOSITORY)
Repository = Annotated[Path, typer.Option(metavar="DIR", help="The model repository.")]


def check_targets(*targets: str) -> None:
    for target in targets:
        if target.lower() != "cpu":
            raise TritonpackError(f"This version of tritonpack has no target {target!r}. Use --target cpu.")
