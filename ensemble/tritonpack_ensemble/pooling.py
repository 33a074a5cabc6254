"""One vector from a sequence's token vectors, in sentence-transformers' ways."""

from collections.abc import Callable, Sequence

import numpy as np

from tritonpack_ensemble.manifest import Pooling
from tritonpack_ensemble.sequences import Floats


def _by_position(states: Floats, skipped: int) -> Floats:
    weights = np.arange(skipped + 1, skipped + len(states) + 1, dtype=np.float32)
    return (states * weights[:, None]).sum(0) / weights.sum()


_MODES: dict[Pooling, Callable[[Floats, int], Floats]] = {
    "cls": lambda states, _: states[0],
    "max": lambda states, _: states.max(0),
    "mean": lambda states, _: states.sum(0) / np.float32(len(states)),
    "mean_sqrt_len_tokens": lambda states, _: states.sum(0) / np.float32(len(states) ** 0.5),
    "weightedmean": _by_position,
    "lasttoken": lambda states, _: states[-1],
}


def pool(states: Floats, modes: Sequence[Pooling], prompt: int) -> Floats:
    """[tokens, width] to [1, width x modes], leaving out the first `prompt` tokens."""
    skipped = min(prompt, len(states) - 1)
    return np.concatenate([_MODES[mode](states[skipped:], skipped) for mode in modes])[None]
