"""What every task has: its tensors, its tokenizer, and the checks on what comes in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tritonpack_ensemble.errors import InvalidInput
from tritonpack_ensemble.manifest import TOKENIZER, Activation, Limits, Manifest, Version
from tritonpack_ensemble.sequences import Columns, Floats, Note, Tensors, Tokenized, Window
from tritonpack_ensemble.tokenizer import Tokenizer


class Output(NamedTuple):
    """An output tensor. Its first dimension, the rows, is left out of `dims`."""

    name: str
    datatype: str
    dims: tuple[int, ...] = (1,)


TRUNCATED = Output("truncated", "BOOL")
FOR_CUT_TEXTS = Limits(request_bytes=32_000_000)
"""Where only the start of a long text is tokenized, the rest costs next to nothing."""


class Task(ABC):
    required: ClassVar[tuple[str, ...]] = ("text",)
    optional: ClassVar[tuple[str, ...]] = ()
    limits: ClassVar[Limits] = Limits()

    def __init__(self, version: Version, manifest: Manifest) -> None:
        self.version, self.manifest, self.behaviour = version, manifest, manifest.behaviour

    @cached_property
    def tokenizer(self) -> Tokenizer:
        file = self.version.checked(TOKENIZER, self.manifest)
        return Tokenizer(file, self.behaviour.max_tokens, self.behaviour.cut_left)

    @abstractmethod
    def outputs(self) -> tuple[Output, ...]: ...

    @abstractmethod
    def tokenize(self, columns: Columns) -> Tokenized: ...

    @abstractmethod
    def decode(self, states: Floats, notes: Sequence[Note]) -> Tensors:
        """`states` is the outputs of all the request's sequences, one under another."""


def read_columns(tensors: Tensors, limits: Limits) -> Columns:
    """A request's BYTES tensors as texts."""
    columns, total = {}, 0
    for name, tensor in tensors.items():
        texts = []
        for row, raw in enumerate(tensor.ravel().tolist()):
            total += len(raw)
            if len(raw) > limits.text_bytes:
                raise InvalidInput(
                    f"Row {row} of `{name}` has {len(raw):,} bytes, and the limit is {limits.text_bytes:,}. Split it."
                )
            if total > limits.request_bytes:
                raise InvalidInput(f"The request has over {limits.request_bytes:,} bytes of text. Send fewer rows.")
            try:
                texts.append(raw.decode())
            except UnicodeDecodeError as error:
                raise InvalidInput(f"Row {row} of `{name}` is not UTF-8 at byte {error.start}. Send UTF-8.") from None
        columns[name] = texts
    if {len(texts) for texts in columns.values()} == {0}:
        raise InvalidInput("The request has no rows. Send at least one text.")
    return columns


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


ACTIVATIONS: dict[Activation, Callable[[Floats], Floats]] = {
    "identity": lambda values: values,
    "sigmoid": lambda values: np.exp(-np.logaddexp(np.float32(0), -values)),
    "softmax": softmax,
    "tanh": np.tanh,
    "relu": lambda values: np.maximum(values, np.float32(0)),
}


def column(values: Iterable[Any], kind: type) -> NDArray[Any]:
    return np.array([[value] for value in values], dtype=kind)


def text_column(texts: Iterable[str]) -> NDArray[np.object_]:
    return column((text.encode() for text in texts), object)


def truncated_column(notes: Sequence[Note]) -> NDArray[np.bool_]:
    return column((note.truncated for note in notes), np.bool_)


def by_window(states: Floats, notes: Sequence[Note]) -> Iterator[tuple[Note, list[tuple[Window, Floats]]]]:
    """Each row with its windows, and each window with the outputs for all tokens of its sequence."""
    end = 0
    for note in notes:
        windows = []
        for window in note.windows:
            start, end = end, end + window.length
            windows.append((window, states[start:end]))
        yield note, windows
