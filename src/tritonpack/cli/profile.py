"""`tritonpack profile`"""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from tritonpack.cli.options import REPOSITORY, Repository


def profile(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The model, or one version of it as NAME_v3.")],
    repository: Repository = REPOSITORY,
    samples: Annotated[Path | None, typer.Option(metavar="FILE", help="Your texts. Default: built-in ones.")] = None,
    precision: Annotated[
        list[str] | None, typer.Option(metavar="fp32|bf16|int8", help="Default: each that this host can serve.")
    ] = None,
    requests: Annotated[int, typer.Option(min=1, max=10_000, metavar="N", help="For each precision.")] = 200,
    rows: Annotated[int, typer.Option(min=1, metavar="N", help="In each request.")] = 1,
    concurrency: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="Requests in flight.")] = 4,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The trace, for Perfetto. Default: NAME.trace.json.")
    ] = None,
) -> None:
    """Show where a request's time goes on this host's CPUs: by stage, operator type and layer."""
    from tritonpack.cli.profile_tables import print_profile
    from tritonpack.profile import profiler
    from tritonpack.profile.trace import write_trace

    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # As in the server.
    load = profiler.Load(samples, requests, rows, concurrency)
    found = profiler.profile(name, repository, load, precision or (), lambda step: print(step, file=sys.stderr))
    print_profile(found)
    write_trace(found, trace := trace or Path(f"{name}.trace.json"))
    print(f"Wrote {trace}. Open it at https://ui.perfetto.dev.")
