"""Clients that each send one text, wait for its answer, and send the next.

Requests are bytes made beforehand, since the clients share the CPUs with the server.
"""

import asyncio
import json
import re
import time
from dataclasses import dataclass
from itertools import cycle

from tritonpack_loadtest import percentile


@dataclass(frozen=True)
class Throughput:
    per_second: float
    p99_ms: float


def _request(model: str, text: str) -> bytes:
    body = json.dumps({"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1, 1], "data": [text]}]}).encode()
    return (
        f"POST /v2/models/{model}/infer HTTP/1.1\r\nHost: bench\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
    )


def measure(port: int, model: str, texts: list[str], clients: int, seconds: float, warmup: float = 1) -> Throughput:
    requests, latencies = cycle([_request(model, text) for text in texts]), []
    start = time.perf_counter() + warmup

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (sent := time.perf_counter()) < start + seconds:
            writer.write(next(requests))
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"Content-Length: (\d+)", head)[1]))
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(f"{model} failed: {body.decode()}")
            if start <= (now := time.perf_counter()) < start + seconds:
                latencies.append(1000 * (now - sent))
        writer.close()

    async def all_clients() -> None:
        await asyncio.wait_for(asyncio.gather(*(client() for _ in range(clients))), seconds + warmup + 60)

    asyncio.run(all_clients())
    return Throughput(len(latencies) / seconds, percentile(latencies, 99))
