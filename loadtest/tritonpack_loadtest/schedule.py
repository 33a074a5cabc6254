"""When each request is due, and which sample it carries. It is fixed before the run, so no server can slow it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tritonpack_loadtest.shapes import Phase


@dataclass(frozen=True, eq=False)
class Schedule:
    """A request's number is its place in both arrays."""

    times: NDArray[np.float64]
    samples: NDArray[np.int64]

    @staticmethod
    def draw(phases: Sequence[Phase], sample_count: int, seed: int) -> "Schedule":
        random = np.random.default_rng(seed)
        # Given their number, Poisson arrivals are uniform. Fixing the number makes the offered rate the one asked for.
        drawn = [random.uniform(phase.start, phase.end, round(phase.rate * phase.seconds)) for phase in phases]
        times = np.sort(np.concatenate(drawn))
        # Whole shuffled passes keep the file's mix of lengths, which draws with replacement would only approach.
        passes = np.tile(np.arange(sample_count, dtype=np.int64), (len(times) // sample_count + 1, 1))
        return Schedule(times, random.permuted(passes, axis=1).ravel()[: len(times)])
