"""A profile as three tables, with the precisions side by side."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from tritonpack.profile.layers import Operator
from tritonpack.profile.profiler import Profile
from tritonpack.profile.stages import STAGES
from tritonpack_ensemble.host import usable_cpus
from tritonpack_loadtest import percentile

_SMALL = 0.005
"""Operator types that take less than this share in every precision are shown together."""

Times = Mapping[str, float]


def print_profile(profile: Profile) -> None:
    console, load = Console(markup=False, highlight=False, emoji=False), profile.load
    source = "your samples" if load.samples else "built-in samples"
    lines = [
        f"{profile.version.model}, on {source}. Requests: {load.requests:,}. Rows in each: {load.rows:,}. "
        f"In flight: {load.concurrency}. CPUs: {usable_cpus()}.",
        _stages(profile),
        f"The engine's own time for each request, over the first {profile.recorded:,}. A batch is counted once.",
        _operators(profile),
        _layers(profile),
        *profile.remarks,
        "Not included: the network, and Triton's passing of each request from step to step.",
    ]
    for line in lines:
        console.print(line, soft_wrap=isinstance(line, str))


def _stages(profile: Profile) -> Table:
    stages = [each.stages for each in profile.measured]
    table = _table("stage", profile, STAGES, [{name: each.mean_seconds(name) for name in STAGES} for each in stages])
    figures = {
        "provider": [each.candidate.provider.name for each in stages],
        "P99": [f"{percentile([1000 * r.seconds for r in each.requests], 99):,.2f}" for each in stages],
        "requests/s": [f"{each.rate:,.1f}" for each in stages],
        "sequences in a batch": [f"{each.batch_sequences:,.1f}" for each in stages],
    }
    for name, values in figures.items():
        table.add_row(name, *(cell for value in values for cell in (value, "")))
    return table


def _operators(profile: Profile) -> Table:
    by_type = _sums(profile, lambda operator: operator.span.name)
    large = {name for each in by_type for name, seconds in each.items() if seconds >= _SMALL * sum(each.values())}
    columns = _sums(profile, lambda operator: operator.span.name if operator.span.name in large else "others")
    names = sorted(large, key=lambda name: -sum(each.get(name, 0) for each in columns))
    return _table("operator", profile, names + ["others"] * any("others" in each for each in columns), columns)


def _layers(profile: Profile) -> Table:
    places = sorted({operator.place for each in profile.measured for operator in each.operators})
    columns = _sums(profile, lambda operator: operator.place.name(profile.translates))
    return _table("layer", profile, [place.name(profile.translates) for place in places], columns)


def _sums(profile: Profile, key: Callable[[Operator], str]) -> list[Times]:
    columns: list[Times] = []
    for each in profile.measured:
        seconds: dict[str, float] = defaultdict(float)
        for operator in each.operators:
            seconds[key(operator)] += operator.span.seconds / profile.recorded
        columns.append(seconds)
    return columns


def _table(heading: str, profile: Profile, names: Iterable[str], columns: Sequence[Times]) -> Table:
    table = Table(heading, box=box.SIMPLE_HEAD, pad_edge=False)
    for each in profile.measured:
        table.add_column(f"{each.precision} ms", justify="right", no_wrap=True)
        table.add_column("share", justify="right", no_wrap=True)
    for name in names:
        table.add_row(name, *(cell for each in columns for cell in _cells(each.get(name), sum(each.values()))))
    table.add_row("total", *(cell for each in columns for cell in (f"{1000 * sum(each.values()):,.2f}", "")))
    return table


def _cells(seconds: float | None, total: float) -> tuple[str, str]:
    return ("-", "") if seconds is None else (f"{1000 * seconds:,.2f}", f"{seconds / (total or 1):.1%}")
