"""Users' own ONNX files, and an encoder inside a larger model."""

import json
import subprocess
import sys
import warnings
from itertools import pairwise, product

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnxruntime import quantization
from safetensors.torch import save_file

import tritonpack
from tests import checkpoints, oracle
from tests.conftest import ROOT, build_into
from tritonpack.errors import CheckpointError, TritonpackError
from tritonpack.serve.supervisor import Server, Settings
from tritonpack_client.builtin import builtin_samples
from tritonpack_client.tasks import CLASSIFY

TEXTS = [sample.inputs["text"][:100] for sample in builtin_samples(CLASSIFY)[:200]]
KERAS_NAMES = ["input_word_ids:0", "input_mask:0", "segment_ids:0"]


def export(folder, task="classify", length=None, masked=True):
    """As another framework would: its own names, int32 inputs, perhaps one fixed length, and no other weights."""
    model, tokenizer = checkpoints.make_model(task=task)
    model.set_attn_implementation("eager")

    class Wrapped(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, ids, mask, types):
            return self.model(ids.long(), mask if masked else mask.clamp(min=1), types.long())[0]

    example = tokenizer(["a b", "a"], padding="max_length", max_length=length or 6, return_tensors="pt")
    axes = {0: "batch"} | ({} if length else {1: "length"})
    for part in (model.config, tokenizer):
        part.save_pretrained(folder)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Wrapped().eval(),
            tuple(example[name].int() for name in ("input_ids", "attention_mask", "token_type_ids")),
            folder / "graph.onnx",
            input_names=KERAS_NAMES,
            dynamic_axes=dict.fromkeys(KERAS_NAMES, axes),
            dynamo=False,
        )
    return folder / "graph.onnx"


@pytest.mark.parametrize(("task", "length"), [("classify", None), ("ner", checkpoints.MAX_TOKENS)])
def test_inputs_and_outputs_are_read_from_the_graph(task, length, tmp_path, local):
    model = local(export(tmp_path / "exported", task, length), task=task)
    oracle.BY_TASK[task](model, checkpoints.save(tmp_path / "original", task=task))


def test_a_graph_that_attends_to_padding_fails_the_gate(tmp_path):
    built = build_into(tmp_path / "repository", export(tmp_path / "exported", masked=False), task="classify")
    assert built.version is None
    assert [check.name for check in built.manifest.variants[0].trials[0].verdict.failures] == ["change with the batch"]


def test_a_dynamically_quantized_graph_is_refused(tmp_path):
    graph = export(tmp_path / "exported")
    quantization.quantize_dynamic(graph, graph)
    with pytest.raises(CheckpointError, match="other callers' texts"):
        build_into(tmp_path / "repository", graph, task="classify")


def test_a_quantized_graph_keeps_its_scales_and_is_gated_on_labels(tmp_path, local):
    graph, tokenizer = export(tmp_path / "exported"), checkpoints.make_tokenizer("bert")
    encoded = (tokenizer([text], return_tensors="np") for text in TEXTS)
    names = list(zip(KERAS_NAMES, ("input_ids", "attention_mask", "token_type_ids"), strict=True))
    feeds = [{ours: each[theirs].astype(np.int32) for ours, theirs in names} for each in encoded]

    class Reader(quantization.CalibrationDataReader):
        rows = iter(feeds)

        def get_next(self):
            return next(self.rows, None)

    linears = [node.name for node in onnx.load(graph).graph.node if "dense/MatMul" in node.name]
    quantization.quantize_static(graph, graph, Reader(), nodes_to_quantize=linears, reduce_range=True)
    session = onnxruntime.InferenceSession(graph)
    logits = np.concatenate([session.run(None, feed)[0] for feed in feeds])

    def labelled(shift):
        rows = [{"text": text, "label": int(row.argmax() + shift) % 3} for text, row in zip(TEXTS, logits, strict=True)]
        (tmp_path / "samples.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return {"samples": tmp_path / "samples.jsonl", "precision": None, "task": "classify"}

    with pytest.raises(TritonpackError, match="with labels"):
        build_into(tmp_path / "repository", graph, precision=None, task="classify")
    assert build_into(tmp_path / "repository", graph, **labelled(1)).version is None
    found = [answer.scores for answer in local(graph, **labelled(0)).classify(TEXTS)]
    assert np.median(np.abs(found - torch.tensor(logits).softmax(1).numpy())) < 1e-5


def test_the_bilstm_crf_example_gives_the_whole_models_tags(tmp_path):
    folder, labels = tmp_path / "model", ["O", "B-PER", "I-PER"]
    bert, tokenizer = checkpoints.make_model(task="features", id2label=dict(enumerate(labels)))
    shapes = {"start_transitions": [3], "transitions": [3, 3], "end_transitions": [3]}
    crf = torch.nn.ParameterDict({name: torch.randn(shape) for name, shape in shapes.items()})
    crf["transitions"].data -= 5 * torch.eye(3)  # Random weights alone would give every token one tag.
    lstm, classifier = torch.nn.LSTM(32, 8, bidirectional=True), torch.nn.Linear(16, 3)
    torch.nn.init.normal_(classifier.weight, std=2)
    whole = torch.nn.ModuleDict({"bert": bert, "lstm": lstm, "classifier": classifier, "crf": crf})
    for part in (bert.config, tokenizer):
        part.save_pretrained(folder)
    save_file(whole.state_dict(), folder / "model.safetensors")

    @torch.inference_mode()
    def tags(text):
        emissions = classifier(lstm(bert(**tokenizer(text, return_tensors="pt"))[0][0])[0])

        def score(path):
            moves = sum(crf["transitions"][pair] for pair in pairwise(path))
            ends = crf["start_transitions"][path[0]] + crf["end_transitions"][path[-1]]
            return emissions[range(len(path)), path].sum() + moves + ends

        return [labels[tag] for tag in max(product(range(3), repeat=len(emissions)), key=score)[1:-1]]

    with pytest.raises(CheckpointError, match="--submodel"):
        build_into(tmp_path / "repository", folder, task="features")
    assert build_into(tmp_path / "repository", folder, task="features", submodel="bert", verify=True).version
    texts = ["it is not bad", "the film is in paris", "电影"]
    with Server(Settings(tmp_path / "repository")) as server:
        example = [sys.executable, ROOT / "clients/examples/bilstm_crf.py", folder, server.http_url, "tiny", *texts]
        lines = subprocess.check_output(example, encoding="utf-8").splitlines()
    expected = list(map(tags, texts))
    assert [[tag for _, tag in json.loads(line)] for line in lines] == expected
    assert len({tag for row in expected for tag in row}) > 1
    assert tritonpack.load("tiny", tmp_path / "repository").describe().task.name == "features"
