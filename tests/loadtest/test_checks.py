import pytest

from tests.loadtest.made_up import failures, load_test, made_up, reply


@pytest.mark.parametrize(("latency", "failed"), [(100.0, set()), (100.001, {"P99"}), (104.0, {"P99"})])
def test_the_p99_is_not_rounded(latency, failed):
    report = made_up(load_test(), lambda *_: reply(latency)).report
    assert report.p99_ms == latency
    assert set(failures(report)) == failed
    assert report.passed == (not failed)


@pytest.mark.parametrize(("slow", "passed"), [(10, True), (11, False)])
def test_one_request_in_a_hundred_may_be_slow(slow, passed):
    report = made_up(load_test(warmup=0), lambda number, _: reply(300 if number < slow else 5)).report
    assert (report.requests, report.passed) == (1000, passed)


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (reply(1, "error", "500"), "error 500"),
        (reply(1, "refused", "503"), "refused 503"),
        (reply(1000, "timeout"), "timeout"),
        (None, "unanswered"),
    ],
)
def test_every_kind_of_failure_counts(failure, cause):
    report = made_up(load_test(warmup=0), lambda number, _: failure if number in (7, 500) else reply(5)).report
    assert report.errors_by_cause == {cause: 2}
    assert list(failures(report)) == ["errors"]


def test_quick_refusals_do_not_lower_the_p99():
    test = load_test(duration=200, error_rate=0.999)
    report = made_up(test, lambda number, _: reply(1, "refused") if number % 150 else reply(150)).report
    assert list(failures(report)) == ["P99"]
    assert report.p50_ms == 150


def test_time_outs_count_in_the_p99_even_where_errors_are_allowed():
    report = made_up(load_test(error_rate=0.5), lambda n, _: reply(5) if n % 20 else reply(1000, "timeout")).report
    assert list(failures(report)) == ["P99"]


def test_a_stall_fails_a_run_so_long_that_its_p99_holds():
    test = load_test(rate=20, duration=1200, timeout_ms=30_000)
    report = made_up(test, lambda _, time: reply(1000 * (605 - time) + 5 if 600 < time < 605 else 5)).report
    assert list(failures(report)) == ["stalls"]


def test_a_phase_is_judged_alone():
    test = load_test(shape="soak", duration=40)
    report = made_up(test, lambda number, time: reply(200 if time > 30 and number % 50 == 0 else 5)).report
    assert list(failures(report)) == ["P99, quarter 4"]


@pytest.mark.parametrize(("duration", "passed"), [(5, True), (4.95, False), (0.01, False)])
def test_a_p99_needs_a_hundred_requests(duration, passed):
    report = made_up(load_test(rate=20, duration=duration), lambda *_: reply(5)).report
    assert report.passed == passed
    assert ("Raise --duration to 5." in failures(report).get("sample size", "")) == (not passed)


def test_a_late_generator_fails_though_the_latency_holds():
    failed = failures(made_up(load_test(), lambda *_: reply(70, lag_ms=60)).report)
    assert list(failed) == ["generator"]
    assert "could not keep its schedule" in failed["generator"]


def test_a_run_that_was_cut_short_fails():
    report = made_up(load_test(), lambda *_: reply(5), done=False).report
    assert failures(report) == {"complete run": "It was cut short."}


def test_the_warm_up_is_left_out_and_reported():
    result = made_up(load_test(warmup=2), lambda _, time: reply(900 if time < 0 else 5))
    assert (result.report.passed, result.report.max_ms, len(result.records)) == (True, 5, 1000)
    assert (result.report.warmup.p99_ms, result.report.warmup.requests, len(result.warmup_records)) == (900, 200, 200)


def test_a_backlog_lowers_the_achieved_rate_and_a_steady_delay_does_not():
    behind = made_up(load_test(warmup=0), lambda _, time: reply(1000 * time)).report
    delayed = made_up(load_test(warmup=0), lambda *_: reply(800)).report
    assert (behind.offered_rate, behind.achieved_rate) == (100, pytest.approx(50, rel=0.01))
    assert delayed.achieved_rate == 100
