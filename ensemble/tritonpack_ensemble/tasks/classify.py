"""Text classification, of one text or a pair."""

from collections.abc import Sequence

from tritonpack_ensemble.sequences import Columns, Floats, Note, Tensors, Tokenized
from tritonpack_ensemble.tasks.base import ACTIVATIONS, TRUNCATED, Output, Task, text_column, truncated_column


class Classify(Task):
    optional = ("text_pair",)

    def outputs(self) -> tuple[Output, ...]:
        scores = Output("scores", "FP32", (len(self.behaviour.labels),))
        return Output("label", "STRING"), Output("score", "FP32"), scores, TRUNCATED

    def tokenize(self, columns: Columns) -> Tokenized:
        texts, tokenizer = columns["text"], self.tokenizer
        # An empty second text is no second text, as in transformers' pipeline.
        pairs = columns.get("text_pair") or [""] * len(texts)
        singles = iter(tokenizer.cut([text for text, pair in zip(texts, pairs, strict=True) if not pair]))
        tokenized = Tokenized([], [])
        for text, pair in zip(texts, pairs, strict=True):
            if pair:
                sequence, truncated = tokenizer.cut_pair(*tokenizer.ids([text, pair]))
            else:
                ids, truncated = next(singles)
                sequence = tokenizer.single.around(ids)
            tokenized.sequences.append(sequence)
            tokenized.notes.append(Note(truncated))
        return tokenized

    def decode(self, states: Floats, notes: Sequence[Note]) -> Tensors:
        scores = ACTIVATIONS[self.behaviour.activation](states)
        return {
            "label": text_column(self.behaviour.labels[best] for best in states.argmax(-1).tolist()),
            "score": scores.max(-1, keepdims=True),
            "scores": scores,
            "truncated": truncated_column(notes),
        }
