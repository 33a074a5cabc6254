"""How a command reaches the servers that run on a repository.

Each listens on an abstract Unix socket that is named for the repository's folder. That leaves no file, cannot be
reached over a network, and tells each side who the other is: only the server's own user and root are heard.
"""

import os
import re
import secrets
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from socketserver import StreamRequestHandler, UnixStreamServer

from tritonpack.errors import ServerFailed
from tritonpack_ensemble.manifest import Record


class Request(Record):
    """With only a name: serve that model as the repository has it now."""

    name: str
    prepare: int | None = None
    """Load and probe this version, which is about to become live."""
    release: tuple[int, ...] = ()
    """Unload these, which are about to be pruned, unless they are needed."""


class Reply(Record):
    live: int | None = None
    """The version that answers to the model's name."""
    loaded: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    failure: str | None = None


def _prefix(repository: Path) -> str:
    folder = repository.stat()
    return f"tritonpack/{folder.st_dev}.{folder.st_ino}/"


def _peer(connection: socket.socket) -> tuple[int, int]:
    """Its process and its user."""
    process, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return process, user


@contextmanager
def listening(repository: Path, answer: Callable[[Request], Reply], started: threading.Event) -> Iterator[None]:
    """Commands are heard one at a time, once `started` is set. Until then they wait."""
    callers: set[socket.socket] = set()

    class Handler(StreamRequestHandler):
        def handle(self) -> None:
            if _peer(self.request)[1] not in (0, os.geteuid()):
                return
            callers.add(self.request)
            started.wait()
            last = None
            with suppress(OSError, ValueError):
                for line in self.rfile:
                    last = Request.model_validate_json(line)
                    self.wfile.write(f"{answer(last).model_dump_json()}\n".encode())
            callers.remove(self.request)
            # A command that was killed halfway has changed the repository or has not. Either way, that is what counts.
            if last and last != Request(name=last.name):
                answer(Request(name=last.name))

    with UnixStreamServer(f"\0{_prefix(repository)}{secrets.token_hex(8)}", Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), name="channel", daemon=True).start()
        try:
            yield
        finally:
            started.set()
            for caller in list(callers):
                with suppress(OSError):
                    caller.shutdown(socket.SHUT_RDWR)
            server.shutdown()


class Running:
    """A server, which hears no other command while this one is connected."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._process = connection, _peer(connection)[0]

    def ask(self, request: Request) -> Reply:
        try:
            self._connection.sendall(f"{request.model_dump_json()}\n".encode())
            with self._connection.makefile("rb") as replies:
                return Reply.model_validate_json(replies.readline())
        except (OSError, ValueError):
            raise ServerFailed(f"Before it answered, {self} stopped. Run the command again.") from None

    def __str__(self) -> str:
        return f"the server (process {self._process})"


@contextmanager
def running(repository: Path) -> Iterator[list[Running]]:
    """The repository's servers that would hear this user, in this network namespace."""
    sockets = Path("/proc/net/unix").read_text(errors="replace")
    with ExitStack() as stack:
        found = []
        for address in sorted(set(re.findall(rf" @({re.escape(_prefix(repository))}\w+)$", sockets, re.MULTILINE))):
            connection = stack.enter_context(socket.socket(socket.AF_UNIX))
            with suppress(ConnectionError):  # It has just stopped.
                connection.connect(f"\0{address}")
                if os.geteuid() in (0, _peer(connection)[1]):
                    found.append(Running(connection))
        yield found
