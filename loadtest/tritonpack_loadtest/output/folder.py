"""The folder that --report names."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tritonpack_client import BadInput
from tritonpack_loadtest.output.junit import junit
from tritonpack_loadtest.trial import Result

JSON_FILE, JUNIT_FILE, PAGE_FILE = "report.json", "junit.xml", "report.html"


def clear_folder(folder: Path, keep: Path | None) -> None:
    """Proves that it can be written, and removes the last report, so that an interrupted run leaves no old pass."""
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        for file in (folder / JSON_FILE, folder / JUNIT_FILE, folder / PAGE_FILE):
            if not keep or os.path.realpath(file) != os.path.realpath(keep):
                file.unlink(missing_ok=True)


def write_folder(folder: Path, result: Result) -> None:
    from tritonpack_loadtest.output.page import page  # matplotlib is slow to import.

    with _writing(folder):
        (folder / JSON_FILE).write_text(result.report.model_dump_json(indent=2) + "\n", encoding="utf-8")
        (folder / JUNIT_FILE).write_bytes(junit(result.report))
        (folder / PAGE_FILE).write_text(page(result), encoding="utf-8")


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(
            f"The report cannot be written in {folder}: {error.strerror}. Give --report a folder that you can write."
        ) from None
