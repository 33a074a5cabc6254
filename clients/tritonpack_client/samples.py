"""Sample files (plain text, CSV, TSV or JSON Lines), read one row at a time."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from tritonpack_client.errors import BadInput
from tritonpack_client.tasks import Task

LONGEST_LINE = 16_000_000
_SEPARATORS = ",\t;|"
_HEADER_WITHIN = 30
_TRUTH = ("label", "reference")
_SURROGATE = re.compile("[\ud800-\udfff]")
_FENCE = re.compile(r"```\w*\s*")
"""Markdown's, around a table that was pasted from a chat or a wiki."""


@dataclass(frozen=True, slots=True)
class Sample:
    line: int
    inputs: dict[str, str]
    truth: str | None = None
    """The row's `label` or `reference`."""

    @property
    def characters(self) -> int:
        return sum(map(len, self.inputs.values()))


@dataclass(frozen=True, slots=True)
class BadRow:
    line: int
    error: str


def columns_of(samples: Sequence[Sample]) -> dict[str, list[str]]:
    """The inputs by name. A row that lacks an optional input gives an empty string, which means the same."""
    names = dict.fromkeys(name for sample in samples for name in sample.inputs)
    return {name: [sample.inputs.get(name, "") for sample in samples] for name in names}


def read_samples(path: Path, task: Task[Any]) -> list[Sample]:
    """The whole file, which must have rows, and no bad one."""
    samples = []
    with open_samples(path) as file:
        for row in stream_samples(file, task):
            if isinstance(row, BadRow):
                raise BadInput(f"{path}, line {row.line}: {row.error}")
            samples.append(row)
    if not samples:
        raise BadInput(f"{path} has no rows. Give a file with one sample a row.")
    return samples


def open_samples(path: Path) -> TextIO:
    try:
        # Bytes that are not UTF-8 become surrogates, so that they spoil only their own row.
        return path.open(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def stream_samples(file: TextIO, task: Task[Any]) -> Iterator[Sample | BadRow]:
    """Every row that is not empty. The file name's ending gives the format; failing that, the first line does."""
    lines = _lines(file)
    head = list(islice(lines, _HEADER_WITHIN))
    first = next((line for line in head if line.strip()), "")
    if first.count("\0") > 1:
        raise BadInput(f"{file.name} is not UTF-8 text (it may be UTF-16 or a workbook). Save it as CSV in UTF-8.")
    ending = Path(str(file.name)).suffix.lower()
    if ending in (".jsonl", ".ndjson", ".json") or (ending not in (".csv", ".tsv") and first.lstrip().startswith('{"')):
        if first.lstrip().startswith("["):
            raise BadInput(f"{file.name} is a JSON list. Save it as JSON Lines, with one object a line.")
        return _json_rows(chain(head, lines), task)
    is_table = ending in (".csv", ".tsv")
    if header := _find_header(head if is_table else head[: head.index(first) + 1 if first else 0], task, ending):
        place, separator, names = header
        if is_table or len(names) > 1:
            if repeated := [name for name in (*task.inputs, *_TRUTH) if names.count(name) > 1]:
                raise BadInput(f"{file.name} has two columns named {repeated[0]}. Rename or remove one.")
            return _table_rows(chain(head[place + 1 :], lines), place + 1, separator, names, task)
    if first and (is_table or len(task.required) > 1):
        raise BadInput(
            f"{file.name} has no header row with {' and '.join(task.required)} in its first {_HEADER_WITHIN} lines. "
            "Name the columns as the model's inputs."
        )
    texts = enumerate(chain(head, lines), 1)
    return (_sample(number, {"text": line.rstrip("\n")}, task) for number, line in texts if line.strip())


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(LONGEST_LINE + 1):
        if len(line) > LONGEST_LINE:
            raise BadInput(f"{file.name} has a line of over {LONGEST_LINE:,} characters. Put one sample on each line.")
        yield line


def _is_blank(text: str) -> bool:
    return not text.strip() or bool(_FENCE.fullmatch(text))


def _column(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _find_header(head: list[str], task: Task[Any], ending: str) -> tuple[int, str, list[str]] | None:
    csv.field_size_limit(LONGEST_LINE)
    for place, line in enumerate(head):
        for separator in ("\t" if ending == ".tsv" else "") + _SEPARATORS:
            names = [_column(name) for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
            if set(task.required) <= set(names):
                return place, separator, names
    return None


def _table_rows(
    lines: Iterable[str], above: int, separator: str, names: list[str], task: Task[Any]
) -> Iterator[Sample | BadRow]:
    rows = _tab_cells(lines) if separator == "\t" else _quoted_cells(lines, separator)
    for line, cells in rows:
        if cells is None:
            yield BadRow(above + line, "A quote is not closed, or is not doubled inside a quoted cell. Mend the row.")
        elif any(cell.strip() for cell in cells[len(names) :]):
            yield BadRow(above + line, f"The row has more cells than the header. Quote text that holds {separator!r}.")
        elif not _is_blank("".join(cells)) and [_column(cell) for cell in cells] != names:
            yield _sample(above + line, dict(zip(names, cells, strict=False)), task)


def _quoted_cells(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str] | None]]:
    """Each record with its first line's number, and None for one that cannot be parsed."""
    source = enumerate(lines, 1)
    again: list[tuple[int, str]] = []
    taken: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        while numbered := (again.pop() if again else next(source, None)):
            taken.append(numbered)
            yield numbered[1]

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=True):
                yield taken[0][0], cells
                taken.clear()
            return
        except csv.Error:
            # A stray quote swallows the rows below it, so they are read again.
            yield taken[0][0], None
            again.extend(reversed(taken[1:]))
            taken.clear()


def _tab_cells(lines: Iterable[str]) -> Iterator[tuple[int, list[str] | None]]:
    """Spreadsheets quote TSV cells, and data sets do not: there, a quote that does not parse is part of the text."""
    seen: dict[int, str] = {}

    def remember() -> Iterator[str]:
        for number, line in enumerate(lines, 1):
            seen[number] = line
            yield line

    for number, cells in _quoted_cells(remember(), "\t"):
        yield number, seen[number].rstrip("\n").split("\t") if cells is None else cells
        for done in [earlier for earlier in islice(seen, _HEADER_WITHIN) if earlier <= number]:
            del seen[done]


def _json_rows(lines: Iterable[str], task: Task[Any]) -> Iterator[Sample | BadRow]:
    for number, line in enumerate(lines, 1):
        if _is_blank(line):
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            row = None
        if isinstance(row, dict):
            yield _sample(number, {_column(name): value for name, value in row.items()}, task)
        else:
            yield BadRow(number, "The line is not a JSON object. Put one whole object on each line.")


def _sample(line: int, cells: dict[str, object], task: Task[Any]) -> Sample | BadRow:
    inputs = {}
    for name in task.inputs:
        value = cells.get(name)
        if value is None and name in task.optional:
            continue
        if not isinstance(value, str):
            return BadRow(line, f"The row has no text under `{name}`. Add it as a string.")
        if "\0" in value:
            return BadRow(line, f"`{name}` holds a NUL character, which is not text. Remove it.")
        if _SURROGATE.search(value):
            return BadRow(line, f"`{name}` is not UTF-8 text. Save the file as UTF-8.")
        inputs[name] = value
    truth = next((str(cells[name]).strip() for name in _TRUTH if cells.get(name) is not None), "")
    return Sample(line, inputs, truth or None)
