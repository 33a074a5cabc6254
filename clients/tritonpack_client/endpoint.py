"""Where a server is, and what it takes to be let in."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from tritonpack_client.errors import BadInput

DEFAULT_URL = "http://127.0.0.1:8000"
KEY_VARIABLE = "TRITONPACK_API_KEY"
KEY_HEADER = "tritonpack-key"
_DEFAULT_PORTS = {"http": 80, "https": 443, "grpc": 8001, "grpcs": 443}


@dataclass(frozen=True)
class Tls:
    """PEM files for `https://` and `grpcs://`. Without `ca`, the system's authorities are trusted."""

    ca: str | Path | None = None
    certificate: str | Path | None = None
    private_key: str | Path | None = None


@dataclass(frozen=True)
class Endpoint:
    scheme: str
    address: str
    """host:port"""
    path: str
    """What a proxy puts before /v2."""
    key: str | None = field(repr=False)
    tls: Tls | None

    @staticmethod
    def parse(url: str, key: str | None = None, tls: Tls | None = None) -> "Endpoint":
        """Without a `key`, the one in TRITONPACK_API_KEY is sent."""
        try:
            parts = urlsplit(url.strip())
            port = parts.port or _DEFAULT_PORTS[parts.scheme]
            host = parts.hostname
        except (ValueError, KeyError):
            host = None
        if not host or parts.scheme not in _DEFAULT_PORTS or parts.username:
            raise BadInput("The URL must be http://host:port or grpc://host:port, or https:// or grpcs:// for TLS.")
        secure = parts.scheme.endswith("s")
        if tls and not secure:
            raise BadInput(f"TLS settings were given for a URL without TLS. Use {parts.scheme}s://.")
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        key = key or os.environ.get(KEY_VARIABLE) or None
        return Endpoint(parts.scheme, address, parts.path.rstrip("/"), key, (tls or Tls()) if secure else None)

    @property
    def grpc(self) -> bool:
        return self.scheme.startswith("grpc")

    @property
    def headers(self) -> dict[str, str]:
        name = f"triton-grpc-protocol-{KEY_HEADER}" if self.grpc else KEY_HEADER
        return {name: self.key} if self.key else {}

    def __str__(self) -> str:
        return f"{self.scheme}://{self.address}{self.path}"
