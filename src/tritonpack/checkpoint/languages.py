"""The languages that a translator is built for, and the prefix that tells it so."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from tritonpack.errors import CheckpointError


@dataclass(frozen=True)
class TranslatorChoices:
    """What the user chose for a translator. None leaves a choice to the checkpoint."""

    source_language: str | None = None
    target_language: str | None = None
    prefix: str | None = None
    beams: int | None = None


class Direction(NamedTuple):
    """A language that is not known is empty."""

    source: str
    target: str
    prefix: str


def read_direction(config: Any, tokenizer: Any, chosen: TranslatorChoices) -> Direction:
    source, target = _language(chosen.source_language), _language(chosen.target_language)
    if chosen.prefix is not None:
        return Direction(source, target, chosen.prefix)
    if config.model_type == "marian":
        return _marian(tokenizer, source, target, chosen.target_language)
    return _t5(getattr(config, "task_specific_params", None) or {}, source, target)


def _language(code: str | None) -> str:
    """The shortest code for the language: `de` for `de-AT`, `deu` and `German`."""
    from babel.core import get_global

    plain = (code or "").strip().lower()
    named = next((short for short, name in _names().items() if name.lower() == plain), None)
    first = re.split("[-_]", named or plain)[0]
    return get_global("language_aliases").get(first, first).partition("_")[0]


def _names() -> dict[str, str]:
    from babel import Locale

    return dict(Locale("en").languages)


def _t5(tasks: dict[str, Any], source: str, target: str) -> Direction:
    listed = [
        Direction(_language(pair[1]), _language(pair[2]), settings.get("prefix") or "")
        for name, settings in tasks.items()
        if (pair := re.fullmatch(r"translation_(.+)_to_(.+)", name))
    ]
    fitting = [each for each in listed if source in ("", each.source) and target in ("", each.target)]
    if len(fitting) == 1:
        return fitting[0]
    own = "If the model was trained with a prefix of its own, give --prefix TEXT, or --prefix '' for none."
    pairs = f"This checkpoint lists {', '.join(f'{each.source} to {each.target}' for each in listed)}. " * bool(listed)
    if fitting or not (listed or (source and target)):
        raise CheckpointError(
            f"T5 must be told what to translate. {pairs}Add, say, --source-language en --target-language de. {own}"
        )
    if unknown := [code for code in (source, target) if code and code not in _names()]:
        raise CheckpointError(f"There is no language {unknown[0]!r}. Give an ISO 639 code, such as en or de.")
    usual = f"translate {_names().get(source, 'English')} to {_names().get(target, 'German')}: "
    if listed:
        raise CheckpointError(
            f"{pairs}It does not list {source or 'any language'} to {target or 'any language'}. Choose one of its "
            f"pairs, or if it has learned another, give that pair's prefix, as in --prefix {usual!r}."
        )
    return Direction(source, target, usual)


def _single(stated: str | None) -> str:
    """Empty where a Marian model names a family of languages, a list, or `mul` for many."""
    code = _language(stated)
    return code if code in _names() and code != "mul" and "+" not in (stated or "") else ""


def _marian(tokenizer: Any, source: str, target: str, typed: str | None) -> Direction:
    codes = [token[2:-2] for token in tokenizer.encoder if re.fullmatch(">>.+<<", token)]
    own_source, own_target = _single(tokenizer.source_lang), _single(tokenizer.target_lang)
    if not codes:
        if (source and own_source not in ("", source)) or (target and own_target not in ("", target)):
            raise CheckpointError(
                f"This model translates {tokenizer.source_lang} to {tokenizer.target_lang}. "
                "Leave out --source-language and --target-language, or use a model for those languages."
            )
        return Direction(source or own_source, target or own_target, "")
    exact = [code for code in codes if code.lower() == (typed or "").lower().replace("-", "_")]
    alike = [code for code in codes if target and _language(code) == target]
    fitting = exact or [code for code in alike if "_" not in code] or alike
    if len(fitting) != 1:
        known = ", ".join(sorted(fitting or codes))
        raise CheckpointError(f"This model writes several languages. Give --target-language one of: {known}.")
    return Direction(source or own_source, _language(fitting[0]), f">>{fitting[0]}<< ")
