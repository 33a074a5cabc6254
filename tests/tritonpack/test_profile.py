"""`profile`: that its figures are the work's own, and that its trace is one that Perfetto reads."""

import dataclasses
import json
import time
from collections import Counter, defaultdict

import onnx_ir as ir
import pytest
from typer.testing import CliRunner

from tests import checkpoints
from tests.conftest import build_into
from tests.tritonpack.test_own_models import export
from tritonpack.cli import app
from tritonpack.errors import TritonpackError
from tritonpack.profile.profiler import Load, profile
from tritonpack.profile.stages import STAGES
from tritonpack.profile.trace import write_trace
from tritonpack_client.tasks import TASKS
from tritonpack_ensemble import pipeline, selection
from tritonpack_ensemble.admission import Admission
from tritonpack_ensemble.engine import Engine
from tritonpack_ensemble.providers import DEFAULT, OPENVINO
from tritonpack_ensemble.tasks.classify import Classify

FEW = Load(requests=6, rows=2, concurrency=3)
LAYERS = ["embeddings, masks", "layer 0", "layer 1", "head"]
PAUSE = 0.05


def products(found):
    """How many of a layer's nodes are matrix products."""
    nodes = {(each.place, each.span.details, each.span.name) for each in found.measured[0].operators}
    counts = Counter(place for place, _, kind in nodes if "MatMul" in kind or "Gemm" in kind)
    return {place.name(found.translates): counts[place] for place in sorted({node[0] for node in nodes})}


def slices(path):
    """Each thread's events, once they are seen to nest, as Perfetto requires."""
    events, threads = json.loads(path.read_bytes())["traceEvents"], defaultdict(list)
    named = {(each["pid"], each["tid"]) for each in events if each["name"] == "thread_name"}
    assert len({thread for _, thread in named}) == len(named)
    for event in sorted((each for each in events if each["ph"] == "X"), key=lambda each: each["ts"]):
        threads[event["pid"], event["tid"]].append(event)
    assert set(threads) == named
    for own in threads.values():
        ends = []
        for event in own:
            ends = [end for end in ends if end > event["ts"]]
            assert all(event["ts"] + event["dur"] <= end for end in ends)
            ends.append(event["ts"] + event["dur"])
    return [event for own in threads.values() for event in own]


@pytest.mark.parametrize("task", TASKS)
def test_every_task(task, zoo, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "usable_cpus", lambda: 2)
    found = profile(task, zoo.repository, FEW)
    stages = found.measured[0].stages
    assert all(stages.mean_seconds(stage) > 0 for stage in STAGES)
    assert sum(map(stages.mean_seconds, STAGES)) == pytest.approx(sum(each.seconds for each in stages.requests) / 6)
    layers = products(found)
    if task == "translate":
        assert list(layers) == [f"{side} {name}" for side in ("encoder", "decoder") for name in LAYERS]
        assert list(layers.values()) == [0, 6, 6, 4, 0, 8, 8, 1]
    else:
        assert [layers[name] for name in LAYERS[:3]] == [0, 6, 6]
    write_trace(found, tmp_path / "trace.json")
    names = Counter(event["name"] for event in slices(tmp_path / "trace.json"))
    assert names["request"] == 6
    assert {*STAGES, "batch", "MatMul", *list(layers)[:3]} <= set(names)


@pytest.mark.parametrize(
    ("stage", "owner", "method"),
    [("tokenize", Classify, "tokenize"), ("pack", Engine, "feeds"), ("decode", Classify, "decode")],
)
def test_a_pause_shows_in_its_own_stage(stage, owner, method, zoo, monkeypatch):
    work = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *given: time.sleep(PAUSE) or work(*given))
    stages = profile("classify", zoo.repository, Load(requests=3, concurrency=1)).measured[0].stages
    assert stages.mean_seconds(stage) >= PAUSE
    assert max(STAGES, key=stages.mean_seconds) == stage


