"""Models that are built here, and loaded on a CPU that qemu-user emulates."""

import json
import os
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from tests import checkpoints
from tests.conftest import ROOT, build_into
from tests.emulated import guest
from tests.machines import write_tree
from tritonpack.build import encoding
from tritonpack.precision.criteria import CRITERIA
from tritonpack_client.builtin import builtin_samples
from tritonpack_client.tasks import CLASSIFY


class Models:
    def __init__(self, folder):
        self._folder, self.repository, self._samples = folder, folder / "repository", folder / "samples.jsonl"
        texts = [sample.inputs["text"][:40] for sample in builtin_samples(CLASSIFY)[:200]]
        rows = (json.dumps({"text": f"{first} {text}"}) for first in ("so,", "well,") for text in texts)
        self._samples.write_text("\n".join(rows))
        self._embedder = checkpoints.save_embedder(folder / "embedder")

    def build(self, name, precision, checkpoint=None):
        assert build_into(self.repository, checkpoint or self._embedder, name, precision, self._samples).version

    def build_every_int8(self):
        """Their names. Between them, they have each operator that an int8 graph may have."""
        self.build("int8", "int8")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(encoding, "_CPU_LADDER", encoding._CPU_LADDER[-1:])
            self.build("int8-closest", "int8")
            # A translator with random weights cannot pass the gate. Only its arithmetic matters here.
            patch.setitem(CRITERIA, "translate", replace(CRITERIA["translate"], judge=lambda _: ([], [])))
            self.build("int8-translator", "int8", checkpoints.save(self._folder / "translator", "marian", "translate"))
        return ["int8", "int8-closest", "int8-translator"]

    def emulate(self, names, qemu, cpu, machine, python, root, paths=()):
        """What guest.py prints, and its log. qemu looks for every file under `root` first, /proc/cpuinfo too."""
        if not shutil.which(qemu):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Not on PATH: {qemu}.")
        sources = [ROOT / folder for folder in ("src", "ensemble", "clients")]
        words = [qemu, "-cpu", cpu, "-L", write_tree(root, machine), python, guest.__file__, self.repository, *names]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [*sources, *paths]))}
        done = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=900, check=False)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), done.stderr

    def distance(self, name, found):
        """From this CPU's outputs, relative to their size."""
        here = guest.answer(self.repository, name)["outputs"]
        return np.linalg.norm(np.subtract(found[name]["outputs"], here)) / np.linalg.norm(here)
