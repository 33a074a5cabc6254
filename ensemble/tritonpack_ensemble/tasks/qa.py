"""Extractive question answering over a context of any length."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tritonpack_ensemble.errors import InvalidInput
from tritonpack_ensemble.sequences import Columns, Floats, Note, Tensors, Tokenized, Window
from tritonpack_ensemble.tasks.base import Output, Task, by_window, column, softmax, text_column

ANSWER_TOKENS = 30


class _Span(NamedTuple):
    logit: float
    score: float
    start: int
    end: int


class Qa(Task):
    required = ("question", "context")

    def outputs(self) -> tuple[Output, ...]:
        return Output("answer", "STRING"), Output("score", "FP32"), Output("start", "INT32"), Output("end", "INT32")

    def tokenize(self, columns: Columns) -> Tokenized:
        contexts = list(dict.fromkeys(columns["context"]))
        encodings = dict(zip(contexts, self.tokenizer.encodings(contexts), strict=True))
        most = (self.behaviour.max_tokens - self.tokenizer.pair.size) * 3 // 4
        tokenized = Tokenized([], [])
        rows = zip(columns["question"], self.tokenizer.ids(columns["question"]), columns["context"], strict=True)
        for row, (asked, question, context) in enumerate(rows):
            if len(question) > most:
                raise InvalidInput(
                    f"Row {row}'s question has {len(question):,} tokens, and the limit is {most}. Shorten it."
                )
            encoding = encodings[context]
            ids, offsets = (encoding.ids, encoding.offsets) if asked.strip() and context.strip() else ([], [])
            sequences, windows = self.tokenizer.windows(ids, question)
            tokenized.sequences.extend(sequences)
            tokenized.notes.append(Note(False, context, offsets, (), windows))
        return tokenized

    def decode(self, states: Floats, notes: Sequence[Note]) -> Tensors:
        # Logits, unlike probabilities, can be compared between windows.
        spans = [max(_best(note, *window) for window in windows) for note, windows in by_window(states, notes)]
        return {
            "answer": text_column(note.text[span.start : span.end] for note, span in zip(notes, spans, strict=True)),
            "score": column((span.score for span in spans), np.float32),
            "start": column((span.start for span in spans), np.int32),
            "end": column((span.end for span in spans), np.int32),
        }


def _best(note: Note, window: Window, logits: Floats) -> _Span:
    if not window.size:
        return _Span(0.0, 0.0, 0, 0)
    # The first token is where a model points when it finds no answer, so it shares the probability.
    allowed = np.concatenate([logits[window.lead : window.lead + window.size], logits[:1]]).T
    starts, ends = allowed[:, :-1]
    lasts = np.minimum(np.arange(window.size)[:, None] + np.arange(ANSWER_TOKENS), window.size - 1)
    sums = starts[:, None] + ends[lasts]
    first, extent = divmod(int(sums.argmax()), ANSWER_TOKENS)
    last, chances = first + extent, softmax(allowed)
    start, end = note.offsets[window.first + first][0], note.offsets[window.first + last][1]
    return _Span(float(sums[first, extent]), float(chances[0, first] * chances[1, last]), start, end)
