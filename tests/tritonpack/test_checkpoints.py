"""Checkpoints in every form that users have them, and those that must be refused."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests import checkpoints, oracle
from tests.conftest import build_into
from tritonpack.errors import CheckpointError


@pytest.fixture
def folder(tmp_path):
    return checkpoints.save(tmp_path / "model")


def rewrite(folder, change):
    save_file(change(load_file(folder / "model.safetensors")), folder / "model.safetensors", {"format": "pt"})


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sharded_half_precision_weights(dtype, tmp_path, local):
    model, tokenizer = checkpoints.make_model()
    model.to(dtype).save_pretrained(tmp_path / "model", max_shard_size="20KB")
    tokenizer.save_pretrained(tmp_path / "model")
    assert (tmp_path / "model/model.safetensors.index.json").exists()
    oracle.classify(local(tmp_path / "model", verify=True), tmp_path / "model")


def test_an_old_checkpoint_with_a_pickle_and_a_bare_vocabulary(folder, local):
    tensors = load_file(folder / "model.safetensors")
    old = {key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensors[key] for key in tensors}
    torch.save(old | {"bert.embeddings.position_ids": torch.arange(160)[None]}, folder / "pytorch_model.bin")
    vocabulary = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    (folder / "vocab.txt").write_text("\n".join(sorted(vocabulary, key=vocabulary.get)) + "\n")
    for file in ("model.safetensors", "tokenizer.json"):
        (folder / file).unlink()
    oracle.classify(local(folder), folder)


def test_a_pickle_is_not_executed(folder, tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (folder / "model.safetensors").unlink()
    torch.save({"weight": Touch()}, folder / "pytorch_model.bin")
    with pytest.raises(CheckpointError, match="would run code"):
        build_into(tmp_path / "repository", folder)
    assert not (tmp_path / "ran").exists()


def config(**changes):
    return lambda folder: checkpoints.edit_json(folder / "config.json", **changes)


def weights(change):
    return lambda folder: rewrite(folder, change)


def modules(*kinds):
    listed = [{"path": "", "type": f"sentence_transformers.models.{kind}"} for kind in kinds]
    return lambda folder: (folder / "modules.json").write_text(json.dumps(listed))


def cut_short(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:-100])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (config(model_type="gpt2"), "'gpt2' is not supported. Use a text encoder"),
        (config(is_decoder=True, auto_map={"AutoModel": "mine.Model"}), "code of its own.*decoder"),
        (config(position_embedding_type="relative_key"), "relative_key"),
        (config(hidden_act="mish"), "'mish' is not supported"),
        (config(hidden_size="wide"), "config.json is not valid"),
        (config(intermediate_size=48), "has the shape"),
        (config(num_hidden_layers=1), "does not use: bert.encoder.layer.1"),
        (config(vocab_size=100), "Save the tokenizer that the model was trained with"),
        (weights(lambda t: {k: t[k] for k in t if "classifier" not in k}), "classifier.weight is missing"),
        (weights(lambda t: t | {"crf.transitions": torch.zeros(3, 3)}), "crf.transitions.*--submodel"),
        (weights(lambda t: t | {"classifier.bias": torch.full([3], torch.nan)}), "NaN"),
        (modules("Transformer", "LSTM", "Pooling"), "LSTM, Pooling are not supported"),
        (cut_short("model.safetensors"), "corrupt or incomplete.*again"),
        (cut_short("config.json"), "cannot be read as JSON"),
        (cut_short("tokenizer.json"), "tokenizer .* cannot be read"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "tokenizer"),
        (lambda folder: (folder / "model.safetensors").unlink(), "has no model.safetensors"),
    ],
)
def test_what_cannot_be_served_faithfully_is_refused(spoil, message, folder, tmp_path):
    spoil(folder)
    with pytest.raises(CheckpointError, match=message):
        build_into(tmp_path / "repository", folder)
    assert not (tmp_path / "repository").exists()


@pytest.mark.parametrize("family", ["bert", "albert"])
@pytest.mark.parametrize("states_its_class", [True, False])
def test_a_missing_head_is_never_made_up(family, states_its_class, tmp_path):
    folder = checkpoints.save(tmp_path / "model", family, "pretraining")
    if not states_its_class:
        config(architectures=None)(folder)
    with pytest.raises(CheckpointError, match=r"no trained head for classify|classifier\.\w+ is missing"):
        build_into(tmp_path / "repository", folder, task="classify")


@pytest.mark.parametrize("family", checkpoints.PACKED)
def test_a_pretrained_encoder_serves_features(family, tmp_path, local):
    folder = checkpoints.save(tmp_path / "model", family, "pretraining")
    assert local(folder, verify=True).describe().task.name == "features"


def test_the_users_prompts_and_length(tmp_path, local):
    folder = checkpoints.save(tmp_path / "model", task="features")
    model = local(folder, task="embed", prompts={"passage": "text: "}, max_tokens=20, verify=True)
    prompted, typed = model.embed(["a film", "text: a film"], ["passage", ""])
    assert prompted.embedding == pytest.approx(typed.embedding, abs=1e-5)
    assert [each.truncated for each in model.embed(["the " * 18, "the " * 19])] == [False, True]
