"""An open-loop load test with a verdict. Locust runs in a process of its own, so importing this patches nothing."""

from tritonpack_loadtest.capacity import find_capacity
from tritonpack_loadtest.gate import Gate
from tritonpack_loadtest.records import Outcome, Record
from tritonpack_loadtest.report import Check, Report, Search
from tritonpack_loadtest.runner import run
from tritonpack_loadtest.settings import LoadTest
from tritonpack_loadtest.summary import Summary, percentile
from tritonpack_loadtest.trial import Result

__all__ = [
    "Check",
    "Gate",
    "LoadTest",
    "Outcome",
    "Record",
    "Report",
    "Result",
    "Search",
    "Summary",
    "find_capacity",
    "percentile",
    "run",
]
