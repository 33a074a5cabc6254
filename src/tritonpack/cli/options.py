"""Options that several commands take."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tritonpack import DEFAULT_REPOSITORY

REPOSITORY = Path(DEFAULT_REPOSITORY)
Repository = Annotated[Path, typer.Option(metavar="DIR", help="The model repository.")]
Models = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="NAME", help="NAME or NAME_v3. Default: the live, previous and newest versions."),
]
Live = Annotated[
    list[str] | None,
    typer.Option("--live", metavar="NAME_vN", help="The version that answers to NAME. Default: the repository's."),
]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The model.")]
Force = Annotated[bool, typer.Option("--force", help="Accept another task, or vectors unlike the live version's.")]
PlanCache = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where TensorRT plans are kept. Default: ~/.cache/tritonpack/plans.")
]


class Target(StrEnum):
    cpu = "cpu"
    tensorrt = "tensorrt"
    onnxruntime = "onnxruntime"


def command_line(repository: Path, *words: str) -> str:
    """A command to suggest, as it would be typed."""
    return shlex.join(["tritonpack", *words, *(["--repository", str(repository)] if repository != REPOSITORY else [])])
