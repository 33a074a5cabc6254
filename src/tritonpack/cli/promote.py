"""`tritonpack promote` and `tritonpack rollback`"""

from __future__ import annotations

import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from tritonpack.cli.options import REPOSITORY, Force, Name, Repository, command_line

if TYPE_CHECKING:
    from tritonpack.lifecycle.promotion import Switched
    from tritonpack_ensemble.manifest import Version

_say = partial(print, file=sys.stderr, flush=True)


def promote(
    name: Name,
    number: Annotated[str | None, typer.Argument(metavar="[N]", help="The version. Default: the newest.")] = None,
    repository: Repository = REPOSITORY,
    force: Force = False,
) -> None:
    """Make a version the live one. A running server loads and probes it first, and loses no request."""
    from tritonpack.lifecycle import promotion
    from tritonpack.repository.layout import owner

    if not number and (named := owner(repository / name)):
        name, number = named.name, name
    _print(promotion.promote(repository, name, number, force, _say))


def rollback(name: Name, repository: Repository = REPOSITORY) -> None:
    """Go back to the version that was live before. Run it again to go further back."""
    from tritonpack.lifecycle import promotion

    _print(promotion.rollback(repository, name, _say))


def introduce(version: Version, promoting: bool, force: bool) -> None:
    """What follows a build."""
    from tritonpack.lifecycle import promotion
    from tritonpack.repository.layout import live_number

    repository, name = version.repository, version.name
    live = live_number(repository, name)
    if promoting and live != version.number:
        _print(promotion.promote(repository, name, str(version.number), force, _say))
        return
    if live == version.number:
        print(f"It is the live version of {name}.", flush=True)
    else:
        words = command_line(repository, "promote", name, str(version.number))
        print(f"It is not live: {name} still answers with {name}_v{live}. To switch, run: {words}", flush=True)
    for reply in promotion.announce(version, _say):
        if reply.failure:
            _say(f"A running server could not load it. {reply.failure}")
        elif version.number in reply.loaded:
            print(f"A running server now answers to {name if reply.live == version.number else version.model} with it.")


def _print(switched: Switched) -> None:
    live, before = switched.live, switched.before
    if before == live:
        print(f"{live.model} is already the live version of {live.name}.")
    else:
        replaced = f", in place of {before.model}" if before else ""
        print(f"{live.model} is now the live version of {live.name}{replaced}.")
    if count := switched.servers:
        print(f"{'The running server answers' if count == 1 else f'{count} running servers answer'} with it.")
    elif not switched.behind:
        print("No running server has this model. The next one will start with it.")
    for other in switched.behind:
        print(
            f"A server still answers to {live.name} with {other.model}. It was started with --live, "
            "or as another user, or in a container. To switch it, restart it without --live."
        )