def test_callers_queue_behind_a_slow_provider(zoo, monkeypatch):
    def open_slow(use):
        session = DEFAULT.open(use)
        run = session.run
        session.run = lambda *given: time.sleep(PAUSE) or run(*given)
        return session

    slow = dataclasses.replace(DEFAULT, open=open_slow)
    monkeypatch.setattr(selection, "present_providers", lambda: [slow])
    monkeypatch.setattr(pipeline, "usable_cpus", lambda: 1)
    alone, crowd = (profile("classify", zoo.repository, Load(requests=n, concurrency=n)) for n in (1, 48))
    assert alone.measured[0].stages.mean_seconds("engine") >= PAUSE
    assert alone.measured[0].stages.batch_sequences == 1 < crowd.measured[0].stages.batch_sequences
    assert crowd.measured[0].stages.mean_seconds("queue") > PAUSE


@pytest.mark.skipif(not OPENVINO.present(), reason="OpenVINO is installed only on x86-64.")
def test_openvino_gives_its_own_nodes(zoo, tmp_path, monkeypatch):
    anywhere = dataclasses.replace(OPENVINO, native=lambda _: True)
    monkeypatch.setattr(selection, "present_providers", lambda: [anywhere])
    found = profile("ner", zoo.repository, Load(requests=20, rows=8))
    operators = found.measured[0].operators
    linears = Counter(each.place.name(False) for each in operators if each.span.name == "FullyConnected")
    assert linears == {"layer 0": 6, "layer 1": 6, "head": 1}
    assert "runs in OpenVINO" in found.remarks[0]
    write_trace(found, tmp_path / "trace.json")
    assert {"engine", "FullyConnected", "layer 1"} <= {event["name"] for event in slices(tmp_path / "trace.json")}


def test_a_refused_request_is_sent_again(zoo, monkeypatch):
    verdicts = iter([True, False, False])
    monkeypatch.setattr(Admission, "admits", lambda *_: next(verdicts, True))
    found = profile("classify", zoo.repository, Load(requests=2, concurrency=1))
    assert len(found.measured[0].stages.requests) == 2
    assert "refused a request 2 times" in found.remarks[0]


def test_graphs_that_were_written_elsewhere(tmp_path):
    build_into(tmp_path / "r", checkpoints.save(tmp_path / "deberta", "deberta-v2"), "exported")
    build_into(tmp_path / "r", graph := export(tmp_path / "own"), "own", task="classify")
    for name in ("exported", "own"):
        layers = products(profile(name, tmp_path / "r", FEW))
        assert list(layers) == LAYERS
        assert layers["layer 0"] == layers["layer 1"] >= 6
    model = ir.load(graph)
    for number, named in enumerate([*model.graph, *model.graph.initializers.values()]):
        named.name = f"n{number}"
    ir.save(model, graph)
    build_into(tmp_path / "r", graph, "nameless", task="classify")
    assert list(products(profile("nameless", tmp_path / "r", FEW))) == ["whole graph"]


def test_the_command_shows_each_precision_and_no_text(zoo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TOKENIZERS_PARALLELISM", raising=False)
    build_into(tmp_path / "model_repository", zoo.folders["embed"], precision=None)
    (tmp_path / "texts.txt").write_text("Zanzibar owes 4711\n")
    both = "--precision fp32 --precision bf16"
    done = CliRunner().invoke(app, f"profile tiny --samples texts.txt --requests 4 {both}", catch_exceptions=False)
    assert all(each in done.stdout for each in ("fp32 ms", "bf16 ms", "queue", "MatMul", "layer 1"))
    trace = tmp_path / "tiny.trace.json"
    assert "zanzibar" not in (done.output + trace.read_text()).lower()
    assert {name for event in slices(trace) for name in event["args"]} == {"tokens", "node"}


def test_bad_input_names_its_remedy(zoo, tmp_path):
    with pytest.raises(TritonpackError, match=r"has no int8 for CPUs\. Use --precision fp32"):
        profile("embed", zoo.repository, FEW, ["int8"])
    with pytest.raises(TritonpackError, match="Lower --rows"):
        profile("embed", zoo.repository, Load(rows=5000))
    (samples := tmp_path / "rows.csv").write_text("text,prompt_name\na,query\nb,unknown\n")
    with pytest.raises(TritonpackError, match=r"from line 3 .*prompt_name"):
        profile("embed", zoo.repository, Load(samples))
    with pytest.raises(TritonpackError, match="Give another --trace"):
        write_trace(profile("embed", zoo.repository, FEW), tmp_path / "missing" / "trace.json")
