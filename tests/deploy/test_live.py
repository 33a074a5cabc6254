"""Which version a deploy makes live, and when it may stay where the live one is."""

import shutil

import pytest

from tritonpack.deploy.contents import overwritten
from tritonpack.deploy.live import choose, notes_on
from tritonpack.deploy.order import Canary, DeployError, Order
from tritonpack.deploy.values import computed
from tritonpack.repository.layout import history
from tritonpack.repository.publish import store_history
from tritonpack.repository.staging import writing


def choice(repository, release=(), stated=(), **wishes):
    values = computed({"models": dict(stated)})
    return choose(Order(repository, **wishes), repository, values, dict(release))["search"]


def running(number, promoted=1):
    return {"models": {"live": {"search": number}}, "deploy": {"promoted": {"search": promoted}}}


@pytest.mark.parametrize(
    ("release", "wishes", "number"),
    [
        ({}, {}, 1),
        ({}, {"canary": Canary(5)}, 1),
        (running(1), {}, 1),
        (running(1), {"canary": Canary(5)}, 3),
        (running(1), {"canary": Canary(5), "live": ["search_v2"]}, 2),
        (running(1), {"stated": {"live": {"search": 2}}}, 2),
        (running(1), {"stated": {"live": {"search": 2}}, "live": ["search_v3"]}, 3),
        (running(2), {}, 2),
        (running(2, promoted=2), {}, 1),
        (running(2, promoted=2), {"canary": Canary(5)}, 1),
        (running(1, promoted=9), {"canary": Canary(5)}, 3),
        ({"models": {"live": {"search": 2}}}, {}, 2),
        (running(2, promoted=9), {"bundles": ["all three"]}, 2),
        (running(9, promoted=9), {"bundles": ["all three"]}, 1),
    ],
)
def test_the_release_keeps_its_version_until_another_is_chosen(embedders, release, wishes, number):
    assert choice(embedders, release, **wishes).version.number == number


def test_a_canary_does_not_try_what_was_rolled_back(embedders, tmp_path):
    repository = shutil.copytree(embedders, tmp_path / "copy")
    with writing(repository) as staging:
        store_history(repository, "search", history(repository, "search").promoted(3).rolled_back(), staging)
    assert choice(repository, running(1), canary=Canary(5)).version.number == 1


@pytest.mark.parametrize(
    ("release", "wishes", "cause"),
    [
        (running(9), {}, "Name one that is: --live search_v3"),
        ({}, {"live": ["search_v2"], "stated": {"names": ["search_v1"]}}, "Add it to models.names"),
    ],
)
def test_no_other_version_goes_live_in_place_of_one_that_cannot(embedders, release, wishes, cause):
    with pytest.raises(DeployError, match=cause):
        choice(embedders, release, **wishes)


def test_vectors_are_compared_with_the_releases_and_not_the_repositorys(embedders):
    release = running(3) | {"deploy": notes_on({"search": choice(embedders, live=["search_v3"])})}
    kept, back = choice(embedders, release), choice(embedders, release, live=["search_v1"])
    assert kept.needs_force and not kept.difference
    assert "do not match those of search_v3" in back.difference and not back.needs_force
    moved_by_helm = release | {"models": {"live": {"search": 1}}}
    assert choice(embedders, moved_by_helm, live=["search_v3"]).difference
    assert not choice(embedders, moved_by_helm).difference


@pytest.mark.parametrize(
    ("source", "contents", "number", "refused"),
    [
        ("volume", {"a_v1": "x", "a_v2": "tuned", "a_v3": "new"}, 3, False),
        ("volume", {"a_v1": "tuned", "a_v2": "y"}, 2, True),
        ("volume", {"a_v2": "y"}, 2, True),
        ("image", {"a_v1": "x", "a_v2": "y"}, 2, False),
        ("image", {"a_v1": "x", "a_v2": "y", "a_v3": "new"}, 3, True),
    ],
)
def test_a_place_may_gain_versions_but_must_keep_the_live_one(source, contents, number, refused):
    def values(held, live):
        return computed({"models": {"source": source, "live": {"a": live}}, "deploy": {"contents": held}})

    assert any(overwritten(values(contents, number), values({"a_v1": "x", "a_v2": "y"}, 1))) == refused
