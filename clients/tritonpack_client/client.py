"""The clients: large inputs split into concurrent requests, each with a deadline and retries."""

from __future__ import annotations

import asyncio
import os
import random
import threading
import weakref
from collections.abc import Awaitable, Callable, Coroutine
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack

from tritonpack_client.calls import Call
from tritonpack_client.endpoint import DEFAULT_URL, Endpoint, Tls
from tritonpack_client.errors import DeadlineExceeded, Overloaded, Unreachable
from tritonpack_client.model import AsyncModel, Model
from tritonpack_client.tasks import A, Description, Status, Task

if TYPE_CHECKING:
    from tritonpack_client.transport import Transport

T = TypeVar("T")

REQUEST_ROWS = 64
_REQUEST_CHARACTERS = 16_000
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
_RECONNECTS = 3


def request_characters(task: Task[Any]) -> int:
    """Few enough for a request to be answered well within its timeout."""
    return task.pace.request_characters if task.pace else _REQUEST_CHARACTERS


class Options(TypedDict, total=False):
    key: str | None
    tls: Tls | None
    timeout: float
    concurrency: int
    bulk: bool


class AsyncClient(AsyncModel):
    """The model `name` on the server at `url`.

    A call is split into requests, of which `concurrency` are in flight. Each has `timeout` seconds, its retries
    included. `bulk` requests yield to live ones on the server.
    """

    def __init__(
        self,
        name: str,
        url: str = DEFAULT_URL,
        *,
        key: str | None = None,
        tls: Tls | None = None,
        timeout: float = 60.0,
        concurrency: int = 4,
        bulk: bool = False,
    ) -> None:
        self._name, self._endpoint = name, Endpoint.parse(url, key, tls)
        self._timeout, self._concurrency, self._bulk = timeout, max(1, concurrency), bulk
        self._description: Description | None = None

    @cached_property
    def _transport(self) -> Transport:
        from tritonpack_client.transport import Transport

        return Transport(self._endpoint, self._name)

    async def describe(self) -> Description:
        self._description = await self._retrying(lambda _: self._transport.describe())
        return self._description

    async def status(self) -> Status:
        return await self._retrying(lambda _: self._transport.status())

    async def run(self, call: Call[A]) -> list[A]:
        call.check(self._name, self._description or await self.describe())
        requests = enumerate(call.requests(REQUEST_ROWS, request_characters(call.task)))
        answers: dict[int, list[A]] = {}

        async def send() -> None:
            for place, tensors in requests:
                outputs = await self._retrying(partial(self._transport.infer, tensors, bulk=self._bulk))
                answers[place] = call.task.split(outputs)

        try:
            async with asyncio.TaskGroup() as senders:
                for _ in range(self._concurrency):
                    senders.create_task(send())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return [answer for place in sorted(answers) for answer in answers[place]]

    async def _retrying(self, attempt: Callable[[float], Awaitable[T]]) -> T:
        now = asyncio.get_running_loop().time
        deadline, pause, reconnects = now() + self._timeout, _FIRST_PAUSE, 0
        while True:
            try:
                async with asyncio.timeout_at(deadline):
                    return await attempt(deadline - now())
            except TimeoutError:
                raise DeadlineExceeded(
                    f"{self._name} at {self._endpoint} did not answer in {self._timeout:g} s. "
                    "Raise the timeout, or add capacity."
                ) from None
            except (Overloaded, Unreachable) as error:
                reconnects += isinstance(error, Unreachable)
                if reconnects > _RECONNECTS or now() + 2 * pause >= deadline:
                    raise
            await asyncio.sleep(pause * random.uniform(0.5, 1.5))
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def close(self) -> None:
        if transport := self.__dict__.pop("_transport", None):
            await transport.close()


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """The loop that blocking clients share. A forked child has lost the thread, so each process gets its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="tritonpack-client", daemon=True).start()
    return loop


def _wait(work: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(work, _loop(os.getpid()))
    try:
        return future.result()
    finally:
        future.cancel()


def _close_unused(clients: dict[int, AsyncClient]) -> None:
    if client := clients.get(os.getpid()):
        closing = asyncio.run_coroutine_threadsafe(client.close(), _loop(os.getpid()))
        if not threading.main_thread().is_alive():  # At exit, the loop's thread is about to be stopped.
            closing.result(timeout=1)


class Client(Model):
    """`AsyncClient` with blocking methods. Threads may share one, and it works where an event loop is running."""

    def __init__(self, name: str, url: str = DEFAULT_URL, **options: Unpack[Options]) -> None:
        self._connect = partial(AsyncClient, name, url, **options)
        self._by_process = {os.getpid(): self._connect()}
        weakref.finalize(self, _close_unused, self._by_process)

    @property
    def _client(self) -> AsyncClient:
        return self._by_process.get(os.getpid()) or self._by_process.setdefault(os.getpid(), self._connect())

    def describe(self) -> Description:
        return _wait(self._client.describe())

    def status(self) -> Status:
        return _wait(self._client.status())

    def run(self, call: Call[A]) -> list[A]:
        return _wait(self._client.run(call))

    def close(self) -> None:
        _wait(self._client.close())
