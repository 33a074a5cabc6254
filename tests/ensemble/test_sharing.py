"""A server's narrow and wide engines read the same pages."""

import tempfile

import numpy as np
import psutil
import pytest

from tritonpack.repository.layout import find
from tritonpack_ensemble import pipeline, sharing
from tritonpack_ensemble.sequences import Tokens
from tritonpack_ensemble.tuning import Tuning

SEQUENCES = [Tokens([5, 6, 7, 1], 4)]


@pytest.fixture
def start(zoo, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def engines(name, tuning, say=pytest.fail):
        version = find(zoo.repository, name)
        scheduler = pipeline.start_scheduler(version, version.manifest(), say, tuning, cpus=2)
        scheduler.close()
        return scheduler.engine, scheduler._wide_engine

    return engines


@pytest.mark.parametrize("name", ["classify", "translate"])
def test_both_map_one_file_which_is_then_removed(name, start, tmp_path):
    (expected,) = start(name, None)[0].probe(SEQUENCES)
    engines = start(name, Tuning())
    mapped = [each.path for each in psutil.Process().memory_maps(grouped=False) if str(tmp_path) in each.path]
    assert mapped
    assert all(mapped.count(path) >= len(engines) for path in mapped)
    assert not list(tmp_path.iterdir())
    for engine in engines:
        np.testing.assert_allclose(engine.probe(SEQUENCES)[0], expected, atol=1e-5)


def test_a_full_disk_costs_only_memory(start, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(sharing, "_save", full)
    said = []
    assert all(engine.probe(SEQUENCES) for engine in start("classify", Tuning(), said.append))
    assert "holds its weights twice" in said[0]
