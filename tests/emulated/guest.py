"""Runs on the emulated CPU. Loads each model of a job, and prints its engine's outputs, or why it was refused."""

import json
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from tritonpack.repository.layout import find
from tritonpack_ensemble.errors import LoadError
from tritonpack_ensemble.host import this_cpu
from tritonpack_ensemble.pipeline import start_scheduler
from tritonpack_ensemble.tasks import open_task

TEXTS = ["Hi", "it is not bad, just long", "Ana Núñez flew to Ouagadougou", "The parcel came, and it was open. " * 4]


def answer(repository, name):
    version = find(Path(repository), name)
    manifest = version.manifest()
    try:
        scheduler = start_scheduler(version, manifest, partial(print, file=sys.stderr), cpus=1)
    except LoadError as error:
        return {"refused": str(error)}
    with closing(scheduler):
        states = scheduler.engine.probe(open_task(version, manifest).tokenize({"text": TEXTS}).sequences)
    return {"on": str(scheduler.engine.candidate), "outputs": np.concatenate(states).tolist()}


if __name__ == "__main__":
    repository, *names = sys.argv[1:]
    json.dump({"features": this_cpu().features} | {name: answer(repository, name) for name in names}, sys.stdout)
