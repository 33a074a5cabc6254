import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import tritonpack
from tests.conftest import command, snapshot
from tests.image.bucket import TOKEN, bucket_of
from tritonpack.errors import RepositoryError
from tritonpack.fetch import fetch

URL = "s3://bucket/models"
WEIGHTS = "models/tiny_v2_encode/1/fp32.weights"


@pytest.fixture(autouse=True)
def bucket(repository, monkeypatch):
    with bucket_of(repository) as bucket:
        for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_"))]:
            monkeypatch.delenv(name)
        for name, value in bucket.environment.items():
            monkeypatch.setenv(name, value)
        yield bucket


def contents(folder):
    return {name: data for name, data in snapshot(folder).items() if name != ".fetched"}


@pytest.mark.parametrize("url", [URL, "gs://bucket/models", "S3://bucket/models/"])
def test_a_fetched_repository_is_the_uploaded_one_and_answers(url, repository, tmp_path):
    folder = tmp_path / "new" / "models"
    done = command("fetch", url, folder)
    assert (done.returncode, done.stdout) == (0, f"Fetched tiny_v1, tiny, tiny_v2 into {folder}\n"), done.stderr
    assert contents(folder) == contents(repository)
    assert tritonpack.load("tiny", folder).classify("Hi")[0].label in "差中好"


@pytest.mark.parametrize("prefix", ["", "a b/模型/"])
def test_the_repository_may_be_the_whole_bucket_or_have_any_name(prefix, bucket, repository, tmp_path):
    bucket.objects = {prefix + key.removeprefix("models/"): data for key, data in bucket.objects.items()}
    fetch([f"s3://bucket/{prefix}"], tmp_path)
    assert contents(tmp_path) == contents(repository)


def test_folder_markers_neighbours_and_a_volumes_own_folder_are_passed_over(bucket, repository, tmp_path):
    bucket.objects |= {f"{parent}/": b"" for key in bucket.objects for parent in Path(key).parents[:-1]}
    bucket.objects |= {"models-old/other/config.pbtxt": b"x", "models/notes.txt": b"x", "models/logs/today": b"x"}
    (tmp_path / "lost+found").mkdir()
    fetch([URL], tmp_path)
    assert contents(tmp_path) == contents(repository) | {"lost+found": False}


def test_a_second_fetch_follows_the_bucket(bucket, tmp_path):
    fetch([URL], tmp_path)
    bucket.objects = {key: data for key, data in bucket.objects.items() if "tiny_v1" not in key}
    assert fetch([URL], tmp_path) == ["tiny", "tiny_v2"]
    assert not list(tmp_path.glob("tiny_v1*"))


def test_no_file_may_be_missing(bucket, tmp_path):
    uploaded = bucket.objects
    for key in uploaded:
        bucket.objects = {other: data for other, data in uploaded.items() if other != key}
        with pytest.raises(RepositoryError, match=r"is not a whole repository: .*tiny.* missing"):
            fetch([URL], tmp_path)
        assert not snapshot(tmp_path), key


def test_the_committed_configs_of_a_model_that_was_never_built_do_no_harm(bucket, tmp_path):
    configs = {key: data for key, data in bucket.objects.items() if key.endswith((".pbtxt", ".py", ".keep"))}
    bucket.objects |= {key.replace("tiny", "sentiment"): data for key, data in configs.items()}
    assert fetch([URL], tmp_path) == ["tiny_v1", "tiny", "tiny_v2"]


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda bucket: bucket.objects.update({WEIGHTS: bucket.objects[WEIGHTS][::-1]}), ": tiny_v2_encode/1/fp32.w"),
        (lambda bucket: bucket.objects.update({"models/tiny_v1_encode/1/manifest.json": b"{"}), "manifest.json is"),
        (lambda bucket: setattr(bucket, "cut", WEIGHTS), "could not be read"),
        (
            lambda bucket: setattr(bucket, "before_read", lambda key: key and bucket.objects.pop(WEIGHTS, 0)),
            "NoSuchKey",
        ),
        (lambda bucket: bucket.shutdown() or bucket.server_close(), "could not be read"),
    ],
    ids=["altered", "unreadable", "cut off", "deleted meanwhile", "unreachable"],
)
def test_a_failed_fetch_leaves_the_last_copy(damage, said, bucket, tmp_path):
    fetch([URL], tmp_path)
    before = snapshot(tmp_path)
    damage(bucket)
    with pytest.raises(RepositoryError, match=said):
        fetch([URL], tmp_path)
    assert snapshot(tmp_path) == before


