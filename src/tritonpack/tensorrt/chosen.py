"""Plans for a server, made in a process of their own, which gives all its GPU memory back and can be stopped."""

import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from tritonpack.errors import GateFailed
from tritonpack.exits import ending_with_parent
from tritonpack_ensemble.errors import GpuError
from tritonpack_ensemble.manifest import Precision, Record, Version


class Chosen(Record):
    precision: Precision
    plans: dict[str, Path]
    """By backend model. A translator's are named alike."""


def choose_apart(version: Version, cache: Path, say: Callable[[str], None], stop: threading.Event) -> Chosen:
    options = {"repository": version.repository, "plan-cache": cache, "model": version.model}
    command = [sys.executable, "-m", "tritonpack", "plans", *(f"--{key}={value}" for key, value in options.items())]
    said: list[str] = []
    with subprocess.Popen(
        [*command, "--json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        preexec_fn=ending_with_parent(signal.SIGKILL),
    ) as child:

        def relay() -> None:
            for line in child.stderr or ():
                (said.append if line.startswith("Error: ") else say)(line.removeprefix("Error: ").rstrip())

        reader = threading.Thread(target=relay, name="plans-log")
        reader.start()
        while reader.is_alive() and not stop.wait(0.1):
            pass
        if stop.is_set():
            child.kill()
            reader.join()
            raise InterruptedError
        output = child.stdout.read() if child.stdout else ""
    if not child.returncode:
        return Chosen.model_validate_json(output.splitlines()[-1])
    if said:
        raise (GateFailed if child.returncode == GateFailed.exit_status else GpuError)(said[-1])
    ending = signal.Signals(-child.returncode).name if child.returncode < 0 else f"status {child.returncode}"
    raise GpuError(f"Building the plans ended with {ending}. Allow more memory, or run `tritonpack doctor`.")
