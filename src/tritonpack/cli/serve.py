"""`tritonpack serve`"""

import os
import signal
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal, cast

import typer

from tritonpack.bundle import Sealed
from tritonpack.cli.bundles import Bundles, DecryptKeys, MaxUnpacked, MemoryDir, Trusted, models_in
from tritonpack.cli.options import REPOSITORY, Force, Live, Models, PlanCache, Repository, Target
from tritonpack.errors import StartError


def _port(purpose: str) -> Any:
    return typer.Option(min=0, max=65535, metavar="N", help=f"For {purpose}. 0 is any free port.")


def serve(
    repository: Repository = REPOSITORY,
    target: Annotated[Target, typer.Option(case_sensitive=False, help="What runs the models.")] = Target.cpu,
    device: Annotated[
        Literal["cpu", "gpu"] | None, typer.Option(case_sensitive=False, help="For onnxruntime. Default: cpu.")
    ] = None,
    plan_cache: PlanCache = None,
    http_port: Annotated[int, _port("HTTP")] = 8000,
    grpc_port: Annotated[int, _port("gRPC")] = 8001,
    metrics_port: Annotated[int, _port("Prometheus metrics")] = 8002,
    health_port: Annotated[int, _port("/ready, /live and /metrics")] = 0,
    host: Annotated[str, typer.Option(help="Beyond loopback, TRITONPACK_API_KEY must be set.")] = "127.0.0.1",
    allow_keyless: Annotated[
        bool, typer.Option("--allow-keyless", help="Need no key, on a network that something else guards.")
    ] = False,
    model: Models = None,
    live: Live = None,
    force: Force = False,
    p99_ms: Annotated[
        float | None, typer.Option(min=1, metavar="N", help="Refuse what would wait past this SLA. Default: as tuned.")
    ] = None,
    stop_delay_seconds: Annotated[
        float, typer.Option(min=0, help="How long a stop still takes new requests, unready, before it drains.")
    ] = 0,
    drain_seconds: Annotated[float, typer.Option(min=0, help="How long a stop waits for work in flight.")] = 60,
    grpc_connection_seconds: Annotated[
        float, typer.Option(min=0, max=86_400, help="The age at which a gRPC client must reconnect. 0 is never.")
    ] = 0,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show Triton's own log.")] = False,
    bundles: Bundles = None,
    decrypt_keys: DecryptKeys = None,
    trusted: Trusted = None,
    memory_dir: MemoryDir = Sealed.memory_dir,
    max_unpacked_mb: MaxUnpacked = Sealed.most_megabytes,
) -> None:
    """Serve a repository's or bundles' models on Triton, until Ctrl-C or SIGTERM."""
    on_gpu = target is Target.tensorrt or device == "gpu"
    if device and target is not Target.onnxruntime and (device == "gpu") != (target is Target.tensorrt):
        raise StartError(f"--target {target} does not run on a {device.upper()}. Use --target onnxruntime.")

    from tritonpack.bundle.memory import discard_weights
    from tritonpack.serve.ports import Ports
    from tritonpack.serve.supervisor import Server, Settings
    from tritonpack_client.endpoint import KEY_VARIABLE
    from tritonpack_ensemble.manifest import Backend

    say = partial(print, flush=True)
    ports = Ports(http_port, grpc_port, metrics_port, health_port)
    key = os.environ.get(KEY_VARIABLE)
    sealed = Sealed(bundles or (), decrypt_keys or (), trusted or (), memory_dir, max_unpacked_mb, plan_cache, on_gpu)
    with models_in(repository, sealed, model) as (folder, names):
        settings = Settings(
            folder,
            ports,
            host,
            names,
            key,
            p99_ms,
            drain_seconds,
            verbose,
            allow_keyless,
            stop_delay_seconds,
            grpc_connection_seconds,
            None if target is Target.cpu else cast(Backend, target.value),
            on_gpu,
            plan_cache,
            live or (),
            force,
        )
        server = Server(settings, say)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup is respected.
                signal.signal(number, lambda *_: server.stop.set())
        say(f"Loading {', '.join(server.models)}")
        with suppress(InterruptedError), server:
            if bundles:
                discard_weights(folder)
            say(f"  HTTP     {server.http_url}\n  gRPC     {server.grpc_url}\n  metrics  {server.metrics_url}")
            say(f"  health   http://{server.host}:{server.ports.health}/ready\nReady. Press Ctrl-C to stop.")
            server.watch()
    say("Stopped.")
