"""From a Hugging Face checkpoint to a fast, verified Triton ensemble."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import tritonpack_ensemble  # noqa: F401  It turns dependencies' telemetry off.

if TYPE_CHECKING:
    from tritonpack.local import LocalModel

DEFAULT_REPOSITORY = "model_repository"


def load(name: str, repository: str | Path = DEFAULT_REPOSITORY, *, threads: int | None = None) -> LocalModel:
    """The model `name` (or `name_v3`) in this process, with the same methods as `tritonpack_client.Client`."""
    from tritonpack.local import LocalModel

    return LocalModel.load(name, Path(repository), threads)
