"""A deploy and a rollback, from the first check to the last word."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from tritonpack.deploy.bundles import repository_of
from tritonpack.deploy.canary import find_trial
from tritonpack.deploy.diff import diff
from tritonpack.deploy.helm import Rendering
from tritonpack.deploy.history import DEPLOY, History
from tritonpack.deploy.order import DeployError, Destination, Order, Rejected, Say
from tritonpack.deploy.preflight import check_plan
from tritonpack.deploy.release import Release
from tritonpack.deploy.values import Plan, computed, loads_of, plan, state
from tritonpack.errors import TritonpackError


def deploy(destination: Destination, order: Order, dry_run: bool, say: Say) -> None:
    release = Release(destination, say)
    with nullcontext() if dry_run else release.lease.held(say):
        history = release.history()
        if history.pending and not history.unfinished:
            raise DeployError(
                f"Helm is in the middle of changing {release.name}. If nobody is running it, "
                "`tritonpack deploy --rollback` returns to the last good revision."
            )
        if history.unfinished:
            say(f"An earlier deploy stopped at revision {history.last}. A deploy or --rollback undoes that first.")
        live = release.helm.revision(history.good[-1]) if history.good else None
        planned, remarks = _checked_plan(release, order, live)
        if not history.pending:
            release.helm.rehearse(planned.rendering.stated)
        trial, outlook = find_trial(release, order, planned, live)
        say("The checks passed.")
        for remark in remarks:
            say(f"  {remark}")
        for load in loads_of(planned.values):
            offered = f"{load['rate']:g} requests/s of {load.get('samples', 'built-in texts')}"
            say(f"  Gate: {load['model']}, {offered} for {load['durationSeconds']:g} s, P99 {load['p99Ms']:g} ms.")
        if outlook:
            say(f"  {outlook}")
        if dry_run:
            _show(release, history, planned.rendering)
            return
        if history.unfinished:
            _undo(release, wait=False)
        with _undone_on_failure(release):
            if trial:
                trial.run()
                release.withdraw_canary()
            say("Promoting the canary" if trial else "Upgrading" if live else "Installing")
            number = release.upgrade(planned.rendering.stated, DEPLOY)
            release.wait_for_pods(planned.rendering)
            say("Running the gate")
            release.gate(planned.rendering)
            release.prove(number)
    service = f"{planned.values['nameOverride'] or release.name}.{release.kube.namespace}.svc"
    say(f"Revision {number} is live. In the cluster, call http://{service}:8000 or grpc://{service}:8001.")


def _checked_plan(release: Release, order: Order, live: Rendering | None) -> tuple[Plan, list[str]]:
    """All that reads the models is done here, so that bundles are open no longer. The lines name the live versions."""
    before = live.stated if live else {}
    stated = state(order, release.helm, before)
    with repository_of(order, computed(stated), release.kube, release.say) as repository:
        planned = plan(order, repository, stated, release.helm, before, release.say)
        check_plan(order, planned, live, release.kube, release.say)
        return planned, [remark for choice in planned.live.values() for remark in choice.remarks()]


def roll_back(destination: Destination, dry_run: bool, say: Say) -> None:
    release = Release(destination, say)
    with nullcontext() if dry_run else release.lease.held(say):
        history = release.history()
        if not (target := history.rollback_target):
            raise DeployError(
                f"{release.name} has no earlier good revision to return to. "
                + ("Deploy another, or remove it with `helm uninstall`." if history.last else "Check --release.")
            )
        if dry_run:
            say(f"It would return to revision {target}.")
            _show(release, history, release.helm.revision(target))
        else:
            _return_to(release, target, wait=True)
            say(f"Revision {target} is live again.")


def _show(release: Release, history: History, wanted: Rendering) -> None:
    now = release.helm.revision(history.last) if history.last else Rendering({}, [], [])
    for line in list(diff([*now.objects, *now.tests], [*wanted.objects, *wanted.tests])) or ["No object would change."]:
        release.say(line)
    release.say("This was a dry run: nothing was changed.")


def _return_to(release: Release, target: int, wait: bool) -> None:
    release.say(f"Rolling back to revision {target}")
    number = release.return_to(target)
    # Interrupted here, it stays unfinished, and the next --rollback ends it and goes no further back.
    try:
        if wait:
            release.wait_for_pods(release.helm.revision(number))
    except Rejected as error:
        release.prove(number)
        raise Rejected(f"Revision {target} was applied again, but {error}") from None
    release.prove(number)


def _undo(release: Release, wait: bool) -> str:
    """What the release is left as."""
    history = release.history()
    if not history.unfinished:
        release.prove(history.last + 1)  # It was never made, and its number will be another's.
        return "Nothing was changed."
    if history.good:
        _return_to(release, history.good[-1], wait)
        return f"The release was rolled back to revision {history.good[-1]}."
    if not history.never_proven:
        return "The release has no good revision to return to, and was left as it is."
    release.say("Removing the release, which has never passed")
    release.return_to(None)
    return "The release was removed, since it had no earlier revision."


@contextmanager
def _undone_on_failure(release: Release) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        interrupted = not isinstance(error, Exception)
        release.say("Interrupted. Undoing this deploy" if interrupted else str(error).partition("\n")[0])
        try:
            outcome = _undo(release, wait=not interrupted)
        except TritonpackError as second:
            outcome = f"Undoing the deploy failed too: {second}\nRun it again, or `tritonpack deploy --rollback`."
        if isinstance(error, TritonpackError):
            raise Rejected(f"{error}\n{outcome}") from None
        release.say(outcome)
        raise
