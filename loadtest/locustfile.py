"""The load test under plain Locust, with its web page, its master and its workers.

    locust -f loadtest/locustfile.py --host http://127.0.0.1:8000 --model sentiment

docs/load-testing.md has the flags.
"""

from typing import Any

from locust import events
from locust.env import Environment
from locust.runners import MasterRunner, Runner, WorkerRunner

from tritonpack_loadtest.generator.coordinator import Coordinator
from tritonpack_loadtest.generator.options import add_options
from tritonpack_loadtest.generator.user import Callers


def take_roles(environment: Environment, runner: Runner, **_: Any) -> None:
    if not isinstance(runner, MasterRunner):
        Callers.listen(runner)
    if not isinstance(runner, WorkerRunner) and isinstance(environment.shape_class, Coordinator):
        environment.shape_class.listen(environment)


events.init_command_line_parser.add_listener(add_options)  # type: ignore[no-untyped-call]
events.init.add_listener(take_roles)  # type: ignore[no-untyped-call]
