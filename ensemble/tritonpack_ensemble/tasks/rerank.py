"""The relevance of a passage to a query, from a cross-encoder."""

from collections.abc import Sequence

from tritonpack_ensemble.sequences import Columns, Floats, Note, Tensors, Tokenized
from tritonpack_ensemble.tasks.base import ACTIVATIONS, FOR_CUT_TEXTS, TRUNCATED, Output, Task, truncated_column


class Rerank(Task):
    required = ("text", "text_pair")
    limits = FOR_CUT_TEXTS

    def outputs(self) -> tuple[Output, ...]:
        return Output("score", "FP32"), TRUNCATED

    def tokenize(self, columns: Columns) -> Tokenized:
        queries = [self.behaviour.default_prompt + query for query in columns["text"]]
        return Tokenized.of(self.tokenizer.cut_pairs(queries, columns["text_pair"]))

    def decode(self, states: Floats, notes: Sequence[Note]) -> Tensors:
        return {"score": ACTIVATIONS[self.behaviour.activation](states), "truncated": truncated_column(notes)}
