"""When a lone batch gets several CPUs, on a clock that the test moves."""

from types import SimpleNamespace

import pytest

from tritonpack_ensemble import widening


@pytest.mark.parametrize(
    ("shares", "claims"),
    [([1, 1], True), ([0.5], True), ([0.5, 1, 0.5], True), ([0.5, 0.5], False), ([1, 0.5, 0.5], False)],
)
def test_it_rests_for_a_while_if_other_work_keeps_holding_the_cpus(shares, claims, monkeypatch):
    clock = SimpleNamespace(now=0.0, used=0.0, monotonic=lambda: clock.now, process_time=lambda: clock.used)
    monkeypatch.setattr(widening, "time", clock)
    wide, seat = widening.Wide(2), SimpleNamespace(widen=lambda _: True)
    for share in shares:
        with wide.watched():
            clock.now += 0.1
            clock.used += 0.2 * share
    assert wide.claim(seat) == claims
    clock.now += 2
    assert wide.claim(seat)
