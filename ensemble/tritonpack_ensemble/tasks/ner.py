"""Named entities in a text of any length, grouped as transformers' `first` strategy groups them."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from tokenizers import Encoding

from tritonpack_ensemble.sequences import Columns, Floats, Note, Tensors, Tokenized, Window
from tritonpack_ensemble.tasks.base import Output, Task, by_window, softmax, text_column


class Ner(Task):
    def outputs(self) -> tuple[Output, ...]:
        return (Output("entities", "STRING"),)

    def tokenize(self, columns: Columns) -> Tokenized:
        tokenized = Tokenized([], [])
        for text, encoding in zip(columns["text"], self.tokenizer.encodings(columns["text"]), strict=True):
            sequences, windows = self.tokenizer.windows(encoding.ids)
            tokenized.sequences.extend(sequences)
            tokenized.notes.append(Note(False, text, encoding.offsets, self._word_starts(text, encoding), windows))
        return tokenized

    def _word_starts(self, text: str, encoding: Encoding) -> list[int]:
        """transformers' rule: a word piece is known by its mark, and other tokens by the lack of a space before."""
        marked, unknown = self._vocabulary_facts
        tokens = zip(encoding.ids, encoding.tokens, encoding.offsets, strict=True)
        return [
            place
            for place, (number, token, (start, end)) in enumerate(tokens)
            if not place
            or number == unknown
            or (len(token) == end - start if marked else not start or " " in text[start - 1 : start + 1])
        ]

    @cached_property
    def _vocabulary_facts(self) -> tuple[bool, int | None]:
        backend = self.tokenizer.backend
        unknown = backend.token_to_id(getattr(backend.model, "unk_token", None) or "<unk>")
        return bool(getattr(backend.model, "continuing_subword_prefix", None)), unknown

    @cached_property
    def _tags(self) -> list[tuple[bool, str]]:
        """For each class, whether it begins an entity, and the entity's label."""
        return [(tag.startswith("B-"), tag[2:] if tag[:2] in ("B-", "I-") else tag) for tag in self.behaviour.labels]

    def decode(self, states: Floats, notes: Sequence[Note]) -> Tensors:
        rows = (list(self._entities(note, _stitch(windows))) for note, windows in by_window(softmax(states), notes))
        return {"entities": text_column(json.dumps(row, ensure_ascii=False) for row in rows)}

    def _entities(self, note: Note, scores: Floats) -> Iterator[dict[str, str | int | float]]:
        by_word = scores[list(note.word_starts)]
        classes, best = by_word.argmax(-1).tolist(), by_word.max(-1).tolist()
        bounds, first = [*note.word_starts, len(note.offsets)], 0
        for word in range(1, len(classes) + 1):
            label = self._tags[classes[first]][1]
            if word < len(classes) and self._tags[classes[word]] == (False, label):
                continue
            if label != "O":
                start, end = note.offsets[bounds[first]][0], note.offsets[bounds[word] - 1][1]
                yield {
                    "label": self.behaviour.labels[classes[first]].split("-", 1)[-1],
                    "text": note.text[start:end],
                    "start": start,
                    "end": end,
                    "score": sum(best[first:word]) / (word - first),
                }
            first = word


def _stitch(windows: list[tuple[Window, Floats]]) -> Floats:
    """Each token's scores, from the window in which it lies farther from the edge."""
    parts, start = [], 0
    for place, (window, scores) in enumerate(windows, 1):
        end = window.first + window.size
        if place < len(windows):
            end = (end + windows[place][0].first) // 2
        parts.append(scores[window.lead + start - window.first : window.lead + end - window.first])
        start = end
    return np.concatenate(parts)
