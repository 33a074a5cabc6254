"""The Locust user. One stands for all of a process's callers, since arrivals do not depend on answers."""

from functools import partial
from typing import Any, ClassVar

from gevent.queue import Queue
from locust import User, task
from locust.rpc import Message
from locust.runners import Runner

from tritonpack_loadtest.generator.open_loop import OpenLoop
from tritonpack_loadtest.job import Job

JOB, UPDATE = "tritonpack_job", "tritonpack_update"
"""Locust messages: a `Job` as JSON to a generator, and each `Update` back."""


class Callers(User):
    _jobs: ClassVar["Queue[Job]"] = Queue()

    @classmethod
    def listen(cls, runner: Runner) -> None:
        def take(msg: Message, **_: Any) -> None:
            while not cls._jobs.empty():  # Left by a test that was stopped before its user started.
                cls._jobs.get()
            cls._jobs.put(Job.model_validate_json(msg.data))

        runner.register_message(JOB, take)

    @task
    def follow_schedule(self) -> None:
        tell = partial(self.environment.runner.send_message, UPDATE)
        OpenLoop(self._jobs.get(), tell, self.environment.events.request.fire).run()
