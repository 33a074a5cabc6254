"""Load for a server on loopback, one text a request.

The generator may share the server's CPUs, so requests are bytes made beforehand, and answers are not parsed.
"""

import asyncio
import json
import math
import re
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from itertools import count
from typing import NamedTuple

from tritonpack_loadtest import percentile
from tritonpack_loadtest.schedule import Schedule
from tritonpack_loadtest.shapes import Phase

_LENGTH = re.compile(rb"\ncontent-length: (\d+)", re.IGNORECASE)
_SILENT_SECONDS = 60
Send = Callable[[bytes], "asyncio.Future[bytes | None]"]


def post(path: str, body: object) -> bytes:
    content = json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: bench\r\nContent-Type: application/json\r\nContent-Length: {len(content)}"
    return f"{head}\r\n\r\n".encode() + content


def triton_request(model: str, text: str) -> bytes:
    inputs = [{"name": "text", "datatype": "BYTES", "shape": [1, 1], "data": [text]}]
    return post(f"/v2/models/{model}/infer", {"inputs": inputs, "parameters": {"binary_data_output": True}})


@asynccontextmanager
async def _sender(port: int) -> AsyncIterator[Send]:
    """Sends on an idle connection or a new one, and gives the answer's body, or None for an error."""
    idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def send(request: bytes) -> bytes | None:
        while idle and idle[-1][0].at_eof():
            idle.pop()[1].close()
        reader, writer = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
        writer.write(request)
        try:
            head = await reader.readuntil(b"\r\n\r\n")
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()
            return None
        body = await reader.readexactly(int(_LENGTH.search(head)[1]))
        idle.append((reader, writer))
        silence.reschedule(asyncio.get_running_loop().time() + _SILENT_SECONDS)
        return body if head.startswith(b"HTTP/1.1 200") else None

    async with asyncio.timeout(_SILENT_SECONDS) as silence:
        yield send
    for _, writer in idle:
        writer.close()


class Throughput(NamedTuple):
    answered: int
    seconds: float
    p99_ms: float
    bodies: list[bytes | None]
    """The last answer to each request."""

    @property
    def per_second(self) -> float:
        return self.answered / self.seconds


def closed_loop(port: int, requests: Sequence[bytes], clients: int, seconds: float = 0) -> Throughput:
    """Each client waits for its answer before it sends again. Whole passes are made, until `seconds` are over."""
    bodies: list[bytes | None] = [None] * len(requests)
    latencies, start = [], time.perf_counter()

    def places():
        for done in count():
            if done and time.perf_counter() - start >= seconds:
                return
            yield from range(len(requests))

    async def client(send: Send, work) -> None:
        for place in work:
            sent = time.perf_counter()
            bodies[place] = body = await send(requests[place])
            if body is not None:
                latencies.append(1000 * (time.perf_counter() - sent))

    async def run() -> None:
        async with _sender(port) as send:
            work = places()
            await asyncio.gather(*(client(send, work) for _ in range(clients)))

    asyncio.run(run())
    if not latencies:
        raise RuntimeError(f"The server on port {port} failed every request.")
    return Throughput(len(latencies), time.perf_counter() - start, percentile(latencies, 99), bodies)


def open_loop(port: int, requests: Sequence[bytes], rate: float, seconds: float, p99_ms: float, seed: int) -> float:
    """Offers Poisson arrivals at `rate`, and returns 0 if over 1% fail or are late, counted from when each was due.

    Otherwise it returns the answers a second up to the last one, so a queue that grows in a short trial gains nothing.
    """
    schedule = Schedule.draw([Phase("steady", 0, seconds, rate)], len(requests), seed)
    spare = len(schedule.times) - math.ceil(0.99 * len(schedule.times))

    async def call(send: Send, request: bytes, due: float) -> None:
        nonlocal spare
        if await send(request) is None or time.perf_counter() - due > p99_ms / 1000:
            spare -= 1

    async def run() -> float:
        start = time.perf_counter()
        async with _sender(port) as send, asyncio.TaskGroup() as calls:
            for due, place in zip((start + schedule.times).tolist(), schedule.samples.tolist(), strict=True):
                await asyncio.sleep(due - time.perf_counter())
                if spare < 0:
                    break
                calls.create_task(call(send, requests[place], due))
        return time.perf_counter() - start

    taken = asyncio.run(run())
    return len(schedule.times) / max(taken, seconds) if spare >= 0 else 0
