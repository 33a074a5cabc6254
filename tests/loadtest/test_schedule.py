import numpy as np
import pytest

from tests.loadtest.made_up import load_test
from tritonpack_loadtest.schedule import Schedule


def test_gaps_are_exponential_and_the_count_is_exact():
    times = Schedule.draw(load_test(rate=200, duration=100, warmup=0).phases, 1, 0).times
    gaps = np.diff(times) * 200
    assert len(times) == 20_000
    assert gaps.min() >= 0
    assert [np.mean(gaps > mean_gaps) for mean_gaps in (0.1, 1, 3)] == pytest.approx(np.exp([-0.1, -1, -3]), abs=0.015)


@pytest.mark.parametrize(("rate", "rates"), [(None, [200, 500, 200]), (20, [20, 50, 20])])
def test_a_burst_goes_up_and_back_and_scales(rate, rates):
    times = Schedule.draw(load_test(shape="burst", rate=rate, duration=30).phases, 1, 0).times
    assert (np.histogram(times, [0, 10, 20, 30])[0] / 10).tolist() == rates


def test_the_warm_up_comes_on_top_of_the_duration():
    times = Schedule.draw(load_test(rate=20, duration=5, warmup=2).phases, 1, 0).times
    assert ((times < 0).sum(), (times >= 0).sum()) == (40, 100)


def test_samples_are_used_evenly_in_an_order_that_the_seed_fixes():
    phases = load_test(rate=100, duration=7, warmup=0).phases
    first, again, other = (Schedule.draw(phases, 70, seed).samples.tolist() for seed in (1, 1, 2))
    assert set(np.bincount(first)) == {10}
    assert first == again != other
