"""The repository as one server's Triton sees it: a private copy of the configs and shims, with no other file.

So which version answers to a model's name is the server's to change, with nothing written to the repository. And Triton
never finds a step's files touched. It would reload the step in place, which frees the counters of the new worker.
"""

import secrets
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from tritonpack.repository.layout import SHIM, owner, shim
from tritonpack.repository.pbtxt import ensemble_as, read_config, write_config
from tritonpack.repository.records import identity
from tritonpack_ensemble.host import this_cpu, usable_cpus
from tritonpack_ensemble.manifest import STEPS, Version

if TYPE_CHECKING:
    from tritonpack.serve.placement import Placer

_REDIRECT = """

class TritonPythonModel(TritonPythonModel):
    def initialize(self, args):
        super().initialize(args | dict(model_repository={folder!a}))
"""
"""Ends the copy of a step's shim, so that the step reads its files where they are."""


class View:
    def __init__(self, private: Path, repository: Path, placer: "Placer | None") -> None:
        self.folder, self._files = private / "configs", private / "files"
        self._repository, self._placer = repository, placer
        self.folder.mkdir()
        # The workers' embedded Python can open only ASCII paths, whatever the locale.
        self._files.symlink_to(repository.resolve())

    def add(self, version: Version) -> list[str]:
        """Returns the backend models that its steps call."""
        self.name(version.model, version)
        if self._placer:
            self._placer.check([version])
        backend_models = self._placer.write(self.folder, version) if self._placer else []
        for step in STEPS:
            placed = self.folder / version.step(step)
            config = read_config(placed if placed.exists() else version.folder(step).parent)
            folder = write_config(self.folder, config, 1)
            redirect = _REDIRECT.format(folder=str(self._files / version.step(step)))
            (folder / SHIM).write_bytes(shim(version, step).read_bytes() + redirect.encode())
            (folder / "__pycache__").touch()  # As a file, it keeps Python from adding to the folder.
        return backend_models

    def name(self, name: str, version: Version) -> None:
        """Writes the ensemble by which the version answers to `name`. It also tells a load test what it measures."""
        number = version.number if name == version.name else 1
        config = ensemble_as(name, version, number)
        host = host_kind(self._placer.hardware if self._placer else None)
        for key, value in {"identity": identity(version), "host": host, "loaded": secrets.token_hex(8)}.items():
            config.parameters[key].string_value = value
        write_config(self.folder, config, number)

    def as_known(self, message: str) -> str:
        """With the paths that the user knows."""
        return message.replace(str(self.folder), str(self._repository)).replace(str(self._files), str(self._repository))

    def remove(self, version: Version) -> None:
        for entry in self.folder.iterdir():
            if owner(entry) == Version(self.folder, version.name, version.number):
                shutil.rmtree(entry)


def host_kind(backend: str | None = None) -> str:
    """Servers with the same one should be equally fast."""
    cpu = this_cpu()
    return f"{f'{backend}, ' * bool(backend)}{usable_cpus()} x {cpu.name} ({cpu.model})"
