"""What the generator needs of a protocol."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from tritonpack_loadtest.records import Outcome

Reply: TypeAlias = tuple[Outcome, str]
"""With its status."""

TIMED_OUT: Reply = (Outcome.TIMEOUT, "")
NOT_AN_ANSWER: Reply = (Outcome.ERROR, "empty answer")


class Sender(Protocol):
    def encode(self, inputs: Mapping[str, str]) -> Any:
        """A request of one row. It is made before the clock starts, and may be sent many times."""

    def send(self, request: Any, seconds: float) -> Reply:
        """Tries once, for `seconds` at most. A retry would hide a failure."""

    def close(self) -> None: ...


def answer(shapes: Iterable[Sequence[int]]) -> Reply:
    """From the shapes of a successful reply's outputs. A server that returns nothing, quickly, must not pass."""
    has_row = [bool(shape and shape[0]) for shape in shapes]
    return (Outcome.OK, "") if has_row and all(has_row) else NOT_AN_ANSWER
