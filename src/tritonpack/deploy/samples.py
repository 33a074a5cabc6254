"""The user's sample files, checked here and written anew as JSON Lines that fit in a release."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from tritonpack.deploy.order import DeployError, Say
from tritonpack.precision.holdout import with_model_labels
from tritonpack_client.samples import read_samples
from tritonpack_client.tasks import CLASSIFY, TASKS
from tritonpack_ensemble.manifest import Behaviour, Version

MOST_BYTES = 350_000
"""Helm's record of a revision holds the files twice, and must fit in a Secret of 1 MiB."""


def file_name(model: str) -> str:
    return f"{model}.jsonl"


def sample_files(given: Sequence[str], models: Mapping[str, Version], taken: int, say: Say) -> dict[str, str]:
    """`taken` is the bytes of the deploy's notes, which the record holds once."""
    room = max(0, MOST_BYTES - taken // 2) // len(models)
    files: dict[str, str] = {}
    for each in given:
        name, _, path = each.partition("=")
        if name not in models or not path:
            if len(models) > 1 or (path and not Path(each).exists()):
                raise DeployError(f"Give --samples as NAME=FILE, where NAME is one of: {', '.join(models)}.")
            name, path = next(iter(models)), each
        if file_name(name) in files:
            raise DeployError(f"--samples is given twice for {name}. Put its samples in one file.")
        behaviour = models[name].manifest().behaviour
        files[file_name(name)] = _lines(Path(path).expanduser(), behaviour, room, say)
    return files


def _lines(path: Path, behaviour: Behaviour, room: int, say: Say) -> str:
    task = TASKS[behaviour.task]
    samples = read_samples(path, task)
    if task is CLASSIFY:
        with_model_labels(samples, behaviour, path)
    # In this order any first part is a fair draw, which keeps a query's passages together.
    samples.sort(key=lambda sample: hashlib.sha256(sample.inputs[task.required[0]].encode()).digest())
    lines = []
    for sample in samples:
        line = json.dumps(sample.inputs | {"label": sample.truth}, ensure_ascii=False) + "\n"
        if (size := len(line.encode())) <= room:
            lines.append(line)
            room -= size
    if not lines:
        raise DeployError(f"No row of {path} fits in {room:,} bytes. Put the file on the chart's test.volume.")
    if len(lines) < len(samples):
        say(f"Using {len(lines):,} of the {len(samples):,} rows of {path}, drawn at random. For all, use test.volume.")
    return "".join(lines)
