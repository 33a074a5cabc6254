"""Keeping what was decrypted off the disks."""

import os
import resource
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tritonpack.errors import BundleError
from tritonpack.repository.layout import versions
from tritonpack.sizes import megabytes

_WRITTEN_TO = {
    "TMPDIR": "tmp",  # The supervisor's private folder, with the weights as they are rearranged for this CPU.
    "XDG_CACHE_HOME": "cache",  # TensorRT's plans and timings.
    "CUDA_CACHE_PATH": "cuda",  # The kernels that the driver compiles.
}


def require_tmpfs(folder: Path, option: str) -> None:
    """A folder that is yet to be made is judged by the one that it would be in."""
    folder = folder.resolve()
    device = next(each for each in (folder, *folder.parents) if os.path.exists(each)).stat().st_dev  # noqa: PTH110
    mounts = (line.split() for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines())
    kinds = {fields[2]: fields[fields.index("-") + 1] for fields in mounts}
    if kinds.get(f"{os.major(device)}:{os.minor(device)}") != "tmpfs":
        raise BundleError(
            f"{folder} is not on tmpfs, so a bundle's weights could reach a disk. Give a {option} that is: "
            "one under /dev/shm, a `docker run --tmpfs`, or an emptyDir with `medium: Memory`."
        )


def require_room(folder: Path, needed: int) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise BundleError(
            f"Unpacking takes {megabytes(needed)}, and {folder} has {megabytes(free)} free. "
            "Make it larger (Docker's --shm-size, an emptyDir's sizeLimit), or give another --memory-dir."
        )


@contextmanager
def confined(folder: Path) -> Iterator[None]:
    """Meanwhile, this process and its children put temporary files and caches in `folder`. None dumps core, ever."""
    _forbid_core_dumps()
    before = {name: os.environ[name] for name in _WRITTEN_TO if name in os.environ}
    for name, part in _WRITTEN_TO.items():
        (folder / part).mkdir()
        os.environ[name] = str(folder / part)
    # tempfile reads TMPDIR once, and would pass on to /tmp if it found the folder full.
    default, tempfile.tempdir = tempfile.tempdir, os.environ["TMPDIR"]
    mask = os.umask(0o077)  # A --plan-cache lies outside the private folder.
    try:
        yield
    finally:
        os.umask(mask)
        tempfile.tempdir = default
        for name in _WRITTEN_TO:
            del os.environ[name]
        os.environ.update(before)


def _forbid_core_dumps() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Where dumps are piped to a program, the kernel ignores that limit. Sandboxes such as gVisor lack this file.
    with suppress(FileNotFoundError):
        Path("/proc/self/coredump_filter").write_text("0")


def discard_weights(repository: Path) -> None:
    """For when all is loaded. Engines keep the pages that they have mapped, and an unused precision's are freed."""
    for version in versions(repository):
        for variant in version.manifest().all_variants:
            version.file(variant.weights).unlink(missing_ok=True)
