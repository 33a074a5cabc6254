"""A checkpoint, read whole and checked, before any graph is written."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tritonpack.checkpoint.config import read_config, read_tokenizer, serving_tokenizer
from tritonpack.checkpoint.languages import TranslatorChoices
from tritonpack.checkpoint.purpose import (
    PURPOSES,
    Head,
    check_head,
    positions,
    positions_follow_padding,
    read_behaviour,
    stated_task,
)
from tritonpack.checkpoint.sentence import Modules
from tritonpack.checkpoint.source import Files, locate
from tritonpack.checkpoint.translator import as_translator, serving_vocabulary
from tritonpack.checkpoint.weights import Weights
from tritonpack.errors import CheckpointError
from tritonpack_ensemble.manifest import Behaviour, Role, Signature


@dataclass(frozen=True)
class Wanted:
    """Which model the user asked for, and what they chose in place of what its files say."""

    model: str
    revision: str | None = None
    task: str | None = None
    submodel: str = ""
    prompts: Mapping[str, str] = field(default_factory=dict)
    max_tokens: int | None = None
    source_language: str | None = None
    target_language: str | None = None
    prefix: str | None = None
    beams: int | None = None


@dataclass(frozen=True)
class Checkpoint:
    wanted: Wanted
    files: Files
    config: Any
    tokenizer: Any
    modules: Modules
    behaviour: Behaviour

    @property
    def head(self) -> Head | None:
        return PURPOSES[self.behaviour.task].head

    @property
    def token_types(self) -> int:
        """How many token types the model tells apart. The reference gives it none unless the tokenizer lists them."""
        given = "token_type_ids" in self.tokenizer.model_input_names
        return max(1, getattr(self.config, "type_vocab_size", 1)) if given else 1

    def tokenizer_file(self) -> str:
        """What a version keeps of the tokenizer."""
        if self.behaviour.generation:
            return serving_vocabulary(self.tokenizer, self.config).model_dump_json()
        return serving_tokenizer(self.tokenizer, self.modules.lower_case).to_str()

    def weights(self) -> Weights:
        return Weights(self.modules.encoder, self.wanted.submodel)

    @property
    def positions(self) -> int:
        return positions(self.config)

    def signature(self, packed: bool, inputs: dict[str, Role], outputs: tuple[str, ...], per_token: bool) -> Signature:
        return Signature(
            packed=packed,
            inputs=inputs,
            outputs=outputs,
            per_token=per_token,
            vocabulary=self.config.vocab_size,
            token_types=self.token_types,
            padding_id=self.config.pad_token_id or 0,
            positions_follow_padding=positions_follow_padding(self.config),
        )


def read_checkpoint(wanted: Wanted) -> Checkpoint:
    if wanted.task and wanted.task not in PURPOSES:
        raise CheckpointError(f"There is no task {wanted.task!r}. Use one of: {', '.join(PURPOSES)}.")
    files = locate(wanted.model, wanted.revision)
    modules = Modules.listed_in(files.folder)
    config = read_config(modules.encoder)
    tokenizer = read_tokenizer(modules.encoder)
    # An ONNX file with no head is nearly always a sentence embedder, shared without its module list.
    task = wanted.task or stated_task(config, modules) or ("embed" if files.onnx else "features")
    if not wanted.submodel:
        check_head(config, task)
    elif files.onnx:
        raise CheckpointError("--submodel picks tensors from a checkpoint, not from an ONNX file. Leave it out.")
    if len(tokenizer) > config.vocab_size:
        raise CheckpointError(
            f"The tokenizer has {len(tokenizer):,} tokens, and the model only {config.vocab_size:,}. "
            "Save the tokenizer that the model was trained with."
        )
    behaviour = read_behaviour(task, config, modules, tokenizer, wanted.prompts, wanted.max_tokens)
    chosen = TranslatorChoices(wanted.source_language, wanted.target_language, wanted.prefix, wanted.beams)
    if task == "translate":
        if files.onnx or wanted.submodel:
            raise CheckpointError("A translator cannot come from ONNX files or a --submodel. Give its own checkpoint.")
        behaviour = as_translator(behaviour, modules.encoder, config, tokenizer, positions(config), chosen)
    elif chosen != TranslatorChoices():
        raise CheckpointError(
            f"The languages, --prefix and --beams are for translate, and this model's task is {task}. Leave them out."
        )
    return Checkpoint(wanted, files, config, tokenizer, modules, behaviour)
