"""`tritonpack probe`"""

from pathlib import Path
from typing import Annotated

import typer

from tritonpack.bundle import Sealed
from tritonpack.cli.bundles import Bundles, DecryptKeys, MaxUnpacked, MemoryDir, Trusted, models_in
from tritonpack.cli.options import REPOSITORY, Live, Repository
from tritonpack.errors import GateFailed


def probe(
    url: Annotated[
        str, typer.Option("--url", metavar="URL", help="http://host:port or grpc://host:port, or either with TLS.")
    ] = "http://127.0.0.1:8000",
    repository: Repository = REPOSITORY,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="NAME or NAME_v3. Default: all that `serve` loads.")
    ] = None,
    live: Live = None,
    ca_file: Annotated[Path | None, typer.Option(metavar="FILE", help="The authority to trust, as PEM.")] = None,
    bundles: Bundles = None,
    decrypt_keys: DecryptKeys = None,
    trusted: Trusted = None,
    memory_dir: MemoryDir = Sealed.memory_dir,
    max_unpacked_mb: MaxUnpacked = Sealed.most_megabytes,
) -> None:
    """Check a running server's answers to the repository's probes. Exits 1 if they do not match."""
    from tritonpack import probe
    from tritonpack_client import Tls

    failed = []
    sealed = Sealed(bundles or (), decrypt_keys or (), trusted or (), memory_dir, max_unpacked_mb)
    with models_in(repository, sealed, model) as (folder, names):
        for finding in probe.probe(folder, url, names, Tls(ca_file) if ca_file else None, live or ()):
            print(f"{'pass' if finding.passed else 'FAIL'}  {finding.name}: {finding.detail}", flush=True)
            failed += [] if finding.passed else [finding.name]
    if failed:
        source = "its bundle" if bundles else repository
        raise GateFailed(f"The server does not answer as {source} does for {', '.join(failed)}.")
