"""What a generator is told, and what it tells back. Neither holds the key, since both may cross a network."""

from typing import TypedDict

from pydantic import BaseModel

from tritonpack_loadtest.records import Row
from tritonpack_loadtest.settings import LoadTest


class Job(BaseModel, frozen=True):
    test: LoadTest
    inputs: list[dict[str, str]]
    share: int = 0
    shares: int = 1
    """Generators take the schedule's requests in turn."""


class Update(TypedDict):
    """Sent as the schedule starts, then several times a second."""

    rows: list[Row]
    done: bool
