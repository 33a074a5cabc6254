"""Shows that the load generator holds 1,000 requests/s on one core, against a model that does nothing.

    python -m benchmarks.generator [--rate N] [--duration SECONDS]

The server is kept off that core. The exit status is 1 if either protocol misses the rate or fails a check.
"""

import argparse
import os
import re
import resource
import sys
import tempfile
from pathlib import Path

from tests.loadtest.puppet_server import KEY, serve_puppet
from tritonpack_client.endpoint import KEY_VARIABLE
from tritonpack_loadtest import LoadTest, run


def cpu_seconds() -> float:
    """Of this process and the children that have ended, which the server has not."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def holds(url: str, rate: float, seconds: float) -> bool:
    test = LoadTest(model="puppet", url=url, rate=rate, duration=seconds, error_rate=0)
    before = cpu_seconds()
    report = run(test).report
    busy = (cpu_seconds() - before) / sum(phase.seconds for phase in test.phases)
    held = report.passed and report.achieved_rate >= 0.99 * rate
    print(
        f"{url[:4]}  {report.achieved_rate:,.1f}/s of {rate:,.0f}  lag P99 {report.generator_lag_p99_ms or 0:.1f} ms  "
        f"P50 {report.p50_ms or 0:.1f} ms  P99 {report.p99_ms or 0:.1f} ms  {report.errors} errors  "
        f"{busy:.0%} of the core, start-up included  {'held' if held else 'MISSED'}"
    )
    for check in report.checks:
        if not check.passed:
            print(f"      {check.name}: {check.detail}")
    return held


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rate", type=float, default=1000)
    parser.add_argument("--duration", type=float, default=20)
    options = parser.parse_args()
    own, *others = sorted(os.sched_getaffinity(0))
    if not others:
        parser.error("It needs two cores: one for the generator and one for the server.")
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{name[1] if name else os.uname().machine}: the generator on 1 core, the server on {len(others)}")
    os.environ[KEY_VARIABLE] = KEY
    os.sched_setaffinity(0, others)  # Children inherit it.
    with tempfile.TemporaryDirectory() as folder, serve_puppet(Path(folder)) as server:
        os.sched_setaffinity(0, {own})
        verdicts = [holds(url, options.rate, options.duration) for url in (server.http, server.grpc)]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
