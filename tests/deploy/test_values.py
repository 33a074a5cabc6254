"""From the user's files to the chart's values."""

import base64
import json
import os
import shutil
from types import SimpleNamespace

import pytest

from tests.deploy.site import planned
from tritonpack.deploy.canary import canary_load, canary_pods
from tritonpack.deploy.diff import diff
from tritonpack.deploy.helm import Helm
from tritonpack.deploy.history import DEPLOY
from tritonpack.deploy.kube import Kube
from tritonpack.deploy.values import loads_of
from tritonpack_client import BadInput


@pytest.fixture
def planner(site, monkeypatch):
    monkeypatch.chdir(site.folder)
    helm, said = Helm(site.destination, Kube(site.destination, print)), []

    def make(live=(), **wishes):
        return planned(site.order("first", **wishes), helm, live, said.append)

    return SimpleNamespace(plan=make, helm=helm, said=said)


def test_values_win_over_the_sla_file_and_only_what_the_user_stated_is_kept(planner, site):
    sla = site.folder / "loadtest" / "sla.yaml"
    sla.parent.mkdir()
    sla.write_text("defaults: {p99_ms: 70, rate: 11, error_rate: 0.02}")
    first = planner.plan(settings=["test.rate=5,test.loads[0].model=tiny,test.loads[0].protocol=grpc"])
    sla.write_text("defaults: {p99_ms: 40}")
    second = planner.plan(first.rendering.stated)
    fresh = planner.plan(first.rendering.stated, values=[site.values])
    loads = (loads_of(each.values)[0] for each in (first, second, fresh))
    found = [(load["p99Ms"], load["rate"], load["errorRate"], load.get("protocol")) for load in loads]
    assert found == [(70, 5, 0.02, "grpc"), (40, 5, 0.001, "grpc"), (5000, 60, 0.001, None)]


def test_every_model_is_gated_and_counted(planner, zoo):
    values = planner.plan(repository=zoo.repository).values
    assert {load["model"] for load in loads_of(values)} == set(zoo.folders)
    assert values["models"]["count"] == len(zoo.folders)


def test_a_translator_is_gated_at_its_own_pace_unless_the_values_say_otherwise(planner, site, zoo):
    plans = (planner.plan(repository=zoo.repository, **each) for each in ({}, {"values": [site.values]}))
    loads = (next(load for load in loads_of(each.values) if load["model"] == "translate") for each in plans)
    assert [(load["p99Ms"], load["rate"]) for load in loads] == [(2000, 3), (5000, 60)]


def test_pods_roll_when_the_models_change_and_not_when_they_move(planner, builds, tmp_path):
    moved = shutil.copytree(builds.root / "first", tmp_path / "moved")
    repositories = builds.root / "first", moved, builds.root / "slow"
    first, same, tuned = (planner.plan(repository=each).values["models"]["revision"] for each in repositories)
    assert first == same != tuned


def test_a_tag_takes_the_place_of_an_earlier_digest(planner):
    pinned = planner.plan(image=f"registry.test:5000/a/b:1@sha256:{'0' * 64}").rendering
    tagged = planner.plan(pinned.stated, image="registry.test:5000/a/b:1e3").rendering
    pods = (each.all("Deployment")["tritonpack-cpu"]["spec"]["template"]["spec"] for each in (pinned, tagged))
    images = [pod["containers"][0]["image"] for pod in pods]
    assert images == [f"registry.test:5000/a/b@sha256:{'0' * 64}", "registry.test:5000/a/b:1e3"]


def test_samples_stay_text_and_no_diff_shows_them(planner, tmp_path):
    text = '🙂 {{ .Release.Name }} $(HOME) "你好" \x85\u2028\x7f --- \\U0001'
    (file := tmp_path / "a=b.JSONL").write_text(json.dumps({"Text": text, "label": 2}) + "\r\n", encoding="utf-8-sig")
    rendering = planner.plan(samples=[str(file)]).rendering
    assert json.loads(rendering.stated["test"]["files"]["tiny.jsonl"]) == {"text": text, "label": "2"}
    (secret,) = rendering.all("Secret").values()
    shown = "\n".join(diff([], rendering.objects))
    assert "tiny.jsonl: hidden" in shown and secret["data"]["tiny.jsonl"][:20] not in shown
    file.write_text(json.dumps({"text": text, "label": "spam"}))
    with pytest.raises(BadInput, match="line 1: the model has no label 'spam'"):
        planner.plan(samples=[f"tiny={file}"])


def test_a_large_file_is_cut_to_what_a_release_can_hold(planner, tmp_path):
    (file := tmp_path / "large.txt").write_bytes(b"\n".join(base64.b85encode(os.urandom(800)) for _ in range(2000)))
    stated = planner.plan(samples=[str(file)], settings=["pools.cpu.replicas=0"]).rendering.stated
    assert "of the 2,000 rows" in planner.said[0]
    planner.helm.upgrade(stated, DEPLOY)
    assert planner.helm.revision(1).stated == stated


@pytest.mark.parametrize(
    ("percent", "stable", "by_weight", "pods"),
    [(10, 9, False, 1), (10, 1, False, 1), (25, 9, False, 3), (50, 4, False, 4), (10, 25, True, 3), (0, 5, True, 1)],
)
def test_a_canary_has_the_pods_for_its_share(percent, stable, by_weight, pods):
    assert canary_pods(percent, stable, by_weight) == pods


@pytest.mark.parametrize(("rate", "share", "expected"), [(2000, 0.1, 200), (30, 2, 30), (6, 0.1, 4), (3, 0.1, 3)])
def test_a_canary_is_offered_its_pods_share_of_the_pools_load(rate, share, expected):
    assert canary_load({"rate": rate, "durationSeconds": 50}, share) == expected
