"""`tritonpack plans`"""

import sys
from functools import partial
from typing import Annotated

import typer

from tritonpack.bundle import Sealed
from tritonpack.cli.bundles import Bundles, DecryptKeys, MaxUnpacked, MemoryDir, Trusted, models_in
from tritonpack.cli.options import REPOSITORY, Live, Models, PlanCache, Repository


def plans(
    repository: Repository = REPOSITORY,
    plan_cache: PlanCache = None,
    model: Models = None,
    live: Live = None,
    as_json: Annotated[bool, typer.Option("--json", help="One line a version: its precision and plan files.")] = False,
    bundles: Bundles = None,
    decrypt_keys: DecryptKeys = None,
    trusted: Trusted = None,
    memory_dir: MemoryDir = Sealed.memory_dir,
    max_unpacked_mb: MaxUnpacked = Sealed.most_megabytes,
) -> None:
    """Build and gate the TensorRT plans that `serve` would load on this GPU."""
    from tritonpack.repository.layout import served
    from tritonpack.tensorrt.cache import default_cache
    from tritonpack.tensorrt.plans import choose_plans

    sealed = Sealed(
        bundles or (), decrypt_keys or (), trusted or (), memory_dir, max_unpacked_mb, plan_cache, on_gpu=True
    )
    with models_in(repository, sealed, model) as (folder, names):
        for version in dict.fromkeys(served(folder, names, live or ()).values()):
            chosen = choose_plans(version, plan_cache or default_cache(), partial(print, file=sys.stderr, flush=True))
            print(chosen.model_dump_json() if as_json else f"{version.model} has its plans, in {chosen.precision}.")
