"""`tritonpack build`"""

import sys
import time
from pathlib import Path
from typing import Annotated, Literal

import typer

from tritonpack.cli.options import REPOSITORY, Force, Repository, Target
from tritonpack.errors import GateFailed, TritonpackError


def build(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A hub id, a checkpoint's folder, or an .onnx file.")],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="What clients will call the model.")],
    repository: Repository = REPOSITORY,
    revision: Annotated[str | None, typer.Option(help="A branch, tag or commit on the hub.")] = None,
    task: Annotated[
        str | None,
        typer.Option(help="classify, embed, rerank, ner, qa, features or translate. Default: the checkpoint's."),
    ] = None,
    samples: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your texts, for the gate. 400 rows or more allow int8.")
    ] = None,
    precision: Annotated[
        Literal["auto", "fp32", "bf16", "fp16", "int8"],
        typer.Option(case_sensitive=False, help="auto keeps all that pass the gate, and serves the fastest."),
    ] = "auto",
    target: Annotated[
        list[Target] | None, typer.Option(case_sensitive=False, help="Where it will run. Repeat it. Default: cpu.")
    ] = None,
    lengths: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your traffic's token counts, one a line. Default: the samples'."),
    ] = None,
    verify: Annotated[
        bool | None, typer.Option(help="Compare fp32 with the reference library. Default: if the torch extra is there.")
    ] = None,
    submodel: Annotated[str, typer.Option(metavar="PREFIX", help="Serve only the tensors under this prefix.")] = "",
    prompt: Annotated[
        list[str] | None, typer.Option(metavar="NAME=TEXT", help="A prompt for embed, such as 'query=query: '.")
    ] = None,
    max_tokens: Annotated[
        int | None, typer.Option(min=16, help="The longest sequence. Default: the checkpoint's.")
    ] = None,
    source_language: Annotated[str | None, typer.Option(metavar="CODE", help="To translate from, such as en.")] = None,
    target_language: Annotated[str | None, typer.Option(metavar="CODE", help="To translate into, such as de.")] = None,
    prefix: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Put before each sentence to translate. Default: the languages'.")
    ] = None,
    beams: Annotated[
        int | None, typer.Option(min=1, help="For translate: 1 is greedy, and 16 the most. Default: the checkpoint's.")
    ] = None,
    promote: Annotated[
        bool, typer.Option("--promote", help="Make it live. Without this, only a model's first version is.")
    ] = False,
    force: Force = False,
) -> None:
    """Turn a checkpoint into a new, proven version of a Triton ensemble."""
    if any("=" not in each for each in prompt or ()):
        raise TritonpackError("--prompt takes a name and a text. Write it as --prompt 'query=query: '.")
    if force and not promote:
        raise TritonpackError("--force is for the promotion. Give --promote too, or leave it out.")
    start = time.monotonic()

    from tritonpack.build import builder
    from tritonpack.checkpoint.reader import Wanted
    from tritonpack.cli.promote import introduce
    from tritonpack.cli.report import print_report
    from tritonpack_ensemble.manifest import Version

    prompts = dict(each.split("=", 1) for each in prompt or ())
    wanted = Wanted(
        model,
        revision,
        task and task.lower(),
        submodel,
        prompts,
        max_tokens,
        source_language,
        target_language,
        prefix,
        beams,
    )
    named = None if precision == "auto" else precision
    targets = tuple(each.value for each in target or [Target.cpu])
    order = builder.Order(wanted, name, repository, samples, named, verify, targets, lengths)
    built = builder.build(order, lambda step: print(f"[{time.monotonic() - start:3.0f} s] {step}", file=sys.stderr))
    print_report(built)
    if not built.version:
        lower = built.manifest.variants and precision not in ("auto", "fp32")
        remedy = "Use --precision auto." if lower else "The lines above say what differs."
        raise GateFailed(f"The model did not pass, and {repository} is unchanged. {remedy}")
    introduce(Version(repository, name, built.version.number), promote, force)
