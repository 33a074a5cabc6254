"""`tritonpack loadtest`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tritonpack.cli.options import REPOSITORY


def _option(panel: str, metavar: str, text: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


def loadtest(
    model: Annotated[str, typer.Argument(metavar="NAME", help="The served model, or NAME_v3 for one version.")],
    url: Annotated[
        str | None, _option("Server", "<url>", "http://host:port or grpc://host:port. Default: http://127.0.0.1:8000.")
    ] = None,
    metrics_url: Annotated[
        str | None, _option("Server", "<url>", "Its Prometheus endpoint. Default: port 8002, beside 8000 or 8001.")
    ] = None,
    ca_file: Annotated[Path | None, _option("Server", "FILE", "The authority to trust for TLS, as PEM.")] = None,
    cert_file: Annotated[Path | None, _option("Server", "FILE", "The client's certificate, as PEM.")] = None,
    key_file: Annotated[Path | None, _option("Server", "FILE", "The client's private key, as PEM.")] = None,
    samples: Annotated[Path | None, _option("Load", "FILE", "Texts to send. Default: a built-in set.")] = None,
    shape: Annotated[
        str | None, _option("Load", "NAME", "steady (default), burst, soak, or search for the highest rate that holds.")
    ] = None,
    rate: Annotated[
        float | None,
        _option("Load", "N", "Requests a second. Default: the SLA file's, or 30; burst 200; translate a tenth."),
    ] = None,
    duration: Annotated[
        float | None, _option("Load", "SECONDS", "Time measured. Default: 60; burst 90; soak 1200; search 15 a rate.")
    ] = None,
    warmup: Annotated[
        float | None, _option("Load", "SECONDS", "Load before measuring. Default: a tenth of the duration, 1 to 5.")
    ] = None,
    burst_factor: Annotated[
        float | None, _option("Load", "N", "The burst's rate as a multiple of --rate. Default: 2.5.")
    ] = None,
    timeout_ms: Annotated[
        float | None, _option("Load", "N", "When a request is given up. Default: 10 times the SLA, 1000 at least.")
    ] = None,
    seed: Annotated[int | None, _option("Load", "N", "Picks the arrival times and the samples' order.")] = None,
    sla: Annotated[Path | None, _option("Verdict", "FILE", "Default: loadtest/sla.yaml, if it is there.")] = None,
    p99_ms: Annotated[
        float | None,
        _option("Verdict", "N", "The highest P99 that passes. Default: the SLA file's, or 100; translate 2000."),
    ] = None,
    error_rate: Annotated[
        float | None, _option("Verdict", "SHARE", "The share that may fail. Default: the SLA file's, or 0.001.")
    ] = None,
    baseline: Annotated[Path | None, _option("Verdict", "FILE", "An earlier report.json, or its folder.")] = None,
    tolerance: Annotated[
        float | None, _option("Verdict", "SHARE", "How much worse than the baseline still passes. Default: 0.2.")
    ] = None,
    report: Annotated[Path | None, _option("Verdict", "DIR", "Write report.json, junit.xml and report.html.")] = None,
    price_per_hour: Annotated[
        float | None, _option("Verdict", "N", "What the server costs, for the cost per million requests.")
    ] = None,
    repository: Annotated[
        Path, _option("Verdict", "DIR", f"Whose record of the version gets the figures. Default: {REPOSITORY}.")
    ] = REPOSITORY,
) -> None:
    """Offer a model open-loop load, and judge it against its SLA. Exits 1 if it fails."""
    flags = {name: value for name, value in locals().items() if name != "repository"}

    from rich.console import Console
    from rich.progress import Progress

    from tritonpack.lifecycle.recording import Recorder
    from tritonpack_loadtest import Gate
    from tritonpack_loadtest.output.folder import PAGE_FILE
    from tritonpack_loadtest.output.text import text

    gate = Gate.of(**flags)
    recorder = Recorder(repository, gate.test)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal) as bar:
        line = bar.add_task("Starting", total=1)
        verdict = gate.run(
            lambda test, done: bar.update(line, completed=done, description=f"{test.base_rate:,.0f} requests/s")
        )
    typer.echo(text(verdict))
    if report:
        typer.echo(f"Report: {report / PAGE_FILE}")
    if outcome := recorder.conclude(verdict):
        typer.echo(outcome)
    raise typer.Exit(0 if verdict.passed else 1)
