"""The commands for versions, with no server."""

import errno
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from typer.testing import CliRunner

import tritonpack
from tests.checkpoints import TEXTS, edit_json
from tests.conftest import build_into, snapshot
from tritonpack.cli import app
from tritonpack.errors import GateFailed, NewerFormat, RepositoryError, TritonpackError
from tritonpack.lifecycle.comparison import compare
from tritonpack.lifecycle.promotion import promote, rollback
from tritonpack.lifecycle.pruning import prune
from tritonpack.repository.configs import Configs
from tritonpack.repository.layout import find, history, live_number, served, versions
from tritonpack_client.tasks import TASKS


def run(repository, *words):
    given = [*map(str, words), "--repository", str(repository)]
    return CliRunner().invoke(app, given, catch_exceptions=False).stdout


def standings(repository):
    return [history(repository, "tiny").standing(version.number) for version in versions(repository)]


def test_only_the_first_build_is_live_at_once_and_build_says_so(three, tmp_path):
    repository = tmp_path / "my models"
    words = ["build", three.folders[0], "--name", "tiny", "--precision", "fp32", "--no-verify"]
    assert run(repository, *words).endswith("It is the live version of tiny.\n")
    said = run(repository, *words)
    assert said.endswith(f"tiny_v1. To switch, run: tritonpack promote tiny 2 --repository '{repository}'\n")
    assert standings(repository) == ["live", "waiting"]
    assert "tiny_v3 is now the live version of tiny, in place of tiny_v1." in run(repository, *words, "--promote")
    assert standings(repository) == ["previous", "old", "live"]


def test_rollback_retraces_the_promotions(repository):
    for number in ("3", "v2", "tiny_v2"):
        run(repository, "promote", "tiny", number)
    assert set(served(repository, ())) == {"tiny", "tiny_v2", "tiny_v3"}
    assert rollback(repository, "tiny").live.number == 3
    assert standings(repository) == ["previous", "rolled back", "live"]
    assert rollback(repository, "tiny").live.number == 1
    with pytest.raises(RepositoryError, match="no earlier live version"):
        rollback(repository, "tiny")
    run(repository, "promote", "tiny_v2")
    assert tritonpack.load("tiny", repository).describe().labels == ("no", "yes")


