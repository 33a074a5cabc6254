"""What sentence-transformers saves beside a model: its module list, prompts and length limit."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import numpy as np

from tritonpack.checkpoint.source import read_json
from tritonpack.checkpoint.weights import Weights
from tritonpack.errors import CheckpointError
from tritonpack_ensemble.manifest import Activation, Pooling, Stage
from tritonpack_ensemble.sequences import Floats

_OLD_POOLING: dict[str, Pooling] = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_ACTIVATIONS: dict[str, Activation] = {"Identity": "identity", "Sigmoid": "sigmoid", "Tanh": "tanh", "ReLU": "relu"}
_ENCODER_SETTINGS = {"max_seq_length", "do_lower_case", "modality_config", "module_output_name", "transformer_task"}
_ON_THE_SENTENCE = {"module_input_name": "sentence_embedding", "module_output_name": "sentence_embedding"}


@dataclass
class Modules:
    """The defaults are what the library does with a plain transformers checkpoint."""

    encoder: Path
    settings: dict[str, Any]
    kinds: list[str]
    folders: list[Path]
    max_tokens: int | None = None
    lower_case: bool = False
    pooling: tuple[Pooling, ...] = ("mean",)
    pool_prompt: bool = True
    stages: list[Stage] = field(default_factory=list)
    dense: dict[str, Floats] = field(default_factory=dict)

    @staticmethod
    def listed_in(folder: Path) -> "Modules":
        listed = read_json(folder / "modules.json", [])
        try:
            kinds = [module["type"] for module in listed]
            folders = [folder / Path(module["path"]).name for module in listed]
        except (KeyError, TypeError):
            raise CheckpointError(
                f"{folder / 'modules.json'} is not a list of modules. Save the model again."
            ) from None
        kinds = [kind.rpartition(".")[2] if kind.startswith("sentence_transformers.") else kind for kind in kinds]
        settings = read_json(folder / "config_sentence_transformers.json", {})
        return Modules(folders[0] if folders else folder, settings, kinds, folders)

    def follow(self, *leading: str) -> None:
        """Reads every module. The list must begin with the `leading` kinds, and only pooling may have stages after."""
        kinds, later = self.kinds, {"Dense", "Normalize", "Dropout"} if "Pooling" in leading else set()
        if kinds and (kinds[: len(leading)] != list(leading) or not set(kinds[len(leading) :]) <= later):
            expected = ", ".join(leading) + (f", then any of {', '.join(sorted(later))}" if later else "")
            raise CheckpointError(
                f"The modules {', '.join(kinds)} are not supported. Use a model whose modules are {expected}."
            )
        readers = {
            "Transformer": self._encoder,
            "Pooling": self._pooling,
            "Dense": self._dense,
            "Normalize": self._norm,
        }
        for kind, folder in zip(kinds, self.folders, strict=True):
            if kind in readers:
                readers[kind](folder)
        if size := self.settings.get("truncate_dim"):
            self.stages.append(Stage(kind="truncate", size=size))

    def _encoder(self, folder: Path) -> None:
        stated: dict[str, Any] = next((read_json(file) for file in sorted(folder.glob("sentence_*_config.json"))), {})
        _refuse(folder, [key for key, value in stated.items() if value and key not in _ENCODER_SETTINGS])
        reads = {each.get("method_output_name") for each in stated.get("modality_config", {}).values()}
        _refuse(folder, ["modality_config"] if reads - {"last_hidden_state", "logits"} else [])
        self.max_tokens, self.lower_case = stated.get("max_seq_length"), bool(stated.get("do_lower_case"))

    def _pooling(self, folder: Path) -> None:
        stated = read_json(folder / "config.json")
        modes = stated.get("pooling_mode") or [mode for key, mode in _OLD_POOLING.items() if stated.get(key)] or "mean"
        self.pooling = tuple(np.atleast_1d(modes).tolist())
        _refuse(folder, [mode for mode in self.pooling if mode not in get_args(Pooling)])
        self.pool_prompt = stated.get("include_prompt", True)

    def _dense(self, folder: Path) -> None:
        stated, weights, place = _stage_settings(folder), Weights(folder), len(self.stages)
        size = stated["out_features"]
        self.dense[f"{place}.weight"] = weights.take("linear.weight", size, stated["in_features"]).T
        bias = weights.take("linear.bias", size) if stated.get("bias", True) else np.zeros(size, np.float32)
        self.dense[f"{place}.bias"] = bias
        weights.finish()
        self.stages.append(Stage(kind="dense", activation=activation_named(stated.get("activation_function", "Tanh"))))

    def _norm(self, folder: Path) -> None:
        _stage_settings(folder)
        self.stages.append(Stage(kind="normalize"))


def activation_named(path: str) -> Activation:
    """`path` is that of a torch.nn class."""
    if (name := path.rpartition(".")[2]) not in _ACTIVATIONS:
        raise CheckpointError(f"The activation {path} is not supported. Use one of {', '.join(_ACTIVATIONS)}.")
    return _ACTIVATIONS[name]


def _stage_settings(folder: Path) -> dict[str, Any]:
    stated = read_json(folder / "config.json", {})
    elsewhere = [key for key, value in _ON_THE_SENTENCE.items() if (stated.get(key) or value) != value]
    _refuse(folder, elsewhere + ["use_residual"] * bool(stated.get("use_residual")))
    return stated


def _refuse(folder: Path, options: list[str]) -> None:
    if options:
        raise CheckpointError(f"{folder} uses {', '.join(options)}, which is not supported. Save the model without.")
