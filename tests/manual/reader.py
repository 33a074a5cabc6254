"""A reader who follows a page from top to bottom, in a folder of their own.

bash reads each line. Only plumbing is on its PATH, so it hands every other command back, with its words expanded.
The pages' ports become free ones, and their load tests and searches are cut short.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from typer.testing import CliRunner

from tests.manual import parsers
from tritonpack.cli import app
from tritonpack_loadtest.checks import COMPLETE

_PLUMBING = ("cat", "cp", "env", "head", "mkdir", "mv", "openssl", "rm")
_PRELUDE = """set -euo pipefail
command_not_found_handle() { printf '%s\\0' "$@" $'\\n' >> "$HANDED"; cat > /dev/null; }
trap 'env -0 > "$HANDED.env"' EXIT
"""
_PORTS = {8000: "HTTP", 8001: "gRPC", 8002: "metrics"}
_ADDRESS = re.compile(r"127\.0\.0\.1:(800[0-2])")
_SHORTER = {
    "loadtest": ["--duration", "1", "--warmup", "0", "--rate", "110"],
    "tune": ["--budget", "20"],
}
_BY_THE_HOST = ("loadtest", "tune", "doctor")
"""These may end with a verdict against the machine that runs the tests."""


class Reader(ExitStack):
    def __init__(self, folder, patch):
        super().__init__()
        self._folder, self._patch, self._bash = folder, patch, shutil.which("bash")
        self._bin, self._handed = folder.parent / "bin", folder.parent / "handed"
        self._bin.mkdir()
        for program in _PLUMBING:
            (self._bin / program).symlink_to(shutil.which(program) or program)
        self._server, self._addresses, self._names = self.enter_context(ExitStack()), {}, {}
        patch.chdir(folder)

    def follow(self, example):
        if example.language == "python":
            shortened = re.sub(r"\b(duration|budget_seconds)=\d+", r"\1=1", example.text)
            exec(self._with_our_ports(re.sub(r"\brate=\d+", "rate=110", shortened)), self._names)
        elif example.language == "sh" and parsers.is_synopsis(example.text):
            parsers.synopsis(example.text)
        elif example.language == "sh":
            output = "".join(self._run(*words) or "" for words in self._read(example.text))
            assert example.output is None or output.split() == example.output.split(), output
        elif example.language == "yaml":
            parsers.settings(example.text)
        else:
            assert example.language in ("text", "json", "ini", "promql"), "The tests do not know this language."

    def _read(self, line):
        """The commands that bash handed back. What the line exported stays in the environment."""
        self._handed.write_bytes(b"")
        given = os.environ | {"PATH": str(self._bin), "HANDED": str(self._handed)}
        subprocess.run([self._bash, "-c", _PRELUDE + line], env=given, stdin=subprocess.DEVNULL, check=True, timeout=60)
        for name, value in (each.split("=", 1) for each in Path(f"{self._handed}.env").read_text().split("\0")[:-1]):
            if given.get(name) != value and name not in ("_", "SHLVL", "PWD", "OLDPWD"):
                self._patch.setenv(name, value)
        return [command.split("\0") for command in self._handed.read_text().split("\0\n\0")[:-1]]

    def _run(self, program, *words):
        if program == "tritonpack":
            return self._tritonpack(*words)
        if program == "curl":
            return parsers.run("curl", "--fail-with-body", "--noproxy", "*", *map(self._with_our_ports, words))
        assert program in parsers.PARSERS, "The tests do not know this program."
        return parsers.PARSERS[program](*words)

    def _tritonpack(self, command, *words):
        given = parsers.tritonpack(command, *words)
        if _needs_more_than_this_machine(command, words, given):
            return None
        if command == "serve":
            return self._serve(*words)
        if command == "loadtest":
            report = Path(given["report"] or self._folder.parent / "report")
            words += ("--url", given["url"] or "http://127.0.0.1:8000", "--report", str(report))
        done = CliRunner().invoke(app, [command, *map(self._with_our_ports, words), *_SHORTER.get(command, ())])
        status = getattr(done.exception, "exit_status", done.exit_code)
        if done.exception and not isinstance(done.exception, SystemExit) and not hasattr(done.exception, "exit_status"):
            raise done.exception
        assert status in (0, command in _BY_THE_HOST), f"{done.output}{done.exception}"
        if command == "loadtest":
            found = json.loads((report / "report.json").read_bytes())
            assert found["p99_ms"] and all(each["passed"] for each in found["checks"] if each["name"] == COMPLETE)
        return done.stdout

    def _with_our_ports(self, text):
        if _ADDRESS.search(text) and not self._addresses:
            self._serve()
        return _ADDRESS.sub(lambda match: self._addresses[_PORTS[int(match[1])]], text)

    def _serve(self, *words):
        self._server.close()
        ports = (f"--{purpose}-port=0" for purpose in ("http", "grpc", "metrics", "health"))
        command = [sys.executable, "-m", "tritonpack", "serve", *words, "--host=127.0.0.1", *ports]
        server = self._server.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self._server.callback(server.wait, 120)
        self._server.callback(server.terminate)
        said = ""
        while "Ready." not in said and (line := server.stdout.readline()):
            said += line
        assert "Ready." in said, said
        self._addresses = dict(re.findall(r"(\w+) +\w+://([\d.:]+)", said))


def _needs_more_than_this_machine(command, words, given):
    """A cluster, a GPU or a bucket."""
    on_gpu = command == "plans" or (command == "serve" and (given["target"] != "cpu" or given["device"] == "gpu"))
    return command == "deploy" or on_gpu or (command == "fetch" and any("://" in word for word in words))
