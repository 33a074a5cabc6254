"""Whether int8 weights overflow the 16-bit sums of an x86 CPU without VNNI.

That moves a model's outputs by a few percent, which is no more than another CPU's rounding may. So the stored answers
to the probes cannot show it, and they are compared with those of kernels that cannot overflow, on this same CPU.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tritonpack_ensemble.engine import Candidate, Runner
from tritonpack_ensemble.errors import LoadError
from tritonpack_ensemble.host import this_cpu
from tritonpack_ensemble.providers import DEFAULT
from tritonpack_ensemble.sequences import Tokens

_EXACT = replace(DEFAULT, open=lambda use: DEFAULT.open(replace(use, dialect="standard")))
"""The default provider gives those slower kernels to any graph that is called standard."""
_SAME = 1e-4


def refuse_saturation(engine: Runner, start: Callable[[Candidate], Runner], probes: Sequence[Tokens]) -> None:
    variant = engine.candidate.variant
    if variant.precision != "int8" or "fused" not in variant.graphs or not this_cpu().int8_can_saturate:
        return
    found, exact = (np.concatenate(each.probe(probes)) for each in (engine, start(Candidate(variant, _EXACT))))
    error = np.linalg.norm(found - exact) / max(float(np.linalg.norm(exact)), 1.0)
    if not error <= _SAME:
        raise LoadError(f"its weights saturate on a CPU without VNNI, which puts the probes off by {error:.1%}")
