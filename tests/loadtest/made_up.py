"""Results of runs that never happened, for tests that need exact latencies."""

from tritonpack_client.samples import Sample
from tritonpack_loadtest import LoadTest
from tritonpack_loadtest.schedule import Schedule
from tritonpack_loadtest.trial import Trial
from tritonpack_loadtest.workload import Workload

WORKLOAD = Workload("classify", [Sample(1, {"text": "a private text"})])


def load_test(**settings):
    """Its URL is never called, and its port is not one beside which metrics are looked for."""
    return LoadTest(**{"model": "m", "url": "http://127.0.0.1:1", "rate": 100, "duration": 10} | settings)


def reply(latency_ms, outcome="ok", status="", lag_ms=0.1):
    return outcome, status, latency_ms, lag_ms


def made_up(test, server, done=True):
    """`server` gives the reply to the request of that number that is due at that time, or None for no word of it."""
    times = Schedule.draw(test.phases, 1, test.seed).times.tolist()
    rows = [(number, *said) for number, time in enumerate(times) if (said := server(number, time))]
    trial = Trial(test, WORKLOAD)
    trial.add({"rows": rows, "done": done})
    return trial.finish("It was cut short.")


def failures(report):
    return {check.name: check.detail for check in report.checks if not check.passed}
