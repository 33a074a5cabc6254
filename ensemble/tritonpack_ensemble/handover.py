"""Encode on a target where Triton's own backends run the graph: it schedules and packs, and hands the rows over.

A translator's plans it runs itself, since a backend would copy the cache in and out at every token.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

from tritonpack_ensemble.engine import Candidate, Engine
from tritonpack_ensemble.errors import GpuError, LoadError
from tritonpack_ensemble.manifest import Backend, Manifest, Precision, Record, Route, Variant, Version
from tritonpack_ensemble.pipeline import schedule
from tritonpack_ensemble.providers import Session, handed
from tritonpack_ensemble.scheduler import Appetite, Batch, Scheduler
from tritonpack_ensemble.selection import probed
from tritonpack_ensemble.tasks import open_task
from tritonpack_ensemble.translation.pooled import PooledTranslator
from tritonpack_ensemble.tuning import Tuning

_FILL = 0.95
"""Rows are never quite full, so a batch of this share of their room still fits them."""


class Placement(Record):
    """What `serve` settled for a version on this host."""

    backend: Backend
    precision: Precision
    on_gpu: bool
    in_flight: int
    """Batches at once. On CPUs, it is their number."""
    gpus: tuple[int, ...] = ()
    plans: Mapping[str, Path] = {}
    """A translator's."""


def appetite(routes: tuple[Route, ...], on_gpu: bool) -> Appetite:
    row_lengths = tuple(route.length for route in routes)
    if not on_gpu:
        return Appetite(row_lengths=row_lengths)
    most = int(_FILL * routes[0].sizes[-1] * routes[0].length)
    return Appetite(most // 4, most, row_lengths, on_gpu)


def hand_over(
    version: Version,
    manifest: Manifest,
    placement: Placement,
    session: Session,
    tuning: Tuning | None = None,
    observe: Callable[[Batch], None] = lambda _: None,
) -> Scheduler:
    routes = manifest.targets[placement.backend]
    variants = manifest.gpu_variants if placement.on_gpu else manifest.variants
    variant = next(each for each in variants if each.precision == placement.precision)
    if tuning and placement.on_gpu:
        tuning = tuning.model_copy(update={"batch_tokens": None})  # It was tuned on CPUs.
    if manifest.decoding:
        translator = _open_translator(version, manifest, placement, variant)
        return schedule(manifest, translator, placement.in_flight, None, tuning, observe)
    engine = Engine(version, manifest, Candidate(variant, handed(placement.backend, routes, session)))
    return schedule(manifest, engine, placement.in_flight, None, tuning, observe, appetite(routes, placement.on_gpu))


def _open_translator(version: Version, manifest: Manifest, placement: Placement, variant: Variant) -> PooledTranslator:
    from tritonpack_ensemble.tensorrt.decoder import on_gpus  # Only a GPU host needs CUDA's bindings.

    candidate = Candidate(variant, on_gpus(version, manifest, placement.plans, placement.gpus))
    translator = PooledTranslator(version, manifest, candidate)
    probes = open_task(version, manifest).tokenize(manifest.probes).sequences
    try:
        for _ in placement.gpus:  # Each run opens a pool on the next.
            probed(translator, probes)
    except LoadError as error:
        raise GpuError(f"{version.model} is not served in {candidate}: {str(error).rstrip('.')}.") from None
    return translator
