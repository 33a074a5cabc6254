import socket

import pytest

from tests.loadtest.puppet_server import KEY, serve_puppet
from tritonpack_client.endpoint import KEY_VARIABLE


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with serve_puppet(tmp_path_factory.mktemp("triton")) as running:
        yield running


@pytest.fixture(params=["http", "grpc"])
def url(request, server):
    return getattr(server, request.param)


@pytest.fixture
def down_url():
    """A port that is ours, and that nothing listens on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, tmp_path):
    """The server's key, and a working folder without the checkout's SLA file."""
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def texts(tmp_path):
    def write(*lines):
        path = tmp_path / "texts.txt"
        path.write_text("\n".join(lines), encoding="utf-8")
        return path

    return write
