"""Which version of each model a deploy makes live, and whether it may take the place of the release's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tritonpack.deploy.order import DeployError, Object, Order
from tritonpack.lifecycle.vectors import Fingerprint, difference, fingerprint, mismatch
from tritonpack.repository.history import History
from tritonpack.repository.layout import history, models, stated_live, versions_of
from tritonpack_ensemble.manifest import Version


@dataclass(frozen=True)
class Choice:
    """The version that is to answer to one model's name."""

    version: Version
    past: History
    """The repository's, which knows nothing of the cluster."""
    before: int | None
    """The release's live version."""
    noted: Object | None
    """That one's fingerprint. The version itself may be gone from the repository, or be in another bundle."""

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return fingerprint(self.version)

    @cached_property
    def difference(self) -> str | None:
        """Why it cannot stand in for the release's live version."""
        # Plain Helm may have changed the live version since, and left the notes as they were.
        if self.noted and self.noted["model"] == f"{self.version.name}_v{self.before}":
            return difference(Fingerprint.model_validate(self.noted), self.fingerprint)
        return self._unlike(self.before or self.past.live)

    @cached_property
    def needs_force(self) -> bool:
        """Whether a pod would refuse it, which can only compare it with the repository's live version."""
        return self.version.number not in self.past.earlier and bool(self._unlike(self.past.live))

    def _unlike(self, number: int | None) -> str | None:
        other = versions_of(self.version.repository, self.version.name).get(number or 0)
        return mismatch(other, self.version) if other and other != self.version else None

    def remarks(self) -> Iterator[str]:
        name, number = self.version.name, self.version.number
        change = f", in place of {name}_v{self.before}" if self.before not in (None, number) else ""
        yield f"Live: {self.version.model}{change}."
        if self.difference:
            yield f"Forced: {self.difference}"
        if (newest := _waiting(self.version.repository, name, self.past)) > number:
            yield f"{name}_v{newest} waits. To make it live, give --canary N or --live {name}_v{newest}."


def choose(order: Order, repository: Path, values: Object, release: Object) -> dict[str, Choice]:
    """What was named; else what `promote` or `rollback` chose since the last deploy; else, for a canary, what waits.

    Otherwise the release keeps its version, which may be ahead of the repository's.
    """
    stated = [f"{name}_v{number}" for name, number in values["models"]["live"].items()]
    named = stated_live(repository, stated) | stated_live(repository, order.live)
    wanted = values["models"]["names"] or [name for name, each in models(repository).items() if name == each.name]
    if idle := sorted(named.keys() - set(wanted)):
        raise DeployError(f"{named[idle[0]].model} is to be live, but {idle[0]} is not served. Add it to models.names.")
    running, notes = release.get("models", {}).get("live") or {}, release.get("deploy", {})
    choices = {}
    for name in dict.fromkeys(each.name for each in models(repository).values() if each.name in wanted):
        past, own = history(repository, name), versions_of(repository, name)
        number = running.get(name, past.live)
        if order.bundles:
            # Nobody promotes a bundle. The lowest is the default, which counts once the release's own is left out.
            moved = number not in own
        else:
            moved = past.live not in (number, notes.get("promoted", {}).get(name, past.live))
        if name in named:
            number = named[name].number
        elif moved:
            number = past.live
        elif order.canary and release:
            number = max(number or 0, _waiting(repository, name, past))
        if number not in own:
            raise DeployError(
                f"The live version of {name} is not among these models. Name one that is: --live {own[max(own)].model}."
            )
        choices[name] = Choice(own[number], past, running.get(name), notes.get("fingerprints", {}).get(name))
    return choices


def notes_on(choices: Mapping[str, Choice]) -> Object:
    """What the next deploy's `choose` reads."""
    return {
        "promoted": {name: choice.past.live for name, choice in choices.items()},
        "fingerprints": {name: choice.fingerprint.model_dump(mode="json") for name, choice in choices.items()},
    }


def _waiting(repository: Path, name: str, past: History) -> int:
    """The newest build that has never been live, or 0."""
    return max((number for number in versions_of(repository, name) if past.standing(number) == "waiting"), default=0)
