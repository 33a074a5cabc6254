"""The relevance of a passage to a query, from a cross-encoder."""

from collections.abc import Sequence

from tritonpack_ensemble.sequences import Columns, Floats, Note, Tensors, Tokenized
from tritonpack_ensemble.tasks.base import ACTIVATIONS, TRUNCATED, Output, Task, truncated_column


class Rerank(Task):
    required = ("text", "text_pair")

    def outputs(self) -> tuple[Output, ...]:
        return Output("score", "FP32"), TRUNCATED

    def tokenize(self, columns: Columns) -> Tokenized:
        queries = list(dict.fromkeys(columns["text"]))
        prompted = [self.behaviour.default_prompt + query for query in queries]
        query_ids = dict(zip(queries, self.tokenizer.ids(prompted), strict=True))
        passages = self.tokenizer.ids(columns["text_pair"])
        cut = [self.tokenizer.cut_pair(query_ids[q], ids) for q, ids in zip(columns["text"], passages, strict=True)]
        return Tokenized([sequence for sequence, _ in cut], [Note(truncated) for _, truncated in cut])

    def decode(self, states: Floats, notes: Sequence[Note]) -> Tensors:
        return {"score": ACTIVATIONS[self.behaviour.activation](states), "truncated": truncated_column(notes)}
