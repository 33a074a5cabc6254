"""The repository as one server's Triton sees it: links to the steps, and ensembles of its own.

So which version answers to a model's name is the server's to change, with nothing written to the repository.
"""

import secrets
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from tritonpack.repository.configs import write_config
from tritonpack.repository.layout import owner
from tritonpack.repository.publish import ensemble_as
from tritonpack.repository.records import identity
from tritonpack_ensemble.host import this_cpu, usable_cpus
from tritonpack_ensemble.manifest import STEPS, Step, Version

if TYPE_CHECKING:
    from tritonpack.serve.placement import Placer


class View:
    def __init__(self, folder: Path, placer: "Placer | None") -> None:
        """The workers' embedded Python can open only ASCII paths, whatever the locale. `folder` is one."""
        self.folder, self._placer = folder, placer
        folder.mkdir()

    def add(self, version: Version) -> list[str]:
        """Returns the backend models that its steps call."""
        self.name(version.model, version)
        if self._placer:
            self._placer.check([version])
            return self._placer.write(self.folder, version)
        for step in STEPS:
            link_step(self.folder, version, step)
        return []

    def name(self, name: str, version: Version) -> None:
        """Writes the ensemble by which the version answers to `name`. It also tells a load test what it measures."""
        number = version.number if name == version.name else 1
        config = ensemble_as(name, version, number)
        host = host_kind(self._placer.hardware if self._placer else None)
        for key, value in {"identity": identity(version), "host": host, "loaded": secrets.token_hex(8)}.items():
            config.parameters[key].string_value = value
        write_config(self.folder, config, number)

    def as_known(self, message: str, repository: Path) -> str:
        """With the paths that the user knows."""
        return message.replace(str(self.folder), str(repository))

    def remove(self, version: Version) -> None:
        for entry in self.folder.iterdir():
            if owner(entry) == Version(self.folder, version.name, version.number):
                entry.unlink() if entry.is_symlink() else shutil.rmtree(entry)


def host_kind(backend: str | None = None) -> str:
    """Servers with the same one should be equally fast."""
    cpu = this_cpu()
    return f"{f'{backend}, ' * bool(backend)}{usable_cpus()} x {cpu.name} ({cpu.model})"


def link_step(repository: Path, version: Version, step: Step) -> None:
    (repository / version.step(step)).symlink_to(version.folder(step).parent.resolve())
