"""tritonpack in process. It is given the texts as they come, and forms its own batches."""

from collections.abc import Callable, Sequence
from operator import attrgetter

import tritonpack
from benchmarks.engines import Spec

FIELDS = {"embed": "embedding", "classify": "scores", "translate": "translation"}


def answerer(spec: Spec) -> Callable[[Sequence[str], int, bool], Sequence]:
    call = getattr(tritonpack.load(spec.model, spec.folder, threads=spec.threads), spec.task)
    return lambda texts, *_: list(map(attrgetter(FIELDS[spec.task]), call(texts)))
