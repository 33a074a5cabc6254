"""A version whose vectors would spoil an index is refused."""

import shutil

import pytest

from tests.checkpoints import edit_json, save_embedder
from tests.conftest import build_into
from tests.lifecycle.test_commands import retrained
from tritonpack.errors import GateFailed, StartError
from tritonpack.lifecycle.promotion import promote, rollback
from tritonpack.lifecycle.vectors import difference, fingerprint, mismatch
from tritonpack.repository.layout import find, live_number
from tritonpack.serve.supervisor import Server, Settings


@pytest.fixture
def repository(zoo, tmp_path):
    return shutil.copytree(zoo.repository, tmp_path / "repository")


@pytest.mark.parametrize("task", ["embed", "features"])
def test_other_weights_need_force_and_going_back_does_not(task, zoo, repository, tmp_path):
    build_into(repository, retrained(zoo.folders[task], tmp_path), task, live=False)
    with pytest.raises(GateFailed, match=rf"{task}_v2 do not match those of {task}_v1 \(mean cosine .*--force"):
        promote(repository, task)
    assert live_number(repository, task) == 1
    with pytest.raises(StartError, match=r"do not match.*--force"):
        Server(Settings(repository, live=[f"{task}_v2"]))
    assert Server(Settings(repository, live=[f"{task}_v2"], force=True)).models[task].number == 2
    assert promote(repository, task, force=True).live.number == 2
    assert Server(Settings(repository, live=[f"{task}_v1"])).models[task].number == 1
    assert rollback(repository, task).live.number == 1


@pytest.mark.parametrize("task", ["embed", "features"])
def test_the_same_checkpoint_in_another_precision_passes(task, zoo, repository):
    first, second = find(repository, task), build_into(repository, zoo.folders[task], task, "bf16", live=False).version
    assert first.manifest().origin == second.manifest().origin != ""
    assert mismatch(first, second) is None
    # A version that was built before manifests had an origin is judged by its vectors alone.
    edit_json(first.file("manifest.json"), origin="")
    assert fingerprint(first).vectors != fingerprint(second).vectors
    assert promote(repository, task).live.number == 2


def test_the_same_weights_with_another_prompt_shape_or_task_do_not_match(zoo, repository, tmp_path):
    live = fingerprint(find(repository, "embed"))
    for checkpoint, options, cause in (
        (zoo.folders["embed"], {"prompts": {"query": "find this: "}}, "with the prompt 'query' (mean cosine"),
        (save_embedder(tmp_path / "dense", dense=True), {}, "(12 dimensions against 32)"),
        (save_embedder(tmp_path / "long", pooling="mean_sqrt_len_tokens"), {}, "times as long"),
        (zoo.folders["ner"], {}, "built for ner, and the callers of embed_v1 use embed"),
    ):
        new = build_into(repository, checkpoint, "embed", live=False, **options).version
        assert cause in difference(live, fingerprint(new))
