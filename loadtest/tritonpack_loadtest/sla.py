"""The SLA file: each model's P99, error rate and rate."""

from pathlib import Path

import yaml
from pydantic import ConfigDict, Field, ValidationError

from tritonpack_client import BadInput
from tritonpack_loadtest.settings import Fraction, Positive, Settings, problems, split_version

USUAL_FILE = Path("loadtest/sla.yaml")
_FORM = "The file holds `defaults`, and `models` by name, each with any of p99_ms, error_rate and rate."


class Sla(Settings):
    model_config = ConfigDict(strict=True)

    p99_ms: Positive | None = None
    error_rate: Fraction | None = None
    rate: Positive | None = None


class _File(Settings):
    defaults: Sla = Sla()
    models: dict[str, Sla] = Field(default_factory=dict)


class _Loader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, which would drop a limit without a word."""

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        keys = [key.value for key, _ in node.value]
        for place, (key, _) in enumerate(node.value):
            if key.value in keys[:place]:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is given twice", problem_mark=key.start_mark)
        super().flatten_mapping(node)


def read_sla(path: Path, model: str) -> dict[str, float]:
    """The settings that the file states for `model`. A pinned version has its model's, unless it has its own."""
    try:
        stated = _File.model_validate(yaml.load(path.read_bytes(), _Loader))
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}. Check the path given to --sla.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadInput(f"{path}, line {line}: {error.problem}. Mend the YAML.") from None
    except yaml.YAMLError:
        raise BadInput(f"{path} is not text. Save it as YAML in UTF-8.") from None
    except ValidationError as error:
        wrong = "; ".join(f"{key}: {problem}" if key else "it is not a mapping" for key, problem in problems(error))
        raise BadInput(f"{path}: {wrong}. {_FORM}") from None
    layers = [stated.defaults, stated.models.get(split_version(model)[0]), stated.models.get(model)]
    return {key: value for layer in layers if layer for key, value in layer.model_dump(exclude_none=True).items()}
