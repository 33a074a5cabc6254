"""A checkpoint's tensors, read by name, with a record of which were used."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It gives NumPy the bfloat16 type that safetensors asks for.
import numpy as np
from safetensors import SafetensorError, safe_open

from tritonpack.checkpoint.source import read_json
from tritonpack.errors import CheckpointError
from tritonpack.extras import need_torch
from tritonpack_ensemble.sequences import Floats

Readers = dict[str, Callable[[], Any]]
_OLD_NAMES = {"LayerNorm.gamma": "LayerNorm.weight", "LayerNorm.beta": "LayerNorm.bias"}


class Weights:
    def __init__(self, folder: Path, submodel: str = "") -> None:
        """With a `submodel`, only the tensors under that prefix exist."""
        stored = _readers(folder)
        prefix = submodel.rstrip(".") + "." if submodel else ""
        self._readers = {
            re.sub(r"LayerNorm\.(gamma|beta)$", lambda old: _OLD_NAMES[old[0]], name.removeprefix(prefix)): read
            for name, read in stored.items()
            if name.startswith(prefix)
        }
        if not self._readers:
            tops = ", ".join(sorted({name.split(".")[0] for name in stored})) or "none"
            raise CheckpointError(f"No tensor's name starts with {prefix!r}. Give --submodel one of: {tops}.")
        self._unused = set(self._readers)
        self._problems: list[str] = []
        """What was missing or misshapen. It is gathered, so that all of it can be reported at once."""

    def __contains__(self, name: str) -> bool:
        return name in self._readers

    def names(self) -> list[str]:
        return list(self._readers)

    def values(self, name: str) -> Any:
        """In fp32, unless the tensor holds whole numbers."""
        tensor = self._readers[name]()
        return tensor if tensor.dtype.kind in "iub" else np.asarray(tensor, np.float32)

    def take(self, name: str, *shape: int) -> Floats:
        self._unused.discard(name)
        if name not in self._readers:
            self._problems.append(f"{name} is missing")
            return np.zeros(shape, np.float32)
        tensor = self.values(name)
        if tensor.shape != shape:
            self._problems.append(f"{name} has the shape {tensor.shape}, and the config asks for {shape}")
            return np.zeros(shape, np.float32)
        if tensor.dtype != np.float32 or not np.isfinite(tensor).all():
            self._problems.append(f"{name} holds integers, NaN or infinity")
        return tensor

    def finish(self, harmless: Sequence[str] = ()) -> None:
        refuse_misfits(self._problems, self._unused, harmless)


def refuse_misfits(problems: list[str], unused: Iterable[str], harmless: Sequence[str]) -> None:
    """Refuses the checkpoint unless every tensor was found and every one was used, or matches `harmless`."""
    unexplained = sorted(name for name in unused if not any(re.search(each, name) for each in harmless))
    if problems:
        raise CheckpointError(
            f"The weights do not fit the config: {_summary(problems)}. "
            "Save the model again with `save_pretrained`. If the encoder lies inside a larger model, "
            "name its tensors' prefix with --submodel."
        )
    if unexplained:
        raise CheckpointError(
            f"The checkpoint has tensors that its architecture does not use: {_summary(unexplained)}. "
            "Serving without them would change its answers. To serve the encoder alone, "
            "use --submodel PREFIX --task features."
        )


def _summary(items: list[str], shown: int = 4) -> str:
    return "; ".join(items[:shown]) + (f"; and {len(items) - shown} more" if len(items) > shown else "")


def _readers(folder: Path) -> Readers:
    for name, read in (("model.safetensors", _safetensors), ("pytorch_model.bin", _pickled)):
        if (folder / name).exists():
            return read(folder / name)
        if (index := folder / f"{name}.index.json").exists():
            shards = sorted(set(read_json(index).get("weight_map", {}).values()))
            return {key: reader for shard in shards for key, reader in read(folder / Path(shard).name).items()}
    raise CheckpointError(f"{folder} has no model.safetensors or pytorch_model.bin. Save it with `save_pretrained`.")


def _corrupt(path: Path, cause: str) -> CheckpointError:
    return CheckpointError(f"{path} is corrupt or incomplete ({cause}). Save or download the model again.")


def _safetensors(path: Path) -> Readers:
    try:
        file: Any = safe_open(path, framework="numpy")
    except (SafetensorError, OSError) as error:
        raise _corrupt(path, str(error)) from None
    return {name: partial(file.get_tensor, name) for name in file.keys()}  # noqa: SIM118


def _pickled(path: Path) -> Readers:
    torch = need_torch(f"Reading {path.name}")
    try:
        tensors = torch.load(path, map_location="cpu", weights_only=True)
        return {
            name: (tensor.detach().float() if tensor.is_floating_point() else tensor).numpy
            for name, tensor in tensors.items()
        }
    except Exception:  # Unpickling can raise anything.
        raise _corrupt(path, "or it holds more than tensors, and would run code") from None