def test_an_interruption_among_the_renames_is_undone(bucket, tmp_path, monkeypatch):
    fetch([URL], tmp_path)
    before, rename = snapshot(tmp_path), Path.rename
    bucket.objects["models/tiny/config.pbtxt"] += b"\n"

    def interrupted(source, target):
        if source.parts[-2:] == ("new", "tiny_v2"):
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fetch([URL], tmp_path)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("moment", ["", WEIGHTS], ids=["listing", "downloading"])
def test_a_killed_fetch_can_be_run_again(moment, bucket, repository, tmp_path):
    reached, released = threading.Event(), threading.Event()
    bucket.before_read = lambda key: key == moment and (reached.set() or released.wait(120))
    with subprocess.Popen([sys.executable, "-m", "tritonpack", "fetch", URL, tmp_path]) as first:
        assert reached.wait(120)
        first.send_signal(signal.SIGKILL)
    released.set()
    assert not list(tmp_path.glob("tiny*"))
    fetch([URL], tmp_path)
    for staging in tmp_path.glob(".tritonpack-*"):
        staging.rmdir()  # One that was still empty is left, as it may be another process's.
    assert contents(tmp_path) == contents(repository)


@pytest.mark.parametrize("key", ["../config.pbtxt", "tiny/../../../../outside", "/outside/config.pbtxt"])
def test_no_key_leads_out_of_the_folder(key, bucket, tmp_path):
    bucket.objects[f"models/{key}"] = b"x"
    with pytest.raises(RepositoryError, match=f"could not be read: .*models/{key}"):
        fetch([URL], tmp_path / "models")
    assert snapshot(tmp_path) == {"models": False}


def test_the_users_own_files_are_never_replaced(repository, tmp_path):
    (tmp_path / "tiny").mkdir()
    (tmp_path / "tiny" / "mine").write_text("mine")
    with pytest.raises(RepositoryError, match="holds tiny, which fetch did not write"):
        fetch([URL], tmp_path)
    with pytest.raises(RepositoryError, match="could not be written"):
        fetch([URL], tmp_path / "tiny" / "mine")
    assert snapshot(tmp_path) == {"tiny": False, "tiny/mine": b"mine"}


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("s3://bucket", "holds no built model"),
        ("gs://bucket/model", "holds no built model"),
        ("s3://other/models", r"NoSuchBucket.*AWS_REGION"),
        ("gs://other/models", r"NoSuchBucket.*GOOGLE_"),
        *((url, "^Write the URL as") for url in ["models", "file:///models", "s3://", "s3://id:secret@bucket/models"]),
    ],
)
def test_a_wrong_url_says_why_and_downloads_nothing(url, said, bucket, tmp_path):
    with pytest.raises(RepositoryError, match=said):
        fetch([url], tmp_path)
    assert not bucket.read


def test_a_refusal_is_one_line_without_the_token(bucket, tmp_path):
    bucket.refusing = True
    done = command("fetch", URL, tmp_path)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert "403" in line and "SignatureDoesNotMatch" in line and "credentials" in line
    assert TOKEN not in line


@pytest.mark.parametrize("url", [URL, "gs://bucket/models"])
def test_settings_as_an_editor_saves_them_work(url, bucket, repository, tmp_path, monkeypatch):
    for name, value in (bucket.environment | {"AWS_REGION": "eu-west-1"}).items():
        monkeypatch.setenv(name, f"\ufeff{value}\r\n")
    fetch([url], tmp_path)
    assert contents(tmp_path) == contents(repository)


@pytest.mark.parametrize(
    ("url", "name", "value", "said"),
    [
        (URL, "AWS_ENDPOINT", "127.0.0.1:9", "AWS_ENDPOINT is not a URL"),
        (URL, "AWS_SESSION_TOKEN", f"{TOKEN}\n{TOKEN}", "AWS_SESSION_TOKEN holds a line break"),
        ("gs://bucket/models", "GOOGLE_SERVICE_ACCOUNT_KEY", f'"{TOKEN}"', "service account"),
    ],
)
def test_a_wrong_setting_is_named_and_not_shown(url, name, value, said, tmp_path, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(RepositoryError, match=said) as caught:
        fetch([url], tmp_path)
    assert TOKEN not in str(caught.value)
