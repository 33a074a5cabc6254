"""A model's versions, and a comparison of two, as text."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

from tritonpack.sizes import megabytes
from tritonpack_ensemble.manifest import Manifest, Variant, Version

if TYPE_CHECKING:
    from tritonpack.lifecycle.comparison import Compared
    from tritonpack.lifecycle.listing import Listed
    from tritonpack.repository.records import Figure

_UNLIMITED, _LONGEST_TEXT = 10_000, 200


def print_listing(listed: Sequence[Listed]) -> None:
    _table(("version", "state", "source", "size", "precision", "gate"), map(_row, listed))
    measured = [
        (each.version.model, host, _latency(figures.latency), _capacity(figures.capacity))
        for each in listed
        for host, figures in sorted(each.record.items())
    ]
    if measured:
        _table(("version", "host", "P99", "capacity"), measured)
    else:
        print("No P99 or capacity is recorded yet. `tritonpack loadtest` and `tritonpack tune` add them.")


def _row(each: Listed) -> tuple[str, ...]:
    source, size = each.manifest.source if each.manifest else None, megabytes(each.size)
    if not each.manifest or not source:
        return each.version.model, each.standing, "?", size, "?", "its manifest is damaged"
    named = _plain(source.model + (f"@{source.revision[:8]}" if source.revision else ""))
    return each.version.model, each.standing, named, size, *_proof(each.manifest)


def _proof(manifest: Manifest) -> tuple[str, str]:
    """A line for each precision."""
    names = [each.precision for each in manifest.variants] + [f"{each.precision} GPU" for each in manifest.gpu_variants]
    return "\n".join(names), "\n".join(_gate(manifest, variant) for variant in manifest.all_variants)


def _gate(manifest: Manifest, variant: Variant) -> str:
    verdict = min((trial.verdict for trial in variant.trials), key=lambda each: len(each.failures))
    if verdict.failures:
        return f"FAILED: {verdict.failures[0]}"
    if variant.precision == "fp32":
        return "passed, verified" if manifest.verification else "passed, not verified"
    return f"passed: {verdict.checks[0].name} {verdict.checks[0].value:.4g}"


def _latency(figure: Figure | None) -> str:
    return f"{figure.p99_ms:,.1f} ms at {figure.rate:,.0f}/s ({figure.day})" if figure else "-"


def _capacity(figure: Figure | None) -> str:
    if not figure:
        return "-"
    return f"{figure.rate:,.0f}/s{' or more' * figure.at_least} within {figure.p99_ms:g} ms ({figure.day})"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold", justify="right" if heading == "size" else "left")
    for row in rows:
        table.add_row(*row)
    # Into a pipe, no cell is wrapped, so that grep finds it.
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else _UNLIMITED)
    console.print(table, "")


def print_comparison(first: Version, second: Version, compared: Compared, most: int) -> None:
    models, differences = (first.model, second.model), compared.differences
    sides = (f"{model} in {precision}" for model, precision in zip(models, compared.precisions, strict=True))
    print(f"{' and '.join(sides)}, on {compared.rows:,} rows")
    for check in compared.agreement:
        print(f"  {check.name}: {check.value:.4g}")
    if compared.accuracy:
        figure, before, after = compared.accuracy
        print(f"  {figure} by your labels: {before:.4g} for {models[0]}, {after:.4g} for {models[1]}")
    for model, labels in zip(models, compared.labels, strict=True):
        if labels:
            print(f"  labels of {model} alone: {_plain(', '.join(labels))}")
    changed = sum(each.distance is None for each in differences)
    counts = f"{changed:,} rows get another answer, and {len(differences) - changed:,} only other scores or vectors."
    print(counts if differences else "No row differs by more than rounding.")
    for each in differences[:most]:
        moved = "" if each.distance is None else f" (moved by {each.distance:.3f})"
        print(f"\nLine {each.sample.line}{moved}: {_plain(' | '.join(filter(None, each.sample.inputs.values())))}")
        for model, answer in zip(models, each.answers, strict=True):
            print(f"  {model}  {_plain(answer)}")
    if len(differences) > most:
        print(f"\n{len(differences) - most:,} more are not shown. Raise --rows to see them.")


def _plain(text: str) -> str:
    """On one line, and with nothing that a terminal would obey."""
    shown = "".join(character if character.isprintable() else " " for character in text[:_LONGEST_TEXT])
    return shown + "..." * (len(text) > _LONGEST_TEXT)
