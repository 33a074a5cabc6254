"""`tritonpack deploy`"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from tritonpack.cli.bundles import Bundles
from tritonpack.cli.options import REPOSITORY, Force, Repository
from tritonpack.deploy.order import Canary, DeployError, Destination, Order, Skippable


def _option(metavar: str, text: str, *names: str, **rules: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, **rules)


def _say(line: str) -> None:
    # Ctrl-C also ends the other side of a pipe, and the deploy must still be undone.
    with suppress(OSError):
        print(line, flush=True)


def deploy(
    repository: Repository = REPOSITORY,
    bundles: Bundles = None,
    live: Annotated[
        list[str] | None,
        _option("NAME_vN", "The version that is to answer to NAME. Default: what was promoted, or else the release's."),
    ] = None,
    force: Force = False,
    image: Annotated[str | None, _option("REF", "The serving image, with a tag or a digest.")] = None,
    test_image: Annotated[str | None, _option("REF", "The load-test image.")] = None,
    release: Annotated[str, _option("NAME", "The Helm release.")] = Destination.release,
    context: Annotated[str | None, _option("NAME", "Default: the kubeconfig's current one.")] = None,
    namespace: Annotated[str | None, _option("NAME", "Default: the context's.", "--namespace", "-n")] = None,
    kubeconfig: Annotated[Path | None, _option("FILE", "Default: KUBECONFIG, or ~/.kube/config.")] = None,
    values: Annotated[
        list[Path] | None,
        _option(
            "FILE", "The chart's values. Default: the live release's.", "--values", "-f", exists=True, dir_okay=False
        ),
    ] = None,
    settings: Annotated[list[str] | None, _option("KEY=VALUE", "One value, as for Helm.", "--set")] = None,
    samples: Annotated[
        list[str] | None, _option("[NAME=]FILE", "A model's texts for the gate. Labels let a canary be scored.")
    ] = None,
    sla: Annotated[Path | None, _option("FILE", "Default: loadtest/sla.yaml, if it is there. Values win.")] = None,
    canary: Annotated[
        int | None, _option("N", "Try the new version beside the live one, on N% of the traffic.", min=0, max=50)
    ] = None,
    canary_requests: Annotated[
        int, _option("N", "The live requests that a canary must get.", min=100)
    ] = Canary.requests,
    canary_seconds: Annotated[
        float, _option("SECONDS", "How long it gets them: ten times this at most, if they are few.", min=1)
    ] = Canary.seconds,
    skip_check: Annotated[
        list[Skippable] | None, _option("NAME", f"One of: {', '.join(Skippable)}.", case_sensitive=False)
    ] = None,
    timeout: Annotated[float, _option("SECONDS", "How long any one step may take.", min=1)] = Destination.timeout,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check, show the change, and make none.")] = False,
    rollback: Annotated[bool, typer.Option("--rollback", help="Return to the last good revision.")] = False,
) -> None:
    """Put a repository or bundles on Kubernetes, and run the gate there. Exits 1, rolled back, if it fails."""
    if rollback and any((image, test_image, values, settings, samples, sla, live, bundles, canary is not None)):
        raise DeployError("--rollback returns to a revision as it was. Leave out images, models, values and --canary.")
    if bundles and repository != REPOSITORY:
        raise DeployError("--bundle takes the place of --repository. Give one of the two.")

    from tritonpack.deploy import deployer

    destination = Destination(release, kubeconfig, context, namespace, timeout)
    if rollback:
        deployer.roll_back(destination, dry_run, _say)
        return
    trial = None if canary is None else Canary(canary, canary_requests, canary_seconds)
    given = values or (), settings or (), samples or ()
    order = Order(repository, image, test_image, *given, sla, trial, skip_check or (), live or (), force, bundles or ())
    deployer.deploy(destination, order, dry_run, _say)
