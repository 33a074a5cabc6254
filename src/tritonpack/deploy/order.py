"""What a deploy is asked to do, and how it can fail."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeAlias

from tritonpack.errors import TritonpackError

Say: TypeAlias = Callable[[str], None]
Object: TypeAlias = dict[str, Any]
"""A Kubernetes object, or Helm's values, as JSON has them."""


class Skippable(StrEnum):
    """The checks that can be wrong about a sound deploy."""

    VERIFIED, GPU, LOCATION, SCORE, STAGING = "verified", "gpu", "location", "score", "staging"


class DeployError(TritonpackError):
    """The deploy cannot begin, or the cluster does not do as it is asked."""


class Rejected(TritonpackError):
    """The new version did not start, or did not pass."""

    exit_status = 1


@dataclass(frozen=True)
class Destination:
    """What is None comes from the kubeconfig, as it does for kubectl."""

    release: str = "tritonpack"
    kubeconfig: Path | None = None
    context: str | None = None
    namespace: str | None = None
    timeout: float = 3600
    """Seconds that any one step may take."""


@dataclass(frozen=True)
class Canary:
    percent: int
    requests: int = 1000
    seconds: float = 60


@dataclass(frozen=True)
class Order:
    repository: Path
    image: str | None = None
    test_image: str | None = None
    values: Sequence[Path] = ()
    settings: Sequence[str] = ()
    """As Helm's --set takes them."""
    samples: Sequence[str] = ()
    """Each is NAME=FILE, or FILE where one model is served."""
    sla: Path | None = None
    canary: Canary | None = None
    skipped: Collection[Skippable] = ()
    live: Sequence[str] = ()
    """Versions, as NAME_v3, that are to answer to their models' names."""
    force: bool = False
    bundles: Sequence[Path] = ()
    """In place of the repository."""
