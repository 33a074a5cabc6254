"""Bundles: one version of a model in one file, which may be signed and encrypted, and is opened only in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

SUFFIX = ".bundle"


@dataclass(frozen=True)
class Sealed:
    """Bundles, and what it takes to open them."""

    bundles: Sequence[Path]
    decrypt_keys: Sequence[Path] = ()
    trusted: Sequence[Path] = ()
    memory_dir: Path = Path("/dev/shm")
    most_megabytes: int = 8192
    plan_cache: Path | None = None
    on_gpu: bool | None = None
    """What they must be able to run on, if that is known."""
