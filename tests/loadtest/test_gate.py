"""Settings from the SLA file and from flags, and the baseline."""

from pathlib import Path

import pytest

from tests.loadtest.made_up import failures, load_test, made_up, reply
from tritonpack_client import BadInput
from tritonpack_loadtest import Gate
from tritonpack_loadtest.capacity import search

SLA = """
defaults: {p99_ms: 80, error_rate: 0.01}
models:
  a: {p99_ms: 40, rate: 70}
  a_v2: {error_rate: 0}
"""


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode("latin-1"))
    return name


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"model": "other"}, (80, 0.01, 30)),
        ({"model": "a", "rate": None}, (40, 0.01, 70)),
        ({"model": "a_v2"}, (40, 0, 70)),
        ({"model": "a", "p99_ms": 25, "error_rate": 0, "rate": 5}, (25, 0, 5)),
    ],
)
def test_flags_override_the_model_which_overrides_the_defaults(flags, expected):
    write("loadtest/sla.yaml", SLA)
    test = Gate.of(**flags).test
    assert (test.p99_ms, test.error_rate, test.base_rate) == expected


def test_the_checkouts_sla_file_agrees_with_the_defaults_of_a_wheel():
    shipped = Gate.of(model="sentiment", sla=Path(__file__).parents[2] / "loadtest" / "sla.yaml").test
    bare = Gate.of(model="sentiment").test
    assert (shipped.p99_ms, shipped.error_rate, shipped.base_rate) == (bare.p99_ms, bare.error_rate, bare.base_rate)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("defaults: {p99: 100}", r"defaults.p99: .* any of p99_ms"),
        ("model: {a: {}}", r"model: .* `models` by name"),
        ("models: {b: {rate: -1}}", "models.b.rate: should be greater than 0"),
        ("defaults: {p99_ms: .inf}", "defaults.p99_ms: should be a finite number"),
        ("defaults: {p99_ms: true}", "defaults.p99_ms: should be a valid number"),
        ("defaults: {error_rate: 5}", "should be less than 1"),
        ("models:\n  a: {p99_ms: 5}\n  a: {rate: 5}", "line 3: `a` is given twice"),
        ("defaults: [", "line 1: .* Mend the YAML"),
        ("", "not a mapping"),
        ("caf\xe9", "UTF-8"),
    ],
)
def test_a_bad_sla_file_is_refused(text, said):
    with pytest.raises(BadInput, match=rf"^sla.yaml.*{said}"):
        Gate.of(model="a", sla=write("sla.yaml", text))


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"rate": -5}, "--rate should be greater than 0"),
        ({"duration": 0}, "--duration should be greater than 0"),
        ({"p99_ms": float("nan")}, "--p99-ms should be a finite number"),
        ({"shape": "spike"}, "--shape should be one of steady, burst"),
        ({"rate": 1e6, "duration": 600}, "Lower --rate or --duration"),
        ({"timeout_ms": 50}, "--timeout-ms is under the SLA"),
        ({"url": "localhost:8000"}, "must be http://host:port"),
        ({"metrics_url": "localhost"}, "--metrics-url should be a valid URL"),
        ({"model": "a/../b"}, "name should be the name"),
        ({"sla": "missing.yaml"}, "missing.yaml cannot be read"),
        ({"baseline": "missing.json"}, "missing.json cannot be read"),
    ],
)
def test_a_bad_flag_is_refused(flags, said):
    with pytest.raises(BadInput, match=said):
        Gate.of(**{"model": "a"} | flags)


def gate_against(earlier, **flags):
    baseline = write("earlier.json", earlier.report.model_dump_json())
    return Gate.of(**load_test().model_dump(exclude_unset=True) | {"baseline": baseline} | flags)


@pytest.mark.parametrize(
    ("before", "now", "flags", "passed"),
    [(50, 59, {}, True), (50, 61, {}, False), (50, 61, {"tolerance": 0.3}, True), (2, 3.5, {}, True)],
)
def test_a_regression_fails_inside_the_sla(before, now, flags, passed):
    gate = gate_against(made_up(load_test(), lambda *_: reply(before)), **flags)
    report = gate.conclude(made_up(gate.test, lambda *_: reply(now)))
    assert list(failures(report)) == ([] if passed else ["baseline"])


@pytest.mark.parametrize(("capacity", "passed"), [(380, True), (250, False)])
def test_searches_are_compared_by_capacity(capacity, passed):
    def searched(limit):
        return search(load_test(duration=1), lambda t: made_up(t, lambda *_: reply(5 if t.rate <= limit else 500)))

    assert gate_against(searched(400), shape="search").conclude(searched(capacity)).passed == passed


@pytest.mark.parametrize(
    ("earlier", "flags", "said"),
    [
        (reply(5), {"rate": 20}, "Give --rate 100"),
        (reply(5), {"shape": "burst"}, "Give --shape steady"),
        (reply(1, "refused"), {}, "no sound P99"),
        (reply(900, lag_ms=800), {}, "no sound P99"),
    ],
)
def test_a_baseline_that_proves_nothing_is_refused(earlier, flags, said):
    with pytest.raises(BadInput, match=said):
        gate_against(made_up(load_test(), lambda *_: earlier), **flags)


def test_a_baseline_on_other_samples_is_refused(texts):
    earlier = made_up(load_test(), lambda *_: reply(5))
    assert gate_against(earlier, samples=texts("a private text")).prepare(lambda _: "classify").task == "classify"
    with pytest.raises(BadInput, match="other samples"):
        gate_against(earlier, samples=texts("another text")).prepare(lambda _: "classify")


@pytest.mark.parametrize("text", ["<html>", '{"p99_ms": 5}'])
def test_a_baseline_that_is_no_report_is_refused(text):
    with pytest.raises(BadInput, match="is not a load test's report"):
        Gate.of(model="a", baseline=write("earlier.json", text))
