"""Bundles in a repository's place: opened here with the keys that the pods will have, and sized for their memory."""

import base64
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tritonpack.bundle import Sealed
from tritonpack.bundle.envelope import read_header
from tritonpack.bundle.memory import require_tmpfs
from tritonpack.bundle.opening import opened
from tritonpack.deploy.kube import Kube
from tritonpack.deploy.order import DeployError, Object, Order, Say
from tritonpack.errors import BundleError
from tritonpack.scratch import guarded_scratch

_COPIES, _COPIES_IN_PLANS = 3, 4
"""Of the weights: unpacked and then rearranged, which takes up to 2.6, and two precisions' plans for two routes."""
_SPARE_MI = 64


def memory_mi(bundles: Sequence[Path], values: Object) -> int:
    gpu = values["pools"]["gpu"]
    copies = _COPIES + _COPIES_IN_PLANS * (gpu["enabled"] and gpu["target"] == "tensorrt" and not gpu["planCache"])
    return _SPARE_MI + (copies * sum(read_header(bundle).unpacked_bytes for bundle in bundles) >> 20)


@contextmanager
def repository_of(order: Order, values: Object, kube: Kube, say: Say) -> Iterator[Path]:
    """Neither the keys nor what they decrypt leave this machine's memory."""
    if not order.bundles:
        yield order.repository
        return
    models = values["models"]
    if not models["decryptKeys"] and (shut := [each for each in order.bundles if read_header(each).encrypted]):
        raise DeployError(
            f"{shut[0]} is encrypted. Put its key in a Secret, and set models.keysSecret and models.decryptKeys."
        )
    require_tmpfs(Sealed.memory_dir, "/dev/shm")
    with guarded_scratch(Sealed.memory_dir) as folder:
        decrypting, trusted = (_key_files(models, each, kube, folder) for each in ("decryptKeys", "trustedKeys"))
        sealed = Sealed(
            order.bundles, decrypting, trusted, most_megabytes=models["memoryMi"] or memory_mi(order.bundles, values)
        )
        try:
            with opened(sealed, lambda line: say(f"  {_in_values(line, folder)}")) as repository:
                yield repository
        except BundleError as error:
            raise DeployError(_in_values(str(error), folder)) from None


def _key_files(models: Object, setting: str, kube: Kube, folder: Path) -> list[Path]:
    for entry in models[setting]:
        key = kube.secret(models["keysSecret"], "models.keysSecret", entry, f"models.{setting}")[entry]
        (folder / entry).write_bytes(base64.b64decode(key))
    return [folder / entry for entry in models[setting]]


def _in_values(message: str, folder: Path) -> str:
    """What `serve` would say, with the values that stand for its options."""
    values = {"--decrypt-key": "decryptKeys", "--trust": "trustedKeys", "--max-unpacked-mb": "memoryMi"}
    for option, value in values.items():
        message = message.replace(option, f"models.{value}")
    return message.replace(f"{folder}/", "The Secret's entry ")
