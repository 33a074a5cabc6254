"""How the server holds its P99: at three times capacity, with long texts among short ones, and beside bulk work.

The server gets half of the CPUs, and the load generator the others.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import workloads
from benchmarks.builds import built, only
from tritonpack.repository.layout import find
from tritonpack.repository.publish import store_tuning
from tritonpack.serve.supervisor import Server, Settings
from tritonpack_ensemble.host import cpu_name
from tritonpack_ensemble.tuning import Tuning
from tritonpack_loadtest import LoadTest, Outcome, Record, find_capacity, percentile, run

NAME, SLA_MS, MIXED_SLA_MS = workloads.DEFAULT_NAME, 100, 1000
CPUS = sorted(os.sched_getaffinity(0))


@contextmanager
def serving(repository: Path, tuning: Tuning) -> Iterator[str]:
    with only(repository, NAME, "int8") as copy:
        store_tuning(find(copy, NAME), tuning)
        os.sched_setaffinity(0, CPUS[: len(CPUS) // 2])  # Children inherit it.
        with Server(Settings(copy)) as server:
            os.sched_setaffinity(0, CPUS[len(CPUS) // 2 :])
            yield server.http_url


def p99(records: list[Record], outcome: Outcome = Outcome.OK) -> float:
    return percentile([record.latency_ms for record in records if record.outcome is outcome] or [0], 99)


def capacity(test: LoadTest, samples) -> float:
    found = find_capacity(test, samples, precision=0.06).report.search.capacity
    print(f"Capacity at P99 <= {test.p99_ms:g} ms: {found:,.0f} requests/s", flush=True)
    return found


def burst(url: str, samples, most: float) -> None:
    test = LoadTest(model=NAME, url=url, shape="burst", rate=0.6 * most, burst_factor=5, duration=24, p99_ms=SLA_MS)
    records, before, peak = run(test, samples).records, test.phases[-3], test.phases[-2]

    def between(start: float, end: float) -> list[Record]:
        return [record for record in records if start <= record.scheduled < end]

    during, after = between(peak.start, peak.end), between(peak.end + 2, peak.end + 6)
    answered = sum(record.outcome is Outcome.OK for record in during) / peak.seconds
    lost = sum(record.outcome not in (Outcome.OK, Outcome.REFUSED) for record in during)
    print(
        f"At 3x: {answered / most:.0%} of capacity answered, admitted P99 {p99(during):.0f} ms, "
        f"P99 of the 503s {p99(during, Outcome.REFUSED):.0f} ms, {lost} lost. "
        f"P99 at 0.6x: {p99(between(before.start, before.end)):.0f} ms before, {p99(after):.0f} ms from 2 s after, "
        f"with {sum(record.outcome is not Outcome.OK for record in after)} errors"
    )


def beside_bulk(url: str, samples, file: Path, most: float, work: Path) -> None:
    rows, answers = work / "bulk.jsonl", work / "bulk.answers"
    rows.write_text(file.read_text() * 50)
    words = [sys.executable, "-m", "tritonpack", "infer", NAME, "--url", url, "--file", rows]
    with answers.open("w") as output, subprocess.Popen(words, stdout=output) as job:
        report = run(LoadTest(model=NAME, url=url, rate=0.3 * most, duration=15, p99_ms=SLA_MS), samples).report
        job.terminate()
    bulk = len(answers.read_text().splitlines())
    print(f"At 0.3x beside a bulk job that did {bulk:,} texts: P99 {report.p99_ms:.0f} ms, {report.errors} errors")


def main() -> None:
    options = workloads.parser(__doc__).parse_args()
    data = options.data
    repository = built(options.work, NAME, workloads.DEFAULT_MODEL, data.path("tickets"))
    print(f"{cpu_name()}, the server on {len(CPUS) // 2} of {len(CPUS)} CPUs")
    short, mixed = data.samples("tickets"), data.mixed()
    with serving(repository, Tuning(p99_ms=SLA_MS)) as url:
        most = capacity(LoadTest(model=NAME, url=url, rate=200, duration=6, p99_ms=SLA_MS), short)
        burst(url, short, most)
        beside_bulk(url, short, data.path("tickets"), most, options.work)
    tuning = Tuning(p99_ms=MIXED_SLA_MS, batch_tokens=256)
    with serving(repository, tuning) as url:
        most = capacity(LoadTest(model=NAME, url=url, rate=80, duration=8, p99_ms=MIXED_SLA_MS), mixed)
    for order, patience in (("by due time", tuning.patience), ("by arrival", 0)):
        with serving(repository, tuning.model_copy(update={"patience": patience})) as url:
            test = LoadTest(model=NAME, url=url, rate=0.6 * most, duration=25, p99_ms=MIXED_SLA_MS)
            records = run(test, mixed).records
        tails = (p99([each for each in records if (each.sample >= len(short)) == long]) for long in (False, True))
        print("Mixed at 0.6x, {}: P99 {:.0f} ms for short texts, {:.0f} ms for long".format(order, *tails))


if __name__ == "__main__":
    main()
