"""The commands that get one host a library that it lacks, or a build that suits it."""

from tritonpack.doctor.commands import Pip, install_driver, search_first
from tritonpack.doctor.environment import Environment, Links
from tritonpack.doctor.facts import FACTS
from tritonpack.doctor.stacks import Stack, newest
from tritonpack.doctor.versions import library_major, major, numbers

DRIVER_LIBRARY = "libcuda.so.1"
_PACKAGES = {
    "onnxruntime": FACTS.onnxruntime_packages,
    "openvino": ["openvino"],
    "tensorrt": [f"tensorrt-cu{cuda}-bindings" for cuda in reversed(FACTS.cuda)],
    "tensorrt_rtx": [f"tensorrt-rtx-cu{cuda}-bindings" for cuda in reversed(FACTS.cuda)],
    "torch": ["torch"],
    "pytriton": ["nvidia-pytriton"],
}


def unmet(links: Links) -> list[str]:
    """The libraries that the loader does not find. cuDNN's many parts go under its own name."""
    missing = [name for name, path in links.items() if not path]
    whole = any(name.startswith("libcudnn.") for name in missing)
    return [name for name in missing if not (whole and name.startswith("libcudnn_"))]


def too_old_for(host: Environment, cuda: int) -> str | None:
    """What keeps this host from running that major version of CUDA: its `driver`, or a `gpu`."""
    line = FACTS.cuda.get(cuda)
    if line and any(numbers(gpu.capability) < numbers(line.capability) for gpu in host.gpus):
        return "gpu"
    return "driver" if host.driver and host.driver.cuda and major(host.driver.cuda) < cuda else None


class Remedies:
    def __init__(self, host: Environment) -> None:
        self._host = host
        self.pip = Pip(host.python.path)
        self.onnxruntimes = {name: host.packages[name] for name in FACTS.onnxruntime_packages if name in host.packages}

    def provide(self, missing: list[str], cuda: str | None) -> list[str]:
        """Installs the libraries that no package here holds, and puts them all on the loader's path."""
        wheels = line.wheels if (line := FACTS.cuda.get(major(cuda))) else {}
        pins, folders = [], []
        for library in missing:
            if folder := self._host.wheel_libraries.get(library):
                folders.append(folder)
            elif wheel := next((wheel for stem, wheel in wheels.items() if library.startswith(stem)), None):
                pins.append(f"{wheel[0]}=={library_major(library)}.*")
                folders.append(f"{self._host.site_packages}/{wheel[1]}")
        commands = [install_driver()] if DRIVER_LIBRARY in missing else []
        commands += [self.pip.install(*dict.fromkeys(pins))] if pins else []
        return commands + ([search_first(folders)] if folders else [])

    def reinstall(self, module: str) -> list[str]:
        """The module's package at the same version, or the newest if it has none."""
        name = next((name for name in _PACKAGES[module] if name in self._host.packages), None)
        if not name:
            return [self.pip.install(_PACKAGES[module][0])]
        version = self._host.packages[name]
        # PyTorch's dependencies are its CUDA libraries. The others' would replace NumPy.
        return [
            self.pip.torch(version, "--force-reinstall")
            if name == "torch"
            else self.pip.reinstall(f"{name}=={version}")
        ]

    def only(self, package: str) -> list[str]:
        """Removing one build of ONNX Runtime also deletes the other's files, so all go, and one comes back."""
        version = self.onnxruntimes.get(package)
        return [*self._clear_onnxruntime(), self.pip.install(f"{package}=={version}" if version else package)]

    def other_onnxruntime(self, **fixed: str) -> list[str]:
        stack = self._suited(fixed)
        return [*self._clear_onnxruntime(), *self.pip.onnxruntime(stack.onnxruntime)] if stack else []

    def other_torch(self, **fixed: str) -> list[str]:
        stack = self._suited(fixed)
        return [self.pip.torch(stack.torch.label)] if stack and stack.torch else []

    def other_tensorrt(self) -> list[str]:
        if not (stack := self._suited({})):
            return []
        installed = [name for name in self._host.packages if name == "tensorrt" or name.startswith("tensorrt-cu")]
        pin = f"tensorrt-cu{major(stack.cuda)}=={stack.tensorrt.version}.*"
        return [self.pip.uninstall(*installed), self.pip.install(pin)]

    def other_image(self) -> list[str]:
        return [f"docker pull {stack.image.name}"] if (stack := self._suited({})) else []

    def _suited(self, fixed: dict[str, str]) -> Stack | None:
        """The newest set with these parts, on a CUDA that this host's driver and GPUs can run."""
        releases = [fixed["cuda"]] if "cuda" in fixed else map(str, reversed(FACTS.cuda))
        usable = (cuda for cuda in releases if not too_old_for(self._host, major(cuda)))
        return next(filter(None, (newest(fixed | {"cuda": cuda}) for cuda in usable)), None)

    def _clear_onnxruntime(self) -> list[str]:
        return [self.pip.uninstall(*self.onnxruntimes)] if self.onnxruntimes else []
