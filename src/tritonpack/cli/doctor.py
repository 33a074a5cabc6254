"""`tritonpack doctor`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from tritonpack.doctor.versions import EXAMPLES
from tritonpack.errors import TritonpackError


def _part(name: str) -> Any:
    return typer.Option(metavar="VERSION", help=f"Resolve with this part fixed, such as {EXAMPLES[name]}.")


def doctor(
    driver: Annotated[str | None, _part("driver")] = None,
    cuda: Annotated[str | None, _part("cuda")] = None,
    cudnn: Annotated[str | None, _part("cudnn")] = None,
    tensorrt: Annotated[str | None, _part("tensorrt")] = None,
    onnxruntime: Annotated[str | None, _part("onnxruntime")] = None,
    torch: Annotated[str | None, _part("torch")] = None,
    triton: Annotated[str | None, _part("triton")] = None,
    binding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Resolve for ONNX Runtime in this language: python or java.")
    ] = None,
    snapshot: Annotated[Path | None, typer.Option(metavar="FILE", help="Record this environment.")] = None,
    compare: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Show what changed since this snapshot, and how to go back.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check this host's CPUs, driver, CUDA, cuDNN, TensorRT, ONNX Runtime, PyTorch and Triton, or find versions."""
    from tritonpack.doctor import report, snapshots
    from tritonpack.doctor.checks import check
    from tritonpack.doctor.facts import NAMES
    from tritonpack.doctor.resolve import read_fixed, resolve
    from tritonpack.doctor.survey import survey

    given = zip((*NAMES, "binding"), (driver, cuda, cudnn, tensorrt, onnxruntime, torch, triton, binding), strict=True)
    if typed := {part: text for part, text in given if text is not None}:
        if snapshot or compare:
            raise TritonpackError("Resolving does not look at this host. Run --snapshot or --compare without versions.")
        resolution = resolve(read_fixed(typed))
        document, lines = asdict(resolution), list(report.describe_resolution(resolution))
        failed = resolution.status != "compatible"
    else:
        before = snapshots.read_snapshot(compare) if compare else None
        if snapshot:
            snapshots.check_replaceable(snapshot)
        host = survey()
        findings = check(host)
        failed = any(finding.level == "conflict" for finding in findings)
        document = {"ok": not failed, "findings": list(map(asdict, findings)), "environment": host.model_dump()}
        lines = list(report.describe_host(host, findings))
        if before:
            comparison = snapshots.compare(before, host)
            document["comparison"] = asdict(comparison)
            lines += ["", *report.describe_comparison(comparison)]
        if snapshot:
            snapshots.write_snapshot(host, snapshot)
            lines.append(f"Wrote {snapshot}.")
    print(json.dumps(document, indent=2) if as_json else report.text(lines))
    raise typer.Exit(int(failed))
