"""The command line. A command parses, calls one function and prints; heavy imports wait until it runs."""

import os
import sys

import typer

from tritonpack.cli.build import build
from tritonpack.cli.deploy import deploy
from tritonpack.cli.doctor import doctor
from tritonpack.cli.fetch import fetch
from tritonpack.cli.infer import infer
from tritonpack.cli.loadtest import loadtest
from tritonpack.cli.pack import keygen, pack
from tritonpack.cli.plans import plans
from tritonpack.cli.probe import probe
from tritonpack.cli.profile import profile
from tritonpack.cli.promote import promote, rollback
from tritonpack.cli.prune import prune
from tritonpack.cli.serve import serve
from tritonpack.cli.tune import tune
from tritonpack.cli.versions import versions
from tritonpack.exits import run

app = typer.Typer(
    help="From a Hugging Face checkpoint to a fast, verified Triton ensemble.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(build, serve, infer, loadtest, tune, profile),
    *(versions, promote, rollback, prune),
    *(deploy, pack, keygen, probe, fetch, plans, doctor),
):
    app.command()(command)


def main() -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    run(app)
