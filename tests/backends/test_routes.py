"""The shapes that a build chooses, and how batches keep to them."""

import threading
from collections import Counter
from queue import SimpleQueue
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conftest import command
from tritonpack.build.length_log import read_lengths
from tritonpack.build.lengths import choose_routes
from tritonpack.build.targets import precisions
from tritonpack.errors import TritonpackError
from tritonpack_ensemble import scheduler
from tritonpack_ensemble.backlog import Job
from tritonpack_ensemble.engine import Output
from tritonpack_ensemble.handover import appetite
from tritonpack_ensemble.manifest import Behaviour, Manifest, Signature, Source
from tritonpack_ensemble.packing import by_route
from tritonpack_ensemble.sequences import Tokens
from tritonpack_ensemble.tuning import Tuning

SIGNATURE = Signature(packed=True, inputs={}, outputs=(), per_token=False, vocabulary=9, token_types=1)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 900), min_size=1), st.integers(16, 9000), st.booleans(), st.data())
def test_no_legal_input_is_outside_every_profile(seen, longest, packed, data):
    routes = choose_routes(Counter(seen), SIGNATURE.model_copy(update={"packed": packed}), longest, "tensorrt")
    assert sum(min(length, longest) <= routes[0].length for length in seen) >= 0.95 * len(seen)
    assert routes[0].length <= 64 or sum(length <= routes[0].length - 32 for length in seen) < 0.95 * len(seen)
    lengths = [
        longest,
        *data.draw(st.lists(st.integers(1, longest), max_size=60)),
        *[2] * data.draw(st.integers(0, 2000)),
    ]
    placed = []
    for places, layout in by_route(lengths, routes):
        (route,) = (each for each in routes if each.length == layout.length)
        assert sum(len(layout.rows) in profile for profile in route.profiles) == 1
        assert all(len(row) <= layout.abreast == route.abreast for row in layout.rows)
        assert all(sum(lengths[places[each]] for each in row) <= route.length for row in layout.rows)
        placed += [places[each] for row in layout.rows for each in row]
    assert sorted(placed) == list(range(len(lengths)))


def test_a_nearly_full_batch_gets_the_preferred_size():
    routes = choose_routes(Counter([10]), SIGNATURE, 512, "tensorrt")
    sizes = [[len(layout.rows) for _, layout in by_route([64] * count, routes)] for count in (100, 123, 130)]
    assert sizes == [[100], [128], [128, 2]]


@pytest.mark.parametrize(
    "content", [b"12\n7\n12", b"\xef\xbb\xbf12\r\n\r\n7\r\n12\r\n", b'Last week\nTokens;\n"12";\n;\n 7.0;\n12;\n']
)
def test_a_length_log_as_people_save_it(content, tmp_path):
    for name in ("log", "log.csv"):
        (tmp_path / name).write_bytes(content)
        assert read_lengths(tmp_path / name) == {12: 2, 7: 1}


def test_a_length_log_with_other_columns(tmp_path):
    (tmp_path / "log.csv").write_text('Monday\nid;"Tokens";ms\n1;12;40\n\n2;7;9\n3;12;1,5\n')
    assert read_lengths(tmp_path / "log.csv") == {12: 2, 7: 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"12\n1,024\n", "line 2 is not"),
        (b"12\n-3", "line 2"),
        (b"a,b\n1,2\n", "line 2"),
        (b"1.000\n12", "line 1"),
        (b"tokens", "no token"),
        ("12".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_length_log(content, cause, tmp_path):
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(TritonpackError, match=cause):
        read_lengths(tmp_path / "log")


def test_a_named_precision_holds_wherever_it_is_offered():
    assert precisions(["tensorrt"], "int8") == (("fp32",), ("int8",))
    assert precisions(["cpu", "tensorrt"], "int8") == (("int8",), ("int8",))
    assert precisions(["cpu", "tensorrt"], "fp16") == (("fp32", "bf16", "int8"), ("fp16",))
    with pytest.raises(TritonpackError, match="Add --target tensorrt"):
        precisions(["cpu"], "fp16")


def test_build_prints_the_histogram_and_the_profiles(zoo, tmp_path):
    (tmp_path / "log").write_text("20\n" * 80 + "90\n" * 16 + "5000\n" * 4)
    words = ["--repository", tmp_path / "r", "--target", "TensorRT", "--lengths", tmp_path / "log", "--no-verify"]
    done = command("build", zoo.folders["embed"], "--name", "tiny", *words)
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert f"32 80.0% {'#' * 32}" in lines, done.stderr
    assert (
        "tiny_v1_tensorrt_96: rows of 96 tokens, which 96.0% of sequences fit; profiles of 1-5, 6-21, 22-85 rows."
        in lines
    )
    assert any(line.startswith("tiny_v1_tensorrt_160: rows of 160 tokens, which 100.0%") for line in lines)


def test_a_gpu_gets_large_batches_and_a_trickle_does_not_make_it_refuse_a_crowd(monkeypatch):
    """By the scheduler's clock, a batch takes 2 ms whatever its size."""
    clock, batches, held, replies = SimpleNamespace(now=1.0), [], threading.Event(), SimpleQueue()
    monkeypatch.setattr(scheduler, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def run(sequences):
        held.wait()
        clock.now += 0.002
        batches.append({len(each.ids) for each in sequences})
        return Output([np.zeros((1, 1))] * len(sequences), 0)

    def admit(*lengths):
        gpu.admit(Job([Tokens([1] * length, length) for length in lengths], replies.put, clock.now))

    manifest = Manifest(source=Source(model=""), behaviour=Behaviour(task="", max_tokens=512), signature=SIGNATURE)
    batching = appetite(tuple(choose_routes(Counter([10]), SIGNATURE, 512, "tensorrt")), on_gpu=True)
    gpu = scheduler.EncoderScheduler(
        manifest, SimpleNamespace(threads=1, run=run), 1, None, Tuning(p99_ms=100), appetite=batching
    )
    held.set()
    for _ in range(30):
        admit(10)
        replies.get()
    held.clear()
    for _ in range(60):
        admit(*[10] * 31, 200)
    held.set()
    gpu.close()
    assert replies.qsize() == 60
    assert len(batches) < 30 + 12
    assert not any({10, 200} <= batch for batch in batches)
