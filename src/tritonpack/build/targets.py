"""Which precisions a build tries, for the targets that it was given."""

from collections.abc import Collection
from typing import NamedTuple

from tritonpack.errors import TritonpackError
from tritonpack_ensemble.manifest import Precision

FALLBACKS: tuple[Precision, ...] = ("bf16", "fp32")
"""On a GPU, each is tried only if none before it has passed."""


class Precisions(NamedTuple):
    cpu: tuple[Precision, ...]
    gpu: tuple[Precision, ...]


_FOR_ENCODERS = {
    "cpu": Precisions(("fp32", "bf16", "int8"), ()),
    "tensorrt": Precisions((), ("fp16", "int8", "fp32")),
    "onnxruntime": Precisions(("fp32", "int8"), ("fp16", "fp32")),
}
_FOR_TRANSLATORS = {
    "cpu": Precisions(("fp32", "int8"), ()),
    "tensorrt": Precisions((), ("fp16", "bf16", "fp32")),
    "onnxruntime": Precisions(("fp32", "int8"), ()),
}


def precisions(targets: Collection[str], named: Precision | None, translates: bool = False) -> Precisions:
    """A named precision stands alone wherever it is offered. Every version runs on a CPU, in fp32 if in no other."""
    table = _FOR_TRANSLATORS if translates else _FOR_ENCODERS
    sides = zip(*(offered for target, offered in table.items() if target in targets), strict=True)
    cpu, gpu = (tuple(dict.fromkeys(precision for each in side for precision in each)) for side in sides)
    if named and named not in cpu + gpu:
        other = next(target for target, offered in table.items() if named in offered.cpu + offered.gpu)
        raise TritonpackError(
            f"{named} is not for {'a translator with ' * translates}--target {' or '.join(targets)}. "
            f"Add --target {other}, or use one of: {', '.join(dict.fromkeys(cpu + gpu))}."
        )
    return Precisions((named,) if named in cpu else cpu or ("fp32",), (named,) if named in gpu else gpu)
