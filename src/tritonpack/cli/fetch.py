"""`tritonpack fetch`"""

from pathlib import Path
from typing import Annotated

import typer


def fetch(
    urls: Annotated[
        list[str],
        typer.Argument(metavar="URL...", help="s3://BUCKET/PATH or gs://BUCKET/PATH: a folder, or .bundle files."),
    ],
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="For a repository: new, empty, or filled by an earlier fetch.")
    ],
) -> None:
    """Copy a model repository or bundles from S3 or GCS, whole or not at all."""
    from tritonpack.fetch import fetch

    print(f"Fetched {', '.join(fetch(urls, folder))} into {folder}")
