"""Texts to token sequences, cut and framed as the reference library does it."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import tokenizers

from tritonpack_ensemble.sequences import Tokens, Window

_CHARACTERS_A_TOKEN = 8
"""A generous guess at how much of a long text fills the model."""


class Frame:
    """The special tokens that go before, between and after one text or two."""

    def __init__(self, example: tokenizers.Encoding) -> None:
        self._parts: list[list[int]] = [[]]
        self._typed_part = None
        cells = zip(example.special_tokens_mask, example.ids, example.type_ids, strict=True)
        for special, run in groupby(cells, key=lambda cell: cell[0]):
            _, ids, types = zip(*run, strict=True)
            if special:
                self._parts[-1] = list(ids)
            else:
                if types[0]:
                    self._typed_part = len(self._parts) - 1
                self._parts.append([])
        self.size = sum(map(len, self._parts))
        self.lead = self.size - len(self._parts[-1])
        """How many special tokens come before the last text."""

    def around(self, *texts: list[int]) -> Tokens:
        ids, second = self._parts[0].copy(), None
        for place, (text, after) in enumerate(zip(texts, self._parts[1:], strict=True)):
            if place == self._typed_part:
                second = len(ids)
            ids += text
            ids += after
        return Tokens(ids, len(ids) if second is None else second)


class Tokenizer:
    def __init__(self, file: Path, max_tokens: int, cut_left: bool) -> None:
        self.backend = tokenizers.Tokenizer.from_file(str(file))
        self._max_tokens, self._cut_left = max_tokens, cut_left
        self.single, self.pair = Frame(self.backend.encode("a")), Frame(self.backend.encode("a", "a"))

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        return [each.ids for each in self.backend.encode_batch_fast(texts, add_special_tokens=False)]

    def encodings(self, texts: Sequence[str]) -> list[tokenizers.Encoding]:
        """With offsets, which take longer."""
        return self.backend.encode_batch(texts, add_special_tokens=False)

    def kept(self, length: int, room: int) -> slice:
        return slice(max(0, length - room), None) if self._cut_left else slice(room)

    def _enough_ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's ids, or at least more of them than fit. What cannot fit is not even tokenized."""
        enough = self._max_tokens * _CHARACTERS_A_TOKEN
        heads = [text if len(text) <= enough or self._cut_left else _to_a_space(text, enough) for text in texts]
        return [
            self.ids([text])[0] if len(head) < len(text) and len(ids) <= self._max_tokens else ids
            for text, head, ids in zip(texts, heads, self.ids(heads), strict=True)
        ]

    def cut(self, texts: Sequence[str]) -> list[tuple[Tokens, bool]]:
        """Each text's sequence, and whether some of the text is left out of it."""
        room = self._max_tokens - self.single.size
        return [
            (self.single.around(ids[self.kept(len(ids), room)]), len(ids) > room) for ids in self._enough_ids(texts)
        ]

    def cut_pairs(self, firsts: Sequence[str], seconds: Sequence[str]) -> list[tuple[Tokens, bool]]:
        """The `longest_first` strategy: the shorter text keeps up to half of the room, and the longer the rest."""
        room, distinct = self._max_tokens - self.pair.size, list(dict.fromkeys([*firsts, *seconds]))
        ids, found = dict(zip(distinct, self._enough_ids(distinct), strict=True)), []
        for texts in zip(firsts, seconds, strict=True):
            first, second = (ids[text] for text in texts)
            if min(len(first), len(second)) > self._max_tokens:
                first, second = self.ids(texts)  # Only the whole texts say which is the longer.
            shorter, truncated = min(len(first), len(second), room // 2), len(first) + len(second) > room
            rooms = (room - shorter, shorter) if len(first) > len(second) else (shorter, room - shorter)
            parts = (part[self.kept(len(part), most)] for part, most in zip((first, second), rooms, strict=True))
            found.append((self.pair.around(*parts), truncated))
        return found

    def windows(self, ids: list[int], question: list[int] | None = None) -> tuple[list[Tokens], list[Window]]:
        """Overlapping sequences that cover all of `ids`, each after the question if there is one."""
        frame, before = (self.single, []) if question is None else (self.pair, [question])
        room = self._max_tokens - frame.size - len(question or ())
        overlap = min(self._max_tokens // 4, room // 2)
        sequences, windows = [], []
        for first in range(0, max(1, len(ids) - overlap), room - overlap):
            part = ids[first : first + room]
            sequences.append(frame.around(*before, part))
            windows.append(Window(first, len(part), frame.lead + len(question or ()), len(sequences[-1].ids)))
        return sequences, windows


def _to_a_space(text: str, least: int) -> str:
    """The text up to the end of a word, at or after `least` characters. Its tokens begin the whole text's."""
    end = text.find(" ", least)
    return text if end < 0 else text[:end].rstrip()
