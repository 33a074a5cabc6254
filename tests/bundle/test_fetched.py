import os

import pytest

from tests.conftest import command
from tests.image.bucket import bucket_of
from tritonpack.errors import TritonpackError
from tritonpack.fetch import fetch


@pytest.fixture(autouse=True)
def bucket(sealed_file, monkeypatch):
    with bucket_of(sealed_file.parent) as bucket:
        for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_"))]:
            monkeypatch.delenv(name)
        for name, value in bucket.environment.items():
            monkeypatch.setenv(name, value)
        bucket.objects |= {"top.bundle": sealed_file.read_bytes(), "cut.bundle": sealed_file.read_bytes()[:-1]}
        yield bucket


def test_bundles_come_still_sealed(sealed_file, tmp_path):
    done = command("fetch", "s3://bucket/models/classify.bundle", "gs://bucket/top.bundle", tmp_path)
    assert done.stdout == f"Fetched classify.bundle, top.bundle into {tmp_path}\n", done.stderr
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [sealed_file.read_bytes()] * 2


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ("cut.bundle", "s3://bucket/cut.bundle is cut off"),
        ("missing.bundle", "s3://bucket/missing.bundle could not be read"),
        ("models/top.bundle", "the same file name"),
        ("models", "one repository's URL"),
    ],
)
def test_none_comes_unless_all_do(second, cause, tmp_path):
    with pytest.raises(TritonpackError, match=cause):
        fetch(["s3://bucket/top.bundle", f"s3://bucket/{second}"], tmp_path)
    assert not any(tmp_path.iterdir())
