"""The child process of `tritonpack loadtest`: a job on standard input, and each update as a line of JSON on a pipe.

Locust is used as a library here, so that no locust.conf in the working folder can change the test.
"""

import json
import os
import sys
from typing import Any

from gevent.event import Event
from locust.env import Environment
from locust.rpc import Message

from tritonpack_loadtest.generator.user import JOB, UPDATE, Callers


def main() -> None:
    updates = os.fdopen(int(sys.argv[1]), "w")
    environment = Environment(user_classes=[Callers])
    runner = environment.create_local_runner()
    ended = Event()

    def forward(msg: Message, **_: Any) -> None:
        try:
            print(json.dumps(msg.data), file=updates, flush=True)
        except BrokenPipeError:  # The parent is gone, and the load must not outlive it.
            os._exit(1)
        if msg.data["done"]:
            ended.set()

    runner.register_message(UPDATE, forward)
    environment.events.user_error.add_listener(lambda **_: ended.set())  # type: ignore[no-untyped-call]
    Callers.listen(runner)
    if job := sys.stdin.buffer.read():
        runner.send_message(JOB, job)
        runner.start(user_count=1, spawn_rate=1)
        ended.wait()
    # gRPC's threads can hold up an orderly exit under gevent, and nothing is left to write.
    os._exit(1 if runner.exceptions else 0)
