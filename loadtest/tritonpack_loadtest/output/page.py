"""The report as one HTML page that needs no other file, no network and no script."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tritonpack_loadtest.output import charts
from tritonpack_loadtest.output.text import milliseconds
from tritonpack_loadtest.trial import Result

_CHARTS = {
    "Latency over time": charts.latency_over_time,
    "Requests over time": charts.rate_over_time,
    "Percentiles against the SLA": charts.percentile_curve,
    "Rate against P99": charts.rate_against_p99,
    "Queue against compute time": charts.queue_against_compute,
    "Batch fill": charts.batch_fill,
}


@dataclass(frozen=True)
class Panel:
    title: str
    image: str | None = None
    why_none: str | None = None


def page(result: Result) -> str:
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    templates.filters["ms"] = milliseconds
    panels = [_panel(title, draw, result) for title, draw in _CHARTS.items()]
    return templates.get_template("page.html").render(report=result.report, panels=panels)


def _panel(title: str, draw: Callable[[Axes, Result], None], result: Result) -> Panel:
    with rc_context({"axes.grid": True, "grid.alpha": 0.3, "axes.edgecolor": "#c5c9cf", "font.size": 9}):
        figure = Figure(figsize=(6, 3.3), layout="constrained")
        try:
            draw(figure.subplots(), result)
        except charts.NoData as reason:
            return Panel(title, why_none=str(reason))
        figure.legend(loc="outside upper left", ncols=4, frameon=False)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg")
    return Panel(title, image="data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode())
