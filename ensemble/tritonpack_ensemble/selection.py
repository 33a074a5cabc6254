"""Which precision and provider serve on this host: the fastest that passed the gate and answers its probes here."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from tritonpack_ensemble.engine import Candidate, Runner
from tritonpack_ensemble.errors import LoadError
from tritonpack_ensemble.host import this_cpu
from tritonpack_ensemble.manifest import Manifest, Precision, Trial, Variant, Version
from tritonpack_ensemble.providers import DEFAULT, Provider, describe_host, present_providers
from tritonpack_ensemble.saturation import refuse_saturation
from tritonpack_ensemble.sequences import Tokens

_PROBE_VALUES = 64
_PROBE_ERROR: dict[Precision, float] = {"fp32": 1e-3, "bf16": 0.05, "fp16": 0.02, "int8": 0.1}
"""The most that the probes' outputs may differ from those stored, relative to their size."""
WORTH_A_LOSS = 1.1
"""How much faster a lower precision must be."""
_WORTH_SERVING = 1.4
"""How much faster another provider must be than the default one, in a server. OpenVINO's lead on a server's small
batches is less by about so much than on the large ones that are timed, and it holds the weights twice."""


def candidates(variants: Iterable[Variant], packed: bool) -> list[Candidate]:
    """Each variant on the providers that compute in its precision here, or failing all, on one that rounds to it."""
    found = []
    for variant in variants:
        # A graph that we did not write has only been proven on the default provider. No other has a cache in place.
        providers = present_providers()[: None if packed and not variant.step else 1]
        native = [provider for provider in providers if provider.native(variant.precision)]
        found += [Candidate(variant, provider) for provider in native or providers[:1]]
    return found


def trial_on(variant: Variant, provider: Provider) -> Trial | None:
    return next((trial for trial in variant.trials if trial.provider == provider.name), None)


def eligible(manifest: Manifest) -> list[Candidate]:
    def passed(candidate: Candidate) -> bool:
        own = trial_on(candidate.variant, candidate.provider)
        return not any(trial.verdict.failures for trial in ([own] if own else candidate.variant.trials))

    kept = [variant for variant in manifest.variants if variant.graphs]
    found = list(filter(passed, candidates(kept, manifest.signature.packed)))
    return [candidate for candidate in found if candidate.provider.native(candidate.variant.precision)] or found


def merit(candidate: Candidate, speed: float, serving: bool) -> float:
    speed *= WORTH_A_LOSS if candidate.variant.precision == "fp32" else 1
    return speed * (_WORTH_SERVING if serving and candidate.provider is DEFAULT else 1)


def by_trials(manifest: Manifest, serving: bool = True) -> list[Candidate]:
    """The eligible candidates, best first, as the build measured them."""

    def recorded(candidate: Candidate) -> float:
        trial = trial_on(candidate.variant, candidate.provider)
        return merit(candidate, trial.texts_per_second if trial else 0, serving)

    return sorted(eligible(manifest), key=recorded, reverse=True)


def probe_states(engine: Runner, probes: Sequence[Tokens]) -> tuple[tuple[float, ...], ...]:
    return tuple(tuple(states.ravel()[:_PROBE_VALUES].tolist()) for states in engine.probe(probes))


def best_seconds(
    work: Callable[[], object], within: float = 0.25, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The fastest of at least two runs. Other processes can only make a run slower."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < within:
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def quiet_seconds(work: Callable[[], object], cpus: int) -> float:
    """How long work that keeps `cpus` CPUs busy would take with those to itself.

    It goes by CPU time, which leaves out the wait behind other processes and a CPU quota's pauses. By the wall clock,
    a candidate that is timed in a busy moment loses to a slower one.
    """
    return best_seconds(work, clock=time.process_time) / cpus


def choose(
    version: Version,
    manifest: Manifest,
    start: Callable[[Candidate], Runner],
    probes: Sequence[Tokens],
    say: Callable[[str], None],
    serving: bool = False,
) -> Runner:
    """On a host like the one that built the version, the build's measurements stand. Elsewhere they are repeated."""
    measured = manifest.host == describe_host()
    best: tuple[float, Runner] | None = None
    ranked = by_trials(manifest, serving)
    for candidate in ranked:
        if best and this_cpu().outclasses(best[1].candidate.variant.precision, candidate.variant.precision):
            continue
        for file in filter(None, (candidate.graph, candidate.variant.step, candidate.variant.weights)):
            version.checked(file, manifest)
        try:
            engine = probed(start(candidate), probes)
            if not measured:
                refuse_saturation(engine, start, probes)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            say(f"{version.model} passes over {candidate}: {str(error).strip().splitlines()[0]}")
            continue
        if measured or len(ranked) == 1:
            return engine
        speed = merit(candidate, 1 / quiet_seconds(partial(engine.probe, probes), engine.threads), serving)
        if not best or speed > best[0]:
            best = speed, engine
    if not best:
        raise LoadError(
            f"No precision of {version.model} runs and answers its probes on this host. "
            "Build it again on this kind of host."
        )
    return best[1]


def probed(engine: Runner, probes: Sequence[Tokens], only: Sequence[int] = ()) -> Runner:
    """The engine, if it answers the probes, or those at the places in `only`."""
    variant, places = engine.candidate.variant, only or range(len(probes))
    stored = np.concatenate([variant.probe_states[place] for place in places])
    found = np.concatenate(probe_states(engine, [probes[place] for place in places]))
    error = np.linalg.norm(found - stored) / max(float(np.linalg.norm(stored)), 1.0)
    if not error <= _PROBE_ERROR[variant.precision]:
        raise LoadError(f"its answers to the probes are off by {error:.1%}")
    return engine
