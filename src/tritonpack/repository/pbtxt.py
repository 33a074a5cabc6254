"""Reading and writing a Triton model's config file."""

from pathlib import Path
from typing import Any

from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as pb

from tritonpack.errors import RepositoryError
from tritonpack.repository.layout import CONFIG
from tritonpack_ensemble.manifest import Version
from tritonpack_ensemble.tuning import Tuning

HEADER = "# Written by tritonpack.\n"
KEEP = ".keep"
"""Triton needs a version's folder, and git and object stores drop an empty one."""


def ensemble_as(name: str, version: Version, number: int) -> Any:
    """The config of the version's ensemble, under another name and Triton version."""
    config = read_config(version.repository / version.model)
    config.name, config.version_policy.specific.versions[:] = name, [number]
    return config


def read_tuning(version: Version) -> Tuning:
    """It lies in encode's config with the batcher's own settings, so that replacing one file changes them all."""
    return Tuning.model_validate_json(read_config(version.folder("encode").parent).parameters["tuning"].string_value)


def read_config(model: Path) -> Any:
    try:
        return text_format.Parse((model / CONFIG).read_text(encoding="utf-8"), pb.ModelConfig())
    except (OSError, ValueError, text_format.ParseError):
        raise RepositoryError(f"{model / CONFIG} is missing or damaged. Copy the repository again.") from None


def write_config(repository: Path, config: Any, number: int) -> Path:
    folder = repository / config.name / str(number)
    folder.mkdir(parents=True, exist_ok=True)
    text = text_format.MessageToString(config, as_utf8=True, use_short_repeated_primitives=True)
    (folder.parent / CONFIG).write_text(HEADER + text, encoding="utf-8")
    return folder
