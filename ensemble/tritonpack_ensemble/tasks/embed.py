"""Sentence embeddings: a prompt, the encoder's pooled output, then the checkpoint's further stages."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tritonpack_ensemble.errors import InvalidInput
from tritonpack_ensemble.manifest import DENSE
from tritonpack_ensemble.sequences import Columns, Floats, Note, Tensors, Tokenized
from tritonpack_ensemble.tasks.base import ACTIVATIONS, FOR_CUT_TEXTS, TRUNCATED, Output, Task, truncated_column


class Embed(Task):
    optional = ("prompt_name",)
    limits = FOR_CUT_TEXTS

    def outputs(self) -> tuple[Output, ...]:
        return Output("embedding", "FP32", (-1,)), TRUNCATED

    def tokenize(self, columns: Columns) -> Tokenized:
        texts = columns["text"]
        prompts = [self._prompt(name) for name in columns.get("prompt_name") or [""] * len(texts)]
        cut = self.tokenizer.cut([prompt + text for prompt, text in zip(prompts, texts, strict=True)])
        if not self.behaviour.pool_prompt:
            unpooled = {prompt: self._unpooled(prompt) for prompt in set(prompts)}
            cut = [(each._replace(prompt=unpooled[p]), lost) for p, (each, lost) in zip(prompts, cut, strict=True)]
        return Tokenized.of(cut)

    def _prompt(self, name: str) -> str:
        if not name:
            return self.behaviour.default_prompt
        if name not in self.behaviour.prompts:
            raise InvalidInput(f"Unknown `prompt_name`. Use one of: {', '.join(sorted(self.behaviour.prompts))}.")
        return self.behaviour.prompts[name]

    def _unpooled(self, prompt: str) -> int:
        return self.tokenizer.single.lead + len(self.tokenizer.ids([prompt])[0]) if prompt else 0

    @cached_property
    def _dense(self) -> dict[str, Floats]:
        with np.load(self.version.checked(DENSE, self.manifest)) as stored:
            return dict(stored)

    def decode(self, states: Floats, notes: Sequence[Note]) -> Tensors:
        for place, stage in enumerate(self.behaviour.stages):
            if stage.kind == "dense":
                product = states @ self._dense[f"{place}.weight"] + self._dense[f"{place}.bias"]
                states = ACTIVATIONS[stage.activation](product)
            elif stage.kind == "normalize":
                states = states / np.maximum(np.sqrt((states * states).sum(-1, keepdims=True)), np.float32(1e-12))
            else:
                states = np.ascontiguousarray(states[:, : stage.size])
        return {"embedding": states, "truncated": truncated_column(notes)}
