"""The encoder's last hidden states, with each token's place in the text."""

from collections.abc import Sequence

import numpy as np

from tritonpack_ensemble.manifest import Limits
from tritonpack_ensemble.sequences import Columns, Floats, Note, Tensors, Tokenized
from tritonpack_ensemble.tasks.base import TRUNCATED, Output, Task, column, truncated_column


class Features(Task):
    limits = Limits(rows=256)  # Every row is padded to the longest, with a vector for each token.

    def outputs(self) -> tuple[Output, ...]:
        states, offsets = Output("hidden_states", "FP32", (-1, -1)), Output("offsets", "INT32", (-1, 2))
        return states, offsets, Output("length", "INT32"), TRUNCATED

    def tokenize(self, columns: Columns) -> Tokenized:
        frame, tokenized = self.tokenizer.single, Tokenized([], [])
        room = self.behaviour.max_tokens - frame.size
        for encoding in self.tokenizer.encodings(columns["text"]):
            kept = self.tokenizer.kept(len(encoding), room)
            offsets = [(0, 0)] * frame.lead + encoding.offsets[kept] + [(0, 0)] * (frame.size - frame.lead)
            tokenized.sequences.append(frame.around(encoding.ids[kept]))
            tokenized.notes.append(Note(len(encoding) > room, offsets=offsets))
        return tokenized

    def decode(self, states: Floats, notes: Sequence[Note]) -> Tensors:
        lengths = column((len(note.offsets) for note in notes), np.int32)
        real = np.arange(lengths.max()) < lengths
        hidden, offsets = np.zeros((*real.shape, states.shape[1]), np.float32), np.zeros((*real.shape, 2), np.int32)
        hidden[real] = states
        offsets[real] = [span for note in notes for span in note.offsets]
        return {"hidden_states": hidden, "offsets": offsets, "length": lengths, "truncated": truncated_column(notes)}
