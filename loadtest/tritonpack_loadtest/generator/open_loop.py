"""Sends each request at its time, whether or not earlier ones were answered. Locust's own waits all wait for them."""

import gc
import resource
from collections.abc import Callable
from time import perf_counter

import gevent
from gevent.pool import Group

from tritonpack_loadtest.generator.sender import Sender
from tritonpack_loadtest.job import Job, Update
from tritonpack_loadtest.records import Outcome, Row
from tritonpack_loadtest.schedule import Schedule
from tritonpack_loadtest.settings import LoadTest
from tritonpack_loadtest.shapes import WARM_UP

_UPDATE_SECONDS = 0.2
_MOST_FILES, _SPARE_FILES = 20_000, 100


class OpenLoop:
    def __init__(self, job: Job, tell: Callable[[Update], None], count: Callable[..., None]) -> None:
        """`count` takes each request for Locust's own statistics."""
        self._job, self._tell, self._count = job, tell, count
        self._timeout = job.test.deadline_ms / 1000
        self._protocol = job.test.endpoint.scheme
        self._most_open = _raise_file_limit() - _SPARE_FILES
        self._sender = _sender(job.test, self._most_open)
        self._schedule = Schedule.draw(job.test.phases, len(job.inputs), job.test.seed)
        used = set(self._schedule.samples[job.share :: job.shares].tolist())
        self._requests = {sample: self._sender.encode(job.inputs[sample]) for sample in used}
        self._open = Group()
        self._rows: list[Row] = []
        self._zero = 0.0

    def run(self) -> None:
        gc.freeze()  # A full collection of what the imports made would hold up the schedule for tens of milliseconds.
        self._zero = perf_counter() - self._job.test.phases[0].start
        updates = gevent.spawn(self._keep_telling)
        try:
            for number in range(self._job.share, len(self._schedule.times), self._job.shares):
                self._start(number, self._zero + self._schedule.times.item(number))
            self._open.join()
        finally:
            updates.kill()
            self._open.kill()
            self._sender.close()
        self._update(done=True)

    def _start(self, number: int, due: float) -> None:
        gevent.sleep(max(due - perf_counter(), 0))  # Even when late, it lets the answers in.
        while (early := due - perf_counter()) > 0:
            gevent.sleep(early)
        if len(self._open) < self._most_open:
            self._open.spawn(self._send, number, due)
        else:
            self._record(number, due, perf_counter(), Outcome.UNSENT, "")

    def _send(self, number: int, due: float) -> None:
        sent = perf_counter()
        request, left = self._requests[self._schedule.samples.item(number)], due + self._timeout - sent
        outcome, status = self._sender.send(request, left) if left > 0 else (Outcome.UNSENT, "")
        self._record(number, due, sent, outcome, status)

    def _record(self, number: int, due: float, sent: float, outcome: Outcome, status: str) -> None:
        latency_ms = 1000 * (perf_counter() - due)
        if outcome is Outcome.TIMEOUT:  # Timers may fire a little early.
            latency_ms = max(latency_ms, self._job.test.deadline_ms)
        self._rows.append((number, outcome.value, status, latency_ms, 1000 * (sent - due)))
        self._count(
            request_type=self._protocol,
            name=WARM_UP if due < self._zero else self._job.test.model,
            response_time=latency_ms,
            response_length=0,
            exception=None if outcome is Outcome.OK else f"{outcome} {status}".rstrip(),
            context={},
        )

    def _keep_telling(self) -> None:
        while True:
            self._update(done=False)
            gevent.sleep(_UPDATE_SECONDS)

    def _update(self, done: bool) -> None:
        rows, self._rows = self._rows, []
        self._tell({"rows": rows, "done": done})


def _sender(test: LoadTest, connections: int) -> Sender:
    if test.endpoint.grpc:
        from tritonpack_loadtest.generator.over_grpc import GrpcSender

        return GrpcSender(test)
    from tritonpack_loadtest.generator.over_http import HttpSender

    return HttpSender(test, connections)


def _raise_file_limit() -> int:
    """Every open HTTP request holds a socket, and a stalled server keeps thousands open."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else min(_MOST_FILES, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted
