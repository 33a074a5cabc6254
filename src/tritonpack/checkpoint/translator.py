"""What is read from a translator's checkpoint beyond its weights: how it behaves, and its vocabulary."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from tritonpack.checkpoint.config import serving_tokenizer
from tritonpack.checkpoint.generation import read_generation
from tritonpack.checkpoint.languages import TranslatorChoices, read_direction
from tritonpack.errors import CheckpointError
from tritonpack_ensemble.manifest import Behaviour
from tritonpack_ensemble.vocabulary import Pieces, Vocabulary

_LEAST_ROOM = 8


def written_tokens(config: Any) -> int:
    """The size of the decoder's vocabulary."""
    shared = getattr(config, "share_encoder_decoder_embeddings", True)
    return config.vocab_size if shared else config.decoder_vocab_size


def as_translator(
    behaviour: Behaviour, folder: Path, config: Any, tokenizer: Any, positions: int, chosen: TranslatorChoices
) -> Behaviour:
    generation = read_generation(folder, positions, written_tokens(config), chosen.beams)
    source, target, prefix = read_direction(config, tokenizer, chosen)
    if (taken := len(tokenizer(prefix).input_ids)) + _LEAST_ROOM > behaviour.max_tokens:
        raise CheckpointError(
            f"The prefix leaves no room for a sentence: it takes {taken} of {behaviour.max_tokens} tokens. "
            "Shorten --prefix, or raise --max-tokens."
        )
    fields = {"generation": generation, "default_prompt": prefix, "source_language": source, "target_language": target}
    return behaviour.model_copy(update=fields)


def serving_vocabulary(tokenizer: Any, config: Any) -> Vocabulary:
    fast, added = hasattr(tokenizer, "backend_tokenizer"), tokenizer.added_tokens_decoder.items()
    return Vocabulary(
        backend=serving_tokenizer(tokenizer, False).to_str() if fast else _pieces(tokenizer, written_tokens(config)),
        specials={token.content: number for number, token in added if token.special},
        end=tokenizer.eos_token_id,
        unknown=tokenizer.unk_token_id,
        clean_up=bool(tokenizer.clean_up_tokenization_spaces),
    )


def _pieces(tokenizer: Any, size: int) -> Pieces:
    if tokenizer.sp_model_kwargs:
        raise CheckpointError("The tokenizer's `sp_model_kwargs` are not supported. Save it without them.")
    written, skipped = [""] * size, set(tokenizer.all_special_tokens)
    # Decoding once makes the tokenizer choose the sentencepiece model that it decodes with.
    tokenizer.decode([])
    for number in range(size):
        with suppress(IndexError):  # A vocabulary that was padded to a round size has ids with no piece.
            written[number] = "" if (piece := tokenizer.convert_ids_to_tokens(number)) in skipped else piece
    codes = (token for token in tokenizer.encoder if token.startswith(">>") and token.endswith("<<"))
    return Pieces(
        source_model=tokenizer.spm_source.serialized_model_proto(),
        target_model=tokenizer.spm_target.serialized_model_proto() if tokenizer.separate_vocabs else None,
        ids=tokenizer.get_src_vocab(),
        whole=(*tokenizer.added_tokens_encoder, *codes),
        written=tuple(written),
    )
