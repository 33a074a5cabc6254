"""Tokenize, encode and decode in one process, with the code that the three Triton steps run."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from queue import SimpleQueue

from tritonpack_ensemble.backlog import Job
from tritonpack_ensemble.engine import Candidate, Engine, Runner
from tritonpack_ensemble.host import usable_cpus
from tritonpack_ensemble.manifest import Manifest, Version
from tritonpack_ensemble.pinning import away_from_home, on_node
from tritonpack_ensemble.providers import DEFAULT
from tritonpack_ensemble.scheduler import Appetite, Batch, EncoderScheduler, Scheduler
from tritonpack_ensemble.selection import choose, probed
from tritonpack_ensemble.sequences import Columns, Floats, Note, Tensors
from tritonpack_ensemble.sharing import one_copy
from tritonpack_ensemble.tasks import open_task
from tritonpack_ensemble.tasks.base import Task
from tritonpack_ensemble.translation.engine import TranslationEngine
from tritonpack_ensemble.translation.pooled import PooledTranslator
from tritonpack_ensemble.translation.scheduler import TranslationScheduler
from tritonpack_ensemble.translation.translator import Translator
from tritonpack_ensemble.tuning import Tuning

_WIDEST = 4
"""One batch gains little from more threads."""


def open_engine(
    version: Version,
    manifest: Manifest,
    candidate: Candidate,
    threads: int = 1,
    callers: int = 1,
    row_length: int | None = None,
) -> Runner:
    if manifest.behaviour.generation:
        kind = Translator if candidate.dialect == "fused" else PooledTranslator
        return kind(version, manifest, candidate, threads, callers)
    return Engine(version, manifest, candidate, threads, callers, row_length)


def schedule(
    manifest: Manifest,
    engine: Runner,
    cpus: int,
    wide: Runner | None = None,
    tuning: Tuning | None = None,
    observe: Callable[[Batch], None] = lambda _: None,
    appetite: Appetite | None = None,
    copies: Mapping[int, Runner] | None = None,
) -> Scheduler:
    if isinstance(engine, TranslationEngine):
        return TranslationScheduler(manifest, engine, cpus, wide, tuning, observe, engine.appetite, copies)
    return EncoderScheduler(manifest, engine, cpus, wide, tuning, observe, appetite, copies)


def start_scheduler(
    version: Version,
    manifest: Manifest,
    say: Callable[[str], None],
    tuning: Tuning | None = None,
    observe: Callable[[Batch], None] = lambda _: None,
    cpus: int | None = None,
    opener: Callable[..., Runner] = open_engine,
) -> Scheduler:
    """A scheduler on the best engine for this host, probed and warm."""
    cpus = cpus or usable_cpus()
    probes = open_task(version, manifest).tokenize(manifest.probes).sequences
    threads, row_length = (min(tuning.threads, cpus), tuning.row_length) if tuning else (1, None)
    start = partial(opener, version, manifest, row_length=row_length)
    shared = partial(start, threads=threads, callers=cpus // threads)
    with on_node(cpus):
        engine = choose(version, manifest, shared, probes, say, serving=bool(tuning))
        candidate, wide = engine.candidate, None
        widened = partial(start, threads=min(cpus, _WIDEST))
        # Sharing lengthens the start, which only a server can afford.
        if threads < min(cpus, _WIDEST) and tuning and candidate.provider is DEFAULT:
            try:
                with one_copy(candidate) as saved:
                    engine, wide = probed(shared(saved), probes), probed(widened(saved), probes)
            except Exception as error:  # ONNX Runtime's errors share no narrower base.
                say(f"{version.model} holds its weights twice. Is TMPDIR full? {str(error).strip().splitlines()[0]}")
        overtakes_on_it = tuning and tuning.patience and candidate.provider.queues
        if (threads < min(cpus, _WIDEST) or overtakes_on_it) and not wide:
            wide = probed(widened(candidate), probes)
    copies = away_from_home(cpus, lambda: probed(shared(candidate), probes))
    return schedule(manifest, engine, cpus, wide, tuning, observe, copies=copies)


class Pipeline:
    def __init__(self, task: Task, scheduler: Scheduler) -> None:
        self._task, self._scheduler = task, scheduler

    def encode(self, columns: Columns) -> Callable[[], tuple[Floats, list[Note]]]:
        """Starts on a request, and returns the function that waits for what is to be decoded."""
        sequences, notes = self._task.tokenize(columns)
        outcomes: SimpleQueue[Floats | Exception] = SimpleQueue()
        self._scheduler.admit(Job(sequences, outcomes.put, time.monotonic()))

        def wait() -> tuple[Floats, list[Note]]:
            if isinstance(outcome := outcomes.get(), Exception):
                raise outcome
            return outcome, notes

        return wait

    def submit(self, columns: Columns) -> Callable[[], Tensors]:
        """Starts on a request, and returns the function that waits for its answer."""
        wait = self.encode(columns)
        return lambda: self._task.decode(*wait())
