from statistics import median

import pytest

from tests.loadtest.made_up import load_test
from tritonpack_client import BadInput
from tritonpack_loadtest.workload import Workload


def test_the_built_in_load_is_mostly_short_texts():
    lengths = [len(sample.inputs["text"]) for sample in Workload.of(load_test(), ask=lambda _: "classify").samples]
    assert len(lengths) > 100
    assert median(lengths) < 100 < max(lengths) <= 800


def test_an_empty_list_of_samples_is_not_taken_for_the_built_in_set():
    with pytest.raises(BadInput, match="empty"):
        Workload.of(load_test(), [], ask=lambda _: "classify")