def test_promotions_at_once_all_count(repository):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda number: promote(repository, "tiny", number), "23"))
    past = history(repository, "tiny")
    assert (past.earlier[0], {past.previous, past.live}) == (1, {2, 3})


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["promote", "tinny"], "no model 'tinny'. Use one of: tiny."),
        (["promote", "tiny", "7"], "no version '7'. Use one of: 1, 2, 3."),
        (["promote", "tiny", "other_v2"], "no version 'other_v2'"),
        (["rollback", "../tiny"], "no model"),
        (["prune", "tiny", "2", "1"], "tiny_v1 is the live version, so nothing was removed"),
        (["prune", "tiny", "2", "--keep", "1"], "not both"),
        (["versions", "tiny", "--samples", "a.csv"], "--compare 1 2"),
        (["serve", "--live", "tiny"], "--live tiny_v1"),
        (["serve", "--live", "tiny_v2", "--live", "tiny_v3"], "one version of each model"),
        (["build", "x", "--name", "tiny", "--force"], "Give --promote too"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(words, said, repository):
    before = snapshot(repository)
    with pytest.raises(TritonpackError, match=said):
        run(repository, *words)
    assert snapshot(repository) == before


@pytest.mark.parametrize("file", ["encode/1/fp32.weights", "decode/1/model.py", "tokenize/config.pbtxt"])
def test_a_damaged_version_does_not_become_live(file, repository):
    (repository / f"tiny_v3_{file}").unlink()
    with pytest.raises(GateFailed, match=f"tiny_v1 stays so. .*{file} is missing"):
        promote(repository, "tiny")
    assert live_number(repository, "tiny") == 1


def test_a_read_only_repository_is_named(repository, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("os.mkdir", refuse)
    with pytest.raises(RepositoryError, match=r"cannot be written \(Read-only.*--live tiny_vN"):
        promote(repository, "tiny")


def test_pruning_spares_what_it_must_and_no_number_comes_again(three, repository):
    for _ in range(3):
        build_into(repository, three.folders[0], live=False)
    build_into(repository, three.folders[0], "tiny_v2_x")
    neighbour = {path: data for path, data in snapshot(repository).items() if path.startswith("tiny_v2_x")}
    promote(repository, "tiny", "5")
    assert [each.number for each in prune(repository, "tiny", keep=1).removed] == [2, 3]
    assert "Removed tiny_v4" in run(repository, "prune", "tiny")
    with pytest.raises(RepositoryError, match="tiny_v1 is the previous version"):
        prune(repository, "tiny", ["1"])
    prune(repository, "tiny", ["6"])
    assert neighbour.items() <= snapshot(repository).items()
    assert not list(repository.glob("tiny_v[346]*"))
    rollback(repository, "tiny")
    assert build_into(repository, three.folders[0]).version.number == 7


def test_a_repository_from_before_promotion_existed_opens_whole(repository):
    """Each build was live in its turn, and there was no history and no origin."""
    for version in versions(repository):
        stored = json.loads(version.file("manifest.json").read_text())
        del stored["origin"]
        version.file("manifest.json").write_text(json.dumps(stored))
    shutil.rmtree(repository / "tiny")
    Configs(version, version.manifest()).write_ensemble(repository, "tiny", 3)
    assert standings(repository) == ["old", "previous", "live"]
    assert [rollback(repository, "tiny").live.number for _ in range(2)] == [2, 1]
    assert promote(repository, "tiny").live.number == 3
    assert history(repository, "tiny").previous == 1


@pytest.mark.parametrize(
    "words",
    [
        ["build", "nothing", "--name", "other"],
        ["serve"],
        ["serve", "--model", "tiny_v1"],
        ["infer", "tiny", "a"],
        ["tune", "tiny", "--p99-ms", "100"],
        ["profile", "tiny"],
        ["versions", "tiny"],
        ["versions", "tiny", "--compare", "1", "3"],
        ["promote", "tiny"],
        ["rollback", "tiny"],
        ["prune", "tiny"],
        ["pack", "tiny"],
        ["probe"],
        ["plans"],
    ],
    ids=" ".join,
)
def test_one_version_in_a_newer_format_is_refused_by_name(words, repository, monkeypatch):
    monkeypatch.chdir(repository.parent)
    edit_json(find(repository, "tiny_v2").file("manifest.json"), format=2, novelty=True)
    before = snapshot(repository)
    with pytest.raises(NewerFormat, match=r"tiny_v2 is in format 2.*Upgrade tritonpack"):
        run(repository, *words)
    assert snapshot(repository) == before


def test_the_listing_has_each_versions_facts(three, repository):
    build_into(repository, three.folders[1], precision="bf16", verify=True, live=False)
    find(repository, "tiny_v3").file("manifest.json").write_text("{")
    rows = {
        line.split()[0]: " ".join(line.split()[1:]) for line in run(repository, "versions", "tiny").splitlines()[2:6]
    }
    size = sum(file.stat().st_size for file in repository.glob("tiny_v1*/**/*") if file.is_file())
    assert rows["tiny_v1"] == f"live classify {size / 1e6:.1f} MB fp32 passed, not verified"
    assert rows["tiny_v3"].endswith("its manifest is damaged")
    assert rows["tiny_v4"].startswith("waiting second") and "bf16 passed: labels agree" in rows["tiny_v4"]


def test_a_comparison_counts_what_changed_and_scores_both(three, repository, tmp_path):
    labels = [three.answers[1][0].label, *(answer.label for answer in three.answers[2][1:4])]
    rows = [{"text": text, "label": label} for text, label in zip(TEXTS, labels, strict=False)]
    (tmp_path / "s.jsonl").write_text("".join(json.dumps(row) + "\n" for row in [*rows, {"text": "\x1b[2J [b]"}]))
    said = run(repository, "versions", "tiny", "--compare", 1, 2, "--samples", tmp_path / "s.jsonl")
    assert "accuracy by your labels: 0.25 for tiny_v1, 0.75 for tiny_v2" in said
    assert "labels of tiny_v2 alone: no, yes" in said and "5 rows get another answer" in said
    assert f"Line 2: {TEXTS[1]}\n  tiny_v1  {three.answers[1][1].label} ({three.answers[1][1].score:.3f})" in said
    assert "Line 5:  [2J [b]" in said


@pytest.mark.parametrize("task", TASKS)
def test_every_task_can_be_compared(task, zoo, tmp_path):
    repository = shutil.copytree(zoo.repository, tmp_path / "repository")
    columns = TASKS[task].required
    rows = (dict(zip(columns, (TEXTS[-2], text)[-len(columns) :], strict=True)) for text in TEXTS[1:5])
    (samples := tmp_path / "s.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    first, second = find(repository, task), build_into(repository, retrained(zoo.folders[task], tmp_path), task).version
    same, other = compare(first, first, samples), compare(first, second, samples)
    assert not same.differences and all(check.passed for check in same.agreement)
    assert other.differences and not all(check.passed for check in other.agreement)
    assert f"\nLine {other.differences[0].sample.line}" in run(
        repository, "versions", task, "--compare", 1, 2, "--samples", samples
    )


def retrained(folder, parent):
    from safetensors.numpy import load_file, save_file

    weights = Path(shutil.copytree(folder, parent / "retrained"), "model.safetensors")
    save_file({name: tensor[::-1].copy() for name, tensor in load_file(weights).items()}, weights, {"format": "pt"})
    return weights.parent
