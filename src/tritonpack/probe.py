"""Whether a running server answers each version's probes as the repository says that it should.

A manifest stores the probes with the encoder's outputs, not the final answers. So each precision is loaded here, held
to those outputs, and then asked what the server was asked.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tritonpack.local import LocalModel
from tritonpack.precision.criteria import CRITERIA
from tritonpack.repository.layout import served
from tritonpack_client import BadInput, Client, ClientError, Tls, Unauthorized
from tritonpack_client.calls import Call
from tritonpack_client.tasks import TASKS, Description
from tritonpack_ensemble.errors import LoadError
from tritonpack_ensemble.manifest import Manifest, Precision, Version
from tritonpack_ensemble.pipeline import start_scheduler

_Expected = list[tuple[Precision, list[Any]]]


@dataclass(frozen=True)
class _Tolerance:
    distance: float
    """On the scale of a probability."""
    share: float
    """Of the probes, how many must be that near."""


_EXACT = _Tolerance(1e-4, 1)
_ROUNDED = _Tolerance(0.03, 0.75)
"""Below fp32, other hardware rounds otherwise, and a close call may go the other way."""


@dataclass(frozen=True)
class Finding:
    name: str
    passed: bool
    detail: str


def probe(
    repository: Path, url: str, names: Sequence[str] = (), tls: Tls | None = None, live: Sequence[str] = ()
) -> Iterator[Finding]:
    """A finding for each name that `serve` answers to, when it is given the same `names` and `live`."""
    known = served(repository, names, live)
    for version in dict.fromkeys(known.values()):
        manifest = version.manifest()
        call = Call(TASKS[manifest.behaviour.task], manifest.probes)
        expected = _expected(version, manifest, call)
        for name in (name for name in known if known[name] == version):
            with Client(name, url, tls=tls) as client:
                try:
                    yield Finding(name, *_judge(client, manifest, call, expected))
                except (BadInput, Unauthorized):
                    raise
                except ClientError as error:
                    yield Finding(name, False, str(error))


def _expected(version: Version, manifest: Manifest, call: Call[Any]) -> _Expected:
    """The server may have chosen any precision that passed the gate. Those for a GPU run on a CPU too."""
    answers, obstacles = [], []
    for variant in (variant for variant in manifest.all_variants if variant.graphs):
        alone = manifest.model_copy(update={"variants": (variant,)})
        try:
            scheduler = start_scheduler(version, alone, logging.getLogger("tritonpack").warning, cpus=1)
        except LoadError as error:
            obstacles.append(error)
            continue
        with LocalModel(version, alone, scheduler) as model:
            answers.append((variant.precision, model.run(call)))
    if not answers:
        raise obstacles[0]
    return answers


def _judge(client: Client, manifest: Manifest, call: Call[Any], expected: _Expected) -> tuple[bool, str]:
    if client.describe() != Description(call.task, manifest.behaviour.labels):
        return False, "The server's model has another task or other labels. Serve this repository."
    found, distance, most = client.run(call), CRITERIA[call.task.name].distance, 0
    for precision, answers in expected:
        # The server may be on a GPU, which rounds even in fp32.
        tolerance = _EXACT if precision == "fp32" and not manifest.targets else _ROUNDED
        same = sum(
            _decisions(ours) == _decisions(theirs) and distance(ours, theirs) <= tolerance.distance
            for ours, theirs in zip(answers, found, strict=True)
        )
        if same >= tolerance.share * len(found):
            return True, f"{same} of {len(found)} probes match {precision} within {tolerance.distance:g}."
        most = max(most, same)
    return False, f"Only {most} of {len(found)} probes match. The server has another model, or runs it wrongly."


def _decisions(part: Any) -> Any:
    """An answer without its scores: the labels, the spans and the vectors' shapes."""
    if is_dataclass(part) and not isinstance(part, type):
        return _decisions(astuple(part))
    if isinstance(part, np.ndarray):
        return part.shape if part.dtype.kind == "f" else part.tolist()
    if isinstance(part, list | tuple):
        return [_decisions(each) for each in part]
    return None if isinstance(part, float) else part
