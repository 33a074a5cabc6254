"""The server's addresses, checked before anything is started."""

import errno
import ipaddress
import socket
from contextlib import ExitStack
from dataclasses import asdict, dataclass

from tritonpack.errors import StartError


@dataclass(frozen=True)
class Ports:
    """0 stands for any free port."""

    http: int = 0
    grpc: int = 0
    metrics: int = 0
    health: int = 0


def resolve(host: str) -> ipaddress.IPv4Address:
    try:
        return ipaddress.IPv4Address(socket.gethostbyname(host))
    except (OSError, ValueError):
        raise StartError(f"--host {host} is not an IPv4 address. Use 127.0.0.1, or 0.0.0.0 for all.") from None


def settle(host: str, wanted: Ports) -> Ports:
    """The ports to use, each of which is free now."""
    found = {}
    with ExitStack() as held:
        for purpose, port in sorted(asdict(wanted).items(), key=lambda pair: not pair[1]):
            probe = held.enter_context(socket.socket())
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind((host, port))
                probe.listen()
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    message = f"Port {port} is already in use. Stop what holds it, or give another --{purpose}-port."
                else:
                    message = f"{host}:{port} cannot be used ({error.strerror}). Change --host or --{purpose}-port."
                raise StartError(message) from None
            found[purpose] = probe.getsockname()[1]
    return Ports(**found)
