"""The page's charts. Each draws on the axes that it is given, or raises `NoData` with the reason."""

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from tritonpack_loadtest.metrics import figures
from tritonpack_loadtest.summary import Summary, latencies
from tritonpack_loadtest.trial import Result

BLUE, ORANGE, RED, GREY = "#2563a8", "#d97a12", "#c0262d", "#8a9099"
_MOST_WINDOWS, _WINDOW_REQUESTS = 120, 20


class NoData(Exception):
    pass


def latency_over_time(axes: Axes, result: Result) -> None:
    _need_answers(result)
    times, windows = _windows(result)
    axes.plot(times, _line([window.p99_ms for window in windows]), ".-", color=ORANGE, label="P99")
    axes.plot(times, _line([window.p50_ms for window in windows]), ".-", color=BLUE, label="P50")
    _time_axis(axes, result)
    _latency_axis(axes, result)


def rate_over_time(axes: Axes, result: Result) -> None:
    times, windows = _windows(result)
    offered, failed = np.array([(w.requests / w.seconds, w.errors / w.seconds) for w in windows]).T
    axes.plot(times, offered, color=GREY, linewidth=4, alpha=0.5, label="offered")
    axes.plot(times, offered - failed, ".-", color=BLUE, label="answered")
    axes.plot(times, failed, color=RED, label="failed")
    axes.set_ylabel("requests/s")
    _time_axis(axes, result)


def percentile_curve(axes: Axes, result: Result) -> None:
    _need_answers(result)
    ordered = np.sort(latencies(result.records))
    # One in `rarity` requests is slower, which on a log scale gives each further nine the same width.
    rarity = np.geomspace(1, max(len(ordered), 100), 400)
    ranks = np.ceil(len(ordered) * (1 - 1 / rarity)).astype(int).clip(1)
    axes.plot(rarity, ordered[ranks - 1], color=BLUE, label="latency")
    axes.plot([100], [result.report.p99_ms or 0], "o", color=ORANGE, label="P99")
    axes.set_xscale("log")
    ticks = [tick for tick in (2, 10, 100, 1000, 10_000, 100_000) if tick <= max(len(ordered), 100)]
    axes.set_xticks(ticks, [f"P{100 - 100 / tick:g}" for tick in ticks])
    axes.set_xticks([], minor=True)
    axes.set_xlabel("percentile")
    _latency_axis(axes, result)


def rate_against_p99(axes: Axes, result: Result) -> None:
    _need_answers(result)
    if search := result.report.search:
        for label, color, failed in (("held", BLUE, False), ("failed", RED, True)):
            steps = [step for step in search.steps if bool(step.failed_checks) == failed]
            axes.plot([s.rate for s in steps], _line([s.p99_ms for s in steps]), "o", color=color, label=label)
        if search.capacity:
            axes.axvline(search.capacity, color=GREY, label="capacity")
    else:
        windows = [window for time, window in zip(*_windows(result), strict=True) if time > 0]
        phases = list(result.report.phases.values())
        for label, color, marker, points in (("each window", GREY, ".", windows), ("each phase", ORANGE, "o", phases)):
            rates = [point.offered_rate for point in points]
            axes.plot(rates, _line([point.p99_ms for point in points]), marker, color=color, label=label)
    axes.set_xlim(0, 1.05 * axes.get_xlim()[1])
    axes.set_xlabel("offered requests/s")
    _latency_axis(axes, result)


def queue_against_compute(axes: Axes, result: Result) -> None:
    _server_line(axes, result, "queue_ms", ORANGE, "queue, a request")
    _server_line(axes, result, "compute_ms", BLUE, "compute, a batch")
    axes.set_ylabel("mean ms")
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    _time_axis(axes, result)


def batch_fill(axes: Axes, result: Result) -> None:
    _server_line(axes, result, "fill", BLUE, "slots with real tokens")
    axes.set_ylim(0, 1.05)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _time_axis(axes, result)
    right = axes.twinx()
    _server_line(right, result, "batch_sequences", ORANGE, "sequences in a batch (right)")
    right.set_ylim(0, 1.2 * right.get_ylim()[1])
    right.grid(visible=False)


def _need_answers(result: Result) -> None:
    if result.report.p99_ms is None:
        raise NoData("No request was answered.")


def _line(values: list[float | None]) -> list[float]:
    """matplotlib leaves a gap at NaN."""
    return [np.nan if value is None else value for value in values]


def _windows(result: Result) -> tuple[list[float], list[Summary]]:
    """The run cut into windows, with the middle of each. None straddles the warm-up's end."""
    report, records = result.report, [*result.warmup_records, *result.records]
    width = max(report.seconds / _MOST_WINDOWS, 0.5, _WINDOW_REQUESTS / max(report.offered_rate, 1))
    spans = [(-report.warmup.seconds, 0.0)] if report.warmup else []
    times, windows = [], []
    for start, end in [*spans, (0.0, report.seconds)]:
        edges = np.linspace(start, end, min(max(round((end - start) / width), 1), _MOST_WINDOWS) + 1).tolist()
        for left, right in pairwise(edges):
            times.append((left + right) / 2)
            windows.append(Summary.of(records, left, right))
    return times, windows


def _server_line(axes: Axes, result: Result, figure: str, color: str, label: str) -> None:
    if not result.report.server:
        raise NoData(result.why_no_metrics)
    values = [getattr(figures([interval]), figure) for interval in result.intervals]
    axes.plot([interval.middle for interval in result.intervals], _line(values), ".-", color=color, label=label)


def _time_axis(axes: Axes, result: Result) -> None:
    if warmup := result.report.warmup:
        axes.axvspan(-warmup.seconds, 0, color=GREY, alpha=0.15, linewidth=0, label="warm-up")
    axes.set_xlabel("seconds")


def _latency_axis(axes: Axes, result: Result) -> None:
    axes.axhline(result.report.sla_p99_ms, color=RED, linestyle="--", linewidth=1, label="SLA")
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.set_ylim(low / 1.3, high * 1.3)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low > 4 else "all"))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.set_ylabel("ms")
