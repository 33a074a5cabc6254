"""Which of a model's versions is live, and which were.

It ends the model's own config, as a comment, so that replacing that one file changes all of it or nothing.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, Self

from pydantic import ValidationError

from tritonpack_ensemble.manifest import Record

Standing = Literal["live", "previous", "waiting", "rolled back", "old"]
_MARK = "# History: "
_LIVE = re.compile(r"^\s*versions:\s*\[?\s*([0-9]+)", re.MULTILINE)
_COMMENT = re.compile(f"^{_MARK}(.*)", re.MULTILINE)


class History(Record):
    live: int | None = None
    earlier: tuple[int, ...] = ()
    """Where rollbacks lead, from the end."""
    left: tuple[int, ...] = ()
    """Those that were rolled back from."""
    highest: int = 0
    """Of all the numbers ever given out, so that a pruned one is not given again."""

    @staticmethod
    def read(config: str, numbers: Sequence[int]) -> "History":
        """Only versions that are still there, which `numbers` lists in order, are part of it."""
        policy, comment = _LIVE.search(config), _COMMENT.search(config)
        live = int(policy[1]) if policy else 0
        stated = History(earlier=tuple(number for number in numbers if number < live))
        with suppress(ValidationError):  # An edited comment must not keep a model from serving.
            stated = History.model_validate_json(comment[1]) if comment else stated
        return History(
            live=live if live in numbers else None,
            earlier=tuple(number for number in stated.earlier if number in numbers and number != live),
            left=tuple(number for number in stated.left if number in numbers),
            highest=max([stated.highest, *numbers]),
        )

    def comment(self) -> str:
        return f"{_MARK}{self.model_dump_json(exclude={'live'})}\n" if self.highest > 1 else ""

    @property
    def previous(self) -> int | None:
        return self.earlier[-1] if self.earlier else None

    def promoted(self, number: int) -> Self:
        earlier = tuple(each for each in (*self.earlier, self.live) if each and each != number)
        left = tuple(each for each in self.left if each != number)
        highest = max(self.highest, number)
        return self.model_copy(update={"live": number, "earlier": earlier, "left": left, "highest": highest})

    def rolled_back(self) -> Self:
        """The version that is left is not one to go back to, so a second rollback goes further back."""
        left = tuple(filter(None, (*self.left, self.live)))
        return self.model_copy(update={"live": self.previous, "earlier": self.earlier[:-1], "left": left})

    def standing(self, number: int) -> Standing:
        if number in (self.live, self.previous):
            return "live" if number == self.live else "previous"
        if number in self.left:
            return "rolled back"
        return "waiting" if number > max((self.live or 0, *self.earlier, *self.left)) else "old"
