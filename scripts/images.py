"""What `make image` does: builds the server's image and the load test's, and prints their names, one a line."""

import argparse
import hashlib
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from tritonpack.bundle.envelope import check
from tritonpack.errors import RepositoryError, TritonpackError
from tritonpack.exits import run
from tritonpack.fetch import incomplete
from tritonpack.repository.layout import CONFIG, models
from tritonpack.scratch import scratch
from tritonpack_ensemble.manifest import digest

ROOT = Path(__file__).resolve().parents[1]
ENGINES = ("docker", "podman", "buildah")


def stage_models(repository: Path, folder: Path) -> None:
    """Only models' folders are taken, since samples or keys may lie beside them. Links become files."""
    models(repository)
    if fault := incomplete(repository):
        raise RepositoryError(f"{repository} is not a whole repository: {fault}. Copy it again, or build again.")
    for config in repository.glob(f"*/{CONFIG}"):
        shutil.copytree(config.parent, folder / config.parent.name)


def stage_bundles(bundles: Sequence[Path], folder: Path) -> None:
    """They stay sealed, so the image needs no key and holds none."""
    folder.mkdir()
    for bundle in bundles:
        check(bundle)
        if (folder / bundle.name).exists():
            raise TritonpackError(f"Two of the bundles are called {bundle.name}. Rename one.")
        shutil.copyfile(bundle, folder / bundle.name)


def contents(root: Path, paths: Iterable[Path]) -> list[str]:
    files = (file for path in paths for file in (path, *path.rglob("*")) if file.is_file())
    return sorted(f"{file.relative_to(root)} {digest(file)}" for file in files if file.suffix != ".pyc")


def sources() -> list[str]:
    admitted = [line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")]
    return contents(ROOT, (ROOT / name for name in ("Containerfile", *admitted)))


def reference(name: str, inputs: Sequence[str]) -> str:
    """The tag follows all that goes into the image, so a change rolls the pods and a rollback finds the old image."""
    return f"{name}:{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"


def build(engine: str, image: str, flags: Sequence[str], push: bool) -> None:
    flags = ["--file", str(ROOT / "Containerfile"), *flags, str(ROOT)]
    if Path(engine).name == "docker":
        commands = [["buildx", "build", "--tag", image, "--push" if push else "--load", *flags]]
    else:
        # A build adds to a list of the same name.
        subprocess.run([engine, "manifest", "rm", image], capture_output=True, check=False)
        commands = [["build", "--layers", "--manifest", image, *flags]]
        commands += [["manifest", "push", "--all", image, f"docker://{image}"]] * push
    for command in commands:
        if subprocess.run([engine, *command], stdout=sys.stderr, check=False).returncode:
            raise TritonpackError(f"{engine} failed on {image}; the lines above say why. ENGINE picks another program.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="Without a tag. The load test's image is NAME-loadtest.")
    parser.add_argument("--bake", type=Path, metavar="DIR", help="The repository to put at /models.")
    parser.add_argument("--bundle", type=Path, action="append", metavar="FILE", help="One to put there instead.")
    parser.add_argument("--engine", help=f"Default: the first of {', '.join(ENGINES)} on PATH.")
    parser.add_argument("--push", action="store_true")
    options, flags = parser.parse_known_args()
    engine = next(filter(shutil.which, [options.engine] if options.engine else ENGINES), None)
    if not engine:
        raise TritonpackError(f"Building an image needs {options.engine or ' or '.join(ENGINES)} on PATH. Install it.")
    if set(":@") & set(options.name.rpartition("/")[2]):
        raise TritonpackError(f"{options.name} has a tag. Leave it out of IMAGE: tags are made from the contents.")
    with scratch() as folder:
        baked = folder / "models"
        if options.bundle:
            stage_bundles(options.bundle, baked)
        elif options.bake:
            stage_models(options.bake, baked)
        inputs = [*sources(), *flags]
        server = reference(options.name, [*inputs, *contents(baked, [baked])])
        loadtest = reference(f"{options.name}-loadtest", inputs)
        context = ["--build-context", f"models={baked}"] if baked.exists() else []
        build(engine, server, ["--target", "server", *context, *flags], options.push)
        build(engine, loadtest, ["--target", "loadtest", *flags], options.push)
    print(server, loadtest, sep="\n")


if __name__ == "__main__":
    run(main)
