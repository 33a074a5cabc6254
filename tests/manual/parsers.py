"""Commands that cannot run in a test, put before the real program's own parser or help."""

import re
import subprocess
import sys
import tempfile
from functools import cache
from itertools import pairwise, takewhile
from pathlib import Path

import typer.main
import yaml
from typer.testing import CliRunner

from tests.chart.release import need
from tests.conftest import ROOT
from tritonpack.cli import app
from tritonpack.serve.binary import find_triton
from tritonpack_loadtest.sla import read_sla

COMMANDS = typer.main.get_command(app).commands
CHART = "charts/tritonpack"
_FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")


def flags_in(text):
    return set(_FLAG.findall(text))


def options_of(command):
    return {flag for option in COMMANDS[command].params for flag in (*option.opts, *option.secondary_opts)}


@cache
def flags_of_the_project():
    """The command line's, and the benchmarks'."""
    written = [file.read_text() for file in ROOT.glob("benchmarks/**/*.py")]
    benchmarks = flags_in(" ".join([*written, run(sys.executable, "-m", "benchmarks.encoders", "--help")]))
    return benchmarks.union(*map(options_of, COMMANDS))


def run(*words, **options):
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, timeout=120, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def is_synopsis(line):
    return bool(re.match(r"tritonpack[^#]* (\[[-A-Z]|(MODEL|NAME|DIR|FILE|URL|N)\b)", line))


def synopsis(line):
    """Its command, its options and the choices that it lists exist."""
    command = line.split()[1]
    assert command in COMMANDS, command
    assert flags_in(line) <= options_of(command), line
    for listed in re.findall(r"--[\w-]+ ([a-z][\w|]*\|\w+)", line):
        assert set(listed.split("|")) <= set(re.findall(r"\w+", CliRunner().invoke(app, [command, "--help"]).output)), (
            line
        )


def tritonpack(command, *words):
    """Its arguments by name."""
    assert command in COMMANDS, command
    return COMMANDS[command].make_context(command, list(words)).params


def make(*words):
    makefile = (ROOT / "Makefile").read_text()
    for name, value in (word.split("=", 1) for word in words if "=" in word):
        assert f"$({name})" in makefile, name
        if name == "ARGS" and words[0] in COMMANDS:
            synopsis(f"tritonpack {words[0]} {value}")
    run("make", "--dry-run", *words)


def _in_help(words, *helps):
    unknown = flags_in(" ".join(words)) - flags_in("".join(helps))
    assert not unknown, unknown


def helm(*words):
    _in_help(words, run(need("helm"), words[0], "--help"))
    if words[0] in ("install", "upgrade"):
        assert CHART in words
        pairs = pairwise(words)
        given = [pair for pair in pairs if pair[0].startswith("--set") or pair[1].startswith(f"{CHART}/")]
        values("{}", *(word for pair in given for word in pair))


def values(text, *settings):
    """The chart takes them, once it has the images that it cannot do without."""
    images = "image.repository=a,image.tag=b,test.image.repository=c,test.image.tag=d"
    run(need("helm"), "template", CHART, "--set", images, "--values", "-", *settings, input=text)


def settings(text):
    """A page's YAML is an SLA file, or else the chart's values."""
    if "defaults" in yaml.safe_load(text):
        Path("sla.yaml").write_text(text)
        assert read_sla(Path("sla.yaml"), "sentiment")
    else:
        values(text, "--set", r"test.files.tickets\.csv=text")


def kubectl(*words):
    subcommand = takewhile(lambda word: word[0] != "-", words)
    _in_help(words, run(need("kubectl"), *subcommand, "--help"), run("kubectl", "options"))


def locust(*words):
    parse = "from locust.argument_parser import get_parser; get_parser().parse_args(sys.argv[2:])"
    run(sys.executable, "-c", f"import runpy, sys; runpy.run_path(sys.argv[1]); {parse}", words[1], *words)


def tritonserver(*words):
    with tempfile.TemporaryDirectory() as folder:
        binary = find_triton(Path(folder))
        done = subprocess.run([*binary.command, "--help"], env=binary.environment, capture_output=True, check=False)
    _in_help(words, (done.stdout + done.stderr).decode())


def sudo(*words):
    if words[-2] == "tritonpack" and words[-1] in COMMANDS:
        tritonpack(words[-1])


def _not_ours(*_):
    """bash has read the line, and nothing in it depends on this project."""


PARSERS = {each.__name__: each for each in (make, helm, kubectl, locust, tritonserver, sudo)}
PARSERS |= dict.fromkeys(["aws", "docker", "gcloud", "pip"], _not_ours)
