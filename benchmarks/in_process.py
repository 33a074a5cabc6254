"""Each task in process, beside its reference library at the same threads and that library's best batch size."""

import time
from functools import partial

import torch

import tritonpack
from benchmarks import cases, workloads
from tritonpack.repository.layout import find
from tritonpack_client.tasks import TASKS
from tritonpack_ensemble.host import cpu_name, usable_cpus
from tritonpack_ensemble.selection import best_seconds, by_trials
from tritonpack_ensemble.tasks import open_task


def decoding_seconds(case: cases.Case, model, rows: list[tuple]) -> float:
    version, task = find(case.repository(), case.name), TASKS[case.task]
    encoded = model.pipeline.encode(dict(zip(task.required, zip(*rows, strict=True), strict=True)))()
    decode, start = open_task(version, version.manifest()).decode, time.perf_counter()
    task.split(decode(*encoded))
    return time.perf_counter() - start


def one_by_one(answer, rows: list[tuple]) -> None:
    for row in rows:
        answer([row])


def main() -> None:
    torch.set_num_threads(usable_cpus())
    print(f"{cpu_name()}, {usable_cpus()} threads. Rows a second: ours / the reference's")
    for case in cases.chosen(workloads.parser(__doc__)):
        model, results = tritonpack.load(case.name, case.repository()), []
        ours = partial(case.answers, model)
        for label, rows, batches in (("short", case.short()[:192], (16, 32, 64)), ("long", case.long()[:16], (1, 4))):
            theirs = min(best_seconds(partial(case.theirs, rows, batch)) for batch in batches)
            seconds = best_seconds(partial(ours, rows), within=1)
            share = decoding_seconds(case, model, rows) / seconds
            speeds = f"{len(rows) / seconds:,.0f} / {len(rows) / theirs:,.0f}"
            results.append(f"{label} {speeds} = {theirs / seconds:.1f}x (decoding {share:.1%})")
        for label, rows in (("one short", case.short()[:20]), ("one long", case.long()[:4])):
            theirs = best_seconds(partial(one_by_one, partial(case.theirs, batch=1), rows))
            results.append(f"{label} {theirs / best_seconds(partial(one_by_one, ours, rows)):.1f}x")
        print(
            f"{case.name}, {by_trials(find(case.repository(), case.name).manifest())[0]}\n  {'; '.join(results)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
