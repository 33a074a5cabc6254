"""What a build proved, as one table."""

from collections import Counter

from rich import box
from rich.console import Console
from rich.table import Table

from tritonpack.build.builder import Built
from tritonpack.precision.criteria import ACCURACY, BLEU, CHRF
from tritonpack_ensemble.engine import Candidate
from tritonpack_ensemble.manifest import Backend, Behaviour, Check, Manifest, Route, Version
from tritonpack_ensemble.selection import by_trials, trial_on


def print_report(built: Built) -> None:
    manifest, console = built.manifest, Console(markup=False, highlight=False, emoji=False)
    ranked = by_trials(manifest)
    lines = []
    if generation := manifest.behaviour.generation:
        lines.append(_translator(manifest.behaviour, generation.beams))
    if manifest.variants:
        console.print(_table(built, ranked))
    if manifest.targets:
        console.print(_histogram(built.lengths))
    for variant in manifest.all_variants:
        for trial in variant.trials:
            said = [f"FAILED on {check}" for check in trial.verdict.failures]
            if said or variant.precision != "fp32":
                said += trial.verdict.remarks
            lines += [f"{variant.precision} ({trial.provider}): {'; '.join(said)}."] * bool(said)
    lines += [f"{precision} was not tried: {reason}." for precision, reason in built.left_out.items()]
    if verdict := manifest.verification:
        outcome = "Verification FAILED" if verdict.failures else "Verified"
        lines.append(f"{outcome} on {verdict.rows} rows: fp32's {verdict.checks[0]}.")
    else:
        lines.append("Not verified against the reference library: that takes a checkpoint and the torch extra.")
    if version := built.version:
        lines += [_route(built, version, backend, each) for backend, all_ in manifest.targets.items() for each in all_]
        if decoding := manifest.decoding:
            lengths = " and ".join(str(route.length) for route in decoding.routes)
            lines.append(
                f"On tensorrt: encoder rows of {lengths} tokens; steps of up to {decoding.seats[-1]} sentences, "
                f"with profiles for up to {decoding.usual_room} and {decoding.rooms[-1]} positions."
            )
        lines.append(f"Chosen for this host: {ranked[0]}, {_reason(manifest, ranked)}.")
        lines.append(f"Wrote {version.model} to {version.repository}.")
    for line in lines:
        console.print(line, soft_wrap=True)


def _table(built: Built, ranked: list[Candidate]) -> Table:
    verdict = max((trial.verdict for each in built.manifest.variants for trial in each.trials), key=lambda v: v.rows)
    source = "of your samples" if built.own_samples else "built-in samples"
    title = f"The gate, on {verdict.rows:,} {source} (agreement with fp32: {verdict.checks[0].name})"
    table = Table("precision", "provider", box=box.SIMPLE_HEAD, title=title, title_justify="left", pad_edge=False)
    quality = BLEU if built.manifest.behaviour.generation else ACCURACY
    for heading in ("agreement", quality, "size", "texts/s", "gate"):
        table.add_column(heading, justify="right", no_wrap=True)
    chosen = ranked and trial_on(ranked[0].variant, ranked[0].provider)
    for variant in built.manifest.all_variants:
        for trial in variant.trials:
            table.add_row(
                variant.precision,
                trial.provider,
                _share(trial.verdict.checks[0]),
                next((_share(check) for check in trial.verdict.checks if check.name == quality), "-"),
                f"{variant.size / 1e6:,.0f} MB",
                "-" if variant in built.manifest.gpu_variants else f"{trial.texts_per_second:,.0f}",
                "FAILED" if trial.verdict.failures else "chosen" if trial is chosen else "passed",
            )
    return table


def _translator(behaviour: Behaviour, beams: int) -> str:
    languages = (("from", behaviour.source_language), ("into", behaviour.target_language))
    direction = "".join(f" {word} {code}" for word, code in languages if code)
    prefix = f"the prefix {behaviour.default_prompt!r}" if behaviour.default_prompt else "no prefix"
    return f"It translates{direction} with {prefix}, by {'greedy search' if beams == 1 else f'{beams} beams'}."


def _histogram(lengths: Counter[int]) -> Table:
    title = f"Token lengths of {lengths.total():,} sequences"
    table = Table(box=box.SIMPLE_HEAD, title=title, title_justify="left", pad_edge=False)
    for heading in ("up to", "share", ""):
        table.add_column(heading, justify="right" if heading else "left", no_wrap=True)
    bins: Counter[int] = Counter()
    for length, count in lengths.items():
        bins[max(3, (length - 1).bit_length())] += count
    for power in range(min(bins), max(bins) + 1):
        share = bins[power] / lengths.total()
        table.add_row(f"{2**power:,}", f"{share:.1%}", "#" * round(40 * share))
    return table


def _route(built: Built, version: Version, backend: Backend, route: Route) -> str:
    longest = built.manifest.behaviour.max_tokens
    held = sum(count for length, count in built.lengths.items() if min(length, longest) <= route.length)
    rows = ", ".join(f"{each[0]}-{each[-1]}" if len(each) > 1 else f"{each[0]}" for each in route.profiles)
    return (
        f"{version.route(backend, route)}: rows of {route.length} tokens, which {held / built.lengths.total():.1%} "
        f"of sequences fit; {'profiles' if backend == 'tensorrt' else 'batches'} of {rows} rows."
    )


def _share(check: Check) -> str:
    return f"{check.value:.2f}" if check.name in (BLEU, CHRF) else f"{check.value:.2%}"


def _reason(manifest: Manifest, ranked: list[Candidate]) -> str:
    unranked = {variant.precision for variant in manifest.variants if variant.graphs}
    unranked -= {candidate.variant.precision for candidate in ranked}
    reason = (
        "the fastest in a server, of those that passed"
        if len(ranked) > 1
        else "the only one that passed and runs well here"
    )
    if not ranked[0].provider.native(ranked[0].variant.precision):
        return "as asked. This host only emulates it, which is slower than fp32"
    return reason + "".join(
        f" ({precision} is only emulated here, and is kept for other hosts)" for precision in unranked
    )
