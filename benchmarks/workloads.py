"""The texts that benchmarks run on: short, long, and nine short to one long."""

import argparse
import json
import random
from dataclasses import dataclass
from pathlib import Path

from tritonpack_client.builtin import builtin_samples
from tritonpack_client.samples import Sample, read_samples
from tritonpack_client.tasks import TASKS

DEFAULT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
DEFAULT_NAME = DEFAULT_MODEL.rpartition("/")[2]


def parser(description: str | None, needs_data: bool = True) -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    found.add_argument("--data", type=Data, required=needs_data, help="a folder with the files in docs/performance.md")
    found.add_argument("--work", type=Path, default=Path("build/bench"), help="where models are built and kept")
    return found


@dataclass(frozen=True)
class Data:
    folder: str

    @staticmethod
    def built_in(folder: Path) -> "Data":
        """Only a short workload: the built-in sentences, twice over, so that they are enough for int8."""
        rows = [sample.inputs for sample in builtin_samples(TASKS["classify"]) if len(sample.inputs["text"]) < 200]
        folder.mkdir(parents=True, exist_ok=True)
        data = Data(str(folder))
        data.path("tickets").write_text("\n".join(map(json.dumps, 2 * rows)))
        return data

    def path(self, name: str) -> Path:
        return Path(self.folder, f"{name}.jsonl")

    def rows(self, name: str) -> list[dict]:
        """Shuffled, since neighbours in these files are alike."""
        rows = [json.loads(line) for line in self.path(name).read_bytes().splitlines() if line]
        random.Random(1).shuffle(rows)
        return rows

    def texts(self, name: str) -> list[str]:
        return [row["text"] for row in self.rows(name)]

    def samples(self, name: str) -> list[Sample]:
        return read_samples(self.path(name), TASKS["classify"])

    def mixed(self) -> list[Sample]:
        short = self.samples("tickets")
        return short + self.samples("reviews")[: len(short) // 9]
