"""A version's profile: each of its precisions, on the same requests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from tritonpack.errors import RepositoryError, TritonpackError
from tritonpack.profile.layers import Operator
from tritonpack.profile.operators import on_openvino, time_operators
from tritonpack.profile.stages import Stages, time_stages
from tritonpack.repository.layout import find
from tritonpack.repository.pbtxt import read_tuning
from tritonpack_client.builtin import builtin_samples
from tritonpack_client.calls import chunks
from tritonpack_client.samples import Sample, read_samples
from tritonpack_client.tasks import TASKS
from tritonpack_ensemble.manifest import Manifest, Precision, Variant, Version
from tritonpack_ensemble.selection import eligible
from tritonpack_ensemble.tasks import open_task

_RECORDED_CHARACTERS, _RECORDED_TO_TRANSLATE = 40_000, 1_500
"""The profiler keeps every node's every run in memory, and a translator runs them all for each token."""


@dataclass(frozen=True)
class Load:
    samples: Path | None = None
    requests: int = 200
    rows: int = 1
    concurrency: int = 4


@dataclass(frozen=True)
class Measured:
    stages: Stages
    operators: list[Operator]

    @property
    def precision(self) -> Precision:
        return self.stages.candidate.variant.precision


@dataclass(frozen=True)
class Profile:
    version: Version
    load: Load
    translates: bool
    measured: list[Measured]
    recorded: int
    """How many of the requests the operators were timed on."""
    remarks: list[str]
    """What it did not see."""


def profile(
    name: str, repository: Path, load: Load, named: Sequence[str] = (), say: Callable[[str], None] = lambda _: None
) -> Profile:
    version = find(repository, name)
    manifest, tuning = version.manifest(), read_tuning(version)
    task, translates = open_task(version, manifest), bool(manifest.behaviour.generation)
    variants, requests = _variants(version, manifest, named), _requests(manifest, load)
    most = _RECORDED_TO_TRANSLATE if translates else _RECORDED_CHARACTERS
    recorded = next(chunks(requests, lambda rows: sum(row.characters for row in rows), len(requests), most))
    measured = []
    for variant in variants:
        say(f"Timing {len(requests):,} requests in {variant.precision}")
        alone = manifest.model_copy(update={"variants": (variant,)})
        stages = time_stages(task, alone, tuning, requests, load.concurrency, say)
        try:
            operators = time_operators(task, stages.candidate, tuning, recorded, load.concurrency)
        except OSError as error:
            raise RepositoryError(f"TMPDIR cannot be written ({error.strerror}). Make room for the weights.") from None
        measured.append(Measured(stages, operators))
    return Profile(version, load, translates, measured, len(recorded), _remarks(manifest, measured, bool(named)))


def _variants(version: Version, manifest: Manifest, named: Sequence[str]) -> list[Variant]:
    kept = {str(variant.precision): variant for variant in manifest.variants if variant.graphs}
    if missing := [precision for precision in named if precision not in kept]:
        raise TritonpackError(f"{version.model} has no {missing[0]} for CPUs. Use --precision {' or '.join(kept)}.")
    wanted = named or [candidate.variant.precision for candidate in eligible(manifest)]
    return [variant for precision, variant in kept.items() if precision in wanted]


def _requests(manifest: Manifest, load: Load) -> list[list[Sample]]:
    if load.rows > manifest.limits.rows:
        raise TritonpackError(f"A request takes up to {manifest.limits.rows:,} rows, not {load.rows:,}. Lower --rows.")
    task = TASKS[manifest.behaviour.task]
    samples = cycle(read_samples(load.samples, task) if load.samples else builtin_samples(task))
    return [list(islice(samples, load.rows)) for _ in range(load.requests)]


def _remarks(manifest: Manifest, measured: Sequence[Measured], named: bool) -> list[str]:
    remarks = []
    for each in measured:
        precision, provider = each.precision, each.stages.candidate.provider
        if on_openvino(each.stages.candidate):
            remarks.append(
                f"{precision} runs in OpenVINO, which fuses operators into its own, such as FullyConnected. It gives "
                "only each node's total, so that trace is no timeline, and leaves out its compiling of new shapes."
            )
        if not provider.native(precision):
            remarks.append(f"This host only emulates {precision}. Its times say nothing of a host that has it.")
        if each.stages.refusals:
            remarks.append(
                f"In {precision}, the scheduler refused a request {each.stages.refusals:,} times to hold the SLA. "
                "Each was sent again, and its wait counts as queue. Lower --concurrency to stay within the SLA."
            )
    left = {variant.precision for variant in manifest.variants if variant.graphs} - {
        each.precision for each in measured
    }
    remarks += [f"{each} is not served on this host. Add --precision {each} to time it." for each in left if not named]
    if manifest.targets:
        remarks.append(
            f"This is the cpu target. On {' and '.join(manifest.targets)}, the graph runs in a backend or a TensorRT "
            "plan, which this cannot see into."
        )
    return remarks
