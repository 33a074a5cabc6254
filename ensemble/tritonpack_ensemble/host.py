"""What this host can do: how many CPUs the process may really use, and their kind."""

import os
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tritonpack_ensemble.errors import LoadError

CPUS_VARIABLE = "TRITONPACK_CPUS"
ROOT = Path("/")

_FEATURES = {
    "AVX2": {"avx2"},
    "AVX-512": {"avx512f"},
    "VNNI": {"avx_vnni", "avx512_vnni"},
    "AVX-512-BF16": {"avx512_bf16"},
    "AMX": {"amx_int8"},
    "AMX-BF16": {"amx_bf16"},
    "NEON": {"asimd"},
    "dot-product": {"asimddp"},
    "i8mm": {"i8mm"},
    "fp16": {"asimdhp"},
    "bf16": {"bf16"},
    "SVE": {"sve"},
}
"""Each with the kernel's flags for it."""
_PEAKS = {
    "int8": {"AMX": 32, "i8mm": 8, "VNNI": 4, "dot-product": 4, "AVX2": 2},
    "bf16": {"AMX-BF16": 16, "AVX-512-BF16": 2, "bf16": 2},
}
"""About how many times fp32's products a core can do with each feature."""
_OUT_OF_REACH = 4


@dataclass(frozen=True)
class Cpu:
    name: str
    model: str
    features: tuple[str, ...]

    def peak(self, precision: str) -> int:
        """1 where there are no instructions for the precision."""
        return max((rate for name, rate in _PEAKS.get(precision, {}).items() if name in self.features), default=1)

    def outclasses(self, precision: str, other: str) -> bool:
        """Whether `other` is not worth measuring, once `precision` is known to work."""
        return self.peak(precision) >= _OUT_OF_REACH * self.peak(other)

    @property
    def arm(self) -> bool:
        return "NEON" in self.features

    @property
    def int8_can_saturate(self) -> bool:
        """x86 without VNNI adds the products of two neighbouring weights in 16 bits."""
        return not self.arm and "VNNI" not in self.features

    def __str__(self) -> str:
        """Clouds give many generations one name, so the model numbers and the features are part of it."""
        return f"{self.name} ({self.model}; {' '.join(self.features)})"


@cache
def this_cpu(root: Path = ROOT) -> Cpu:
    first = read_text(root / "proc/cpuinfo").split("\n\n")[0]
    facts = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in first.splitlines())}
    flags = set(facts.get("flags", facts.get("Features", "")).split())
    model = "/".join(facts[key] for key in ("cpu family", "model", "CPU implementer", "CPU part") if key in facts)
    features = tuple(name for name, signs in _FEATURES.items() if flags & signs)
    return Cpu(facts.get("model name", "Arm" if "NEON" in features else platform.machine()), model, features)


def cpu_name() -> str:
    return str(this_cpu())


def usable_cpus(root: Path = ROOT) -> int:
    """The least of the affinity mask, the cgroup quota and CPUS_VARIABLE, rounded down so that none is throttled."""
    stated = os.environ.get(CPUS_VARIABLE)
    try:
        return max(1, int(min([float(stated or "inf"), len(os.sched_getaffinity(0)), *quotas(root).values()])))
    except ValueError:
        raise LoadError(f"{CPUS_VARIABLE} is {stated!r}. Set it to a number of CPUs, such as 2.") from None


def quotas(root: Path = ROOT) -> dict[Path, float]:
    """The CPUs allowed to the process's group and to each group above it, by folder, under cgroup v2 or v1."""
    found = {}
    for folder in _groups(root):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        match " ".join(read_text(folder / file) for file in files).split():
            case [quota, period] if quota.isdigit():
                found[folder] = int(quota) / int(period)
    return found


def _groups(root: Path) -> Iterator[Path]:
    for line in read_text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / level for level in (group, *group.parents))


def read_text(path: Path) -> str:
    """Empty where the kernel lacks the file or a sandbox hides it."""
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""
