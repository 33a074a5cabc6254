"""A request between Triton steps, as flat tensors: each tensor that crosses a process costs time."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tritonpack_ensemble.errors import InvalidInput
from tritonpack_ensemble.manifest import Manifest
from tritonpack_ensemble.sequences import Note, Tokens, Window

TOKENS, NOTES, STATES = "tokens", "notes", "states"


class Order(NamedTuple):
    sequences: Sequence[Tokens]
    arrival: float
    """On the monotonic clock, which a host's processes share."""


def pack_order(order: Order) -> NDArray[np.int64]:
    """[1, n]: the arrival in microseconds, then for each sequence its length, `second`, `prompt` and ids."""
    parts = chain.from_iterable(((len(each.ids), each.second, each.prompt), each.ids) for each in order.sequences)
    return np.array([[int(order.arrival * 1e6), *chain.from_iterable(parts)]], np.int64)


def unpack_order(tensor: NDArray[np.int64], manifest: Manifest) -> Order:
    """Anyone can call a step, and a bad sequence would fail the batch that it shares, so each is checked."""
    flat, sequences, start = tensor.ravel().tolist(), [], 1
    while start + 3 < len(flat):
        length, second, prompt = flat[start : start + 3]
        ids = flat[start + 3 : start + 3 + length]
        fits = 0 < length == len(ids) <= manifest.behaviour.max_tokens and prompt >= 0
        if not fits or min(ids) < 0 or max(ids) >= manifest.signature.vocabulary:
            break
        sequences.append(Tokens(ids, second, prompt))
        start += 3 + length
    if start != len(flat) or not sequences:
        raise InvalidInput("These tokens are not from this model's tokenize step. Call the model by its own name.")
    return Order(sequences, flat[0] / 1e6)


def pack_notes(notes: Sequence[Note]) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(notes, separators=(",", ":")).encode(), np.uint8)[None]


def unpack_notes(tensor: NDArray[Any]) -> list[Note]:
    rows = json.loads(tensor.tobytes())
    return [Note(cut, text, spans, words, [Window(*w) for w in windows]) for cut, text, spans, words, windows in rows]
