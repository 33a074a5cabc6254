"""The optional `torch` extra."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from tritonpack.errors import TritonpackError


def has_torch() -> bool:
    return all(find_spec(module) for module in ("torch", "onnxscript", "sentence_transformers"))


def need_torch(purpose: str, *others: str) -> Any:
    """The `torch` module. `others` are further modules of the extra that the purpose needs."""
    if not all(find_spec(module) for module in ("torch", *others)):
        raise TritonpackError(
            f"{purpose} needs the `torch` extra. In tritonpack's folder, run: pip install '.[torch]' "
            "(or `make install EXTRAS=torch`)"
        )
    return import_module("torch")
