"""A translator's decoder step on one core, beside the time that it takes only to read the step's weights."""

import argparse
import timeit
from collections import Counter
from pathlib import Path

import numpy as np
import onnx_ir as ir

from tritonpack.profile.nodes import Recorder
from tritonpack.repository.layout import find
from tritonpack.scratch import scratch
from tritonpack_ensemble.engine import Candidate
from tritonpack_ensemble.host import this_cpu
from tritonpack_ensemble.providers import DEFAULT
from tritonpack_ensemble.sequences import Tokens
from tritonpack_ensemble.translation.batch import RunningBatch
from tritonpack_ensemble.translation.translator import Translator

_SOURCE_TOKENS, _STEPS, _ROWS = 38, 33, (1, 16, 96)
_KINDS = {"MatMul": "products", "MatMulIntegerToFloat": "products", "GroupQueryAttention": "attention"}


def weight_bytes(graph: Path) -> int:
    """Of the matrix products. A step reads only a row of the word table."""
    products = (node for node in ir.load(graph).graph if _KINDS.get(node.op_type) == "products")
    return sum(node.inputs[1].const_value.nbytes for node in products)


def reading_seconds(size: int) -> float:
    """By the faster of two loops that do next to nothing else."""
    matrix = np.ones((size // 2048, 512), np.float32)
    return min(min(timeit.repeat(read, number=1, repeat=50)) for read in (matrix.max, lambda: matrix @ matrix[0]))


def step_seconds(engine: Translator, rows: int) -> float:
    """The mean over a sentence's steps, each at its best of three."""
    random, seats = np.random.default_rng(0), max(1, rows // engine.generation.beams)
    sources = [Tokens(random.integers(3, 500, _SOURCE_TOKENS).tolist(), 0) for _ in range(seats)]
    cache, turns = engine.open_cache(seats), []
    for _ in range(3):
        batch = RunningBatch(engine.generation.model_copy(update={"ends": ()}), cache)
        batch.admit(sources, range(seats))
        turns.append(timeit.repeat(batch.step, number=1, repeat=_STEPS))
    return float(np.min(turns, axis=0).mean())


def shares(version, manifest, variant, rows: int) -> Counter:
    """Of the operators' time, by ONNX Runtime's profiler."""
    with scratch() as folder:
        recorder, spent = Recorder(variant, folder), Counter()
        step_seconds(Translator(version, manifest, recorder.candidate), rows)
        for span in (each.span for each in recorder.operators() if each.place.in_decoder):
            spent[_KINDS.get(span.name, "other")] += span.seconds
    return spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="A built translator.")
    parser.add_argument("--repository", type=Path, default=Path("model_repository"))
    options = parser.parse_args()
    version = find(options.repository, options.name)
    manifest = version.manifest()
    print(f"On {this_cpu()}.\n")
    print("| Precision | Weights | Reading them | Rows | A step | Over the reading | Products, attention, other |")
    print("|---" * 7 + "|")
    for variant in (each for each in manifest.variants if each.graphs):
        engine, size = (
            Translator(version, manifest, Candidate(variant, DEFAULT)),
            weight_bytes(version.file(variant.step)),
        )
        reading = reading_seconds(size)
        for rows in _ROWS:
            step, spent = step_seconds(engine, rows), shares(version, manifest, variant, rows)
            parts = ", ".join(f"{spent[kind] / spent.total():.0%}" for kind in ("products", "attention", "other"))
            times = f"{reading * 1000:.2f} ms | {rows} | {step * 1000:.2f} ms | {step / reading:.1f}x"
            print(f"| {variant.precision} | {size / 1e6:.0f} MB | {times} | {parts} |", flush=True)


if __name__ == "__main__":
    main()
