"""Text classification, of one text or a pair."""

from collections.abc import Sequence

from tritonpack_ensemble.sequences import Columns, Floats, Note, Tensors, Tokenized
from tritonpack_ensemble.tasks.base import (
    ACTIVATIONS,
    FOR_CUT_TEXTS,
    TRUNCATED,
    Output,
    Task,
    text_column,
    truncated_column,
)


class Classify(Task):
    optional = ("text_pair",)
    limits = FOR_CUT_TEXTS

    def outputs(self) -> tuple[Output, ...]:
        scores = Output("scores", "FP32", (len(self.behaviour.labels),))
        return Output("label", "STRING"), Output("score", "FP32"), scores, TRUNCATED

    def tokenize(self, columns: Columns) -> Tokenized:
        texts, pairs = columns["text"], columns.get("text_pair", ())
        cut = self.tokenizer.cut(texts)
        # An empty second text is no second text, as in transformers' pipeline.
        if paired := [row for row, pair in enumerate(pairs) if pair]:
            both = self.tokenizer.cut_pairs([texts[row] for row in paired], [pairs[row] for row in paired])
            for row, sequence in zip(paired, both, strict=True):
                cut[row] = sequence
        return Tokenized.of(cut)

    def decode(self, states: Floats, notes: Sequence[Note]) -> Tensors:
        scores = ACTIVATIONS[self.behaviour.activation](states)
        return {
            "label": text_column(self.behaviour.labels[best] for best in states.argmax(-1).tolist()),
            "score": scores.max(-1, keepdims=True),
            "scores": scores,
            "truncated": truncated_column(notes),
        }
