import pytest

from tests.loadtest.made_up import failures, load_test, made_up, reply
from tritonpack_loadtest import LoadTest, find_capacity
from tritonpack_loadtest.capacity import search

SLOW = reply(500)


def search_against(capacity, beyond=SLOW, **options):
    def run(test):
        return made_up(test, lambda *_: reply(5) if test.rate <= capacity else beyond)

    return search(load_test(rate=100, duration=1), run, **options).report


@pytest.mark.parametrize(("capacity", "passed"), [(730, True), (100, True), (99, False), (11, False)])
def test_it_finds_the_capacity_and_holds_it_against_the_rate(capacity, passed):
    report = search_against(capacity)
    assert capacity / 1.05 <= report.search.capacity <= capacity
    assert report.offered_rate == pytest.approx(report.search.capacity, rel=0.01)
    assert (report.search.limited_by, report.sla_rate) == ("server", 100)
    assert list(failures(report)) == ([] if passed else ["capacity"])


def test_it_gives_up_on_a_server_that_is_slow_at_any_rate():
    report = search_against(0)
    assert [step.rate for step in report.search.steps] == [100, 50, 25, 12.5, 6.25]
    assert (report.search.capacity, report.passed) == (0, False)


def test_it_says_when_the_generator_was_the_limit():
    assert search_against(300, beyond=reply(90, lag_ms=80)).search.limited_by == "generator"


def test_it_starts_no_run_past_its_budget():
    found = search_against(730, budget_seconds=1).search
    assert (found.capacity, found.limited_by, len(found.steps)) == (100, "budget", 1)


def test_a_server_that_dies_under_the_search_fails_it():
    report = search_against(300, beyond=reply(1, "unreachable"))
    assert "went away at 400" in failures(report)["complete run"]


def test_a_server_that_is_down_has_no_capacity(down_url):
    report = find_capacity(LoadTest(model="classify", url=down_url)).report
    assert (report.passed, report.search.capacity, len(report.search.steps)) == (False, 0, 1)
