"""The load test's flags, on Locust's command line and web page."""

from locust.argument_parser import LocustArgumentParser
from locust.env import Environment

from tritonpack_client import BadInput
from tritonpack_client.endpoint import DEFAULT_URL
from tritonpack_loadtest.gate import Flags, Gate

_FIELDS = {name: field for name, field in Flags.model_fields.items() if name != "url"}  # Locust's --host is the URL.
_ON_THE_PAGE = ("model", "shape", "rate", "duration", "p99_ms", "error_rate")


def add_options(parser: LocustArgumentParser) -> None:
    for name, field in _FIELDS.items():
        # The page sends back strings, and an empty one for a field that was left alone.
        flag = f"--{name.replace('_', '-')}"
        parser.add_argument(flag, default="", help=field.description, include_in_web_ui=name in _ON_THE_PAGE)
    # Locust listens on every interface, with no password, and the master sends the samples to any worker that joins.
    parser.set_defaults(web_host="127.0.0.1", master_bind_host="127.0.0.1", host=DEFAULT_URL)


def read_options(environment: Environment) -> Gate:
    flags = {name: getattr(environment.parsed_options, name) or None for name in _FIELDS}
    if not flags["model"]:
        raise BadInput("No model was named. Give --model NAME, or fill it in under the page's custom parameters.")
    return Gate.of(**flags, url=environment.host)
