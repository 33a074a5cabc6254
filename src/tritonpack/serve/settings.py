"""What a server is asked to do, and which of a repository's versions that takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tritonpack.repository.layout import served, stated_live
from tritonpack.serve.ports import Ports
from tritonpack_ensemble.manifest import Backend, Version


@dataclass(frozen=True)
class Settings:
    repository: Path
    ports: Ports = field(default_factory=Ports)
    host: str = "127.0.0.1"
    names: Sequence[str] = ()
    """By default, every model's live version, the one before it and the newest."""
    key: str | None = field(default=None, repr=False)
    p99_ms: float | None = None
    drain_seconds: float = 60
    verbose: bool = False
    allow_keyless: bool = False
    stop_delay_seconds: float = 0
    """How long it still answers after turning unready, while load balancers learn of that."""
    grpc_connection_seconds: float = 0
    """The age at which a gRPC client is told to connect again. 0 is never."""
    backend: Backend | None = None
    """None is the target `cpu`."""
    on_gpu: bool = False
    plan_cache: Path | None = None
    live: Sequence[str] = ()
    """Versions, as NAME_v3, that answer to their models' names whichever the repository has live."""
    force: bool = False
    """Accepts one of those that does not match the repository's live version."""
    pulse: float = 10
    """Seconds between probes, and how long each may take."""

    def wanted(self, serving: Mapping[str, Version]) -> dict[str, Version]:
        """By name, as the repository is now. A model's name that it is `serving` stays, since clients may call it."""
        called = [name for name, version in serving.items() if self.names and name == version.name]
        return served(self.repository, [*self.names, *called], self.live)

    def needed(self, wanted: Mapping[str, Version]) -> dict[str, Version]:
        """Those that the server cannot do without."""
        live = [version for name, version in wanted.items() if name == version.name]
        return {name: version for name, version in wanted.items() if self.names or not live or version in live}

    def follows(self, name: str, serving: Mapping[str, Version]) -> bool:
        """Whether promoting any version of the model would change what answers to its name here."""
        return name not in stated_live(self.repository, self.live) and (not self.names or name in serving)
