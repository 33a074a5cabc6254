"""Versions as people type them, and as they are compared."""

import re
from collections.abc import Iterable
from functools import cache

Version = tuple[int, ...]

EXAMPLES = {
    "driver": "535 or 535.104.05",
    "cuda": "11.8 or cu118",
    "cudnn": "9 or 8.9.2",
    "tensorrt": "10.11",
    "onnxruntime": "1.20.1",
    "torch": "2.3.1 or 2.3.1+cu118",
    "triton": "25.06 or 2.59",
}
_TYPED = re.compile(
    r"(?:\S*:)?(?:[a-z][a-z_ -]*=*)?(?P<numbers>\d{1,9}(?:\.\d{1,9})*)"
    r"(?:\.[x*]|\.post\d+)?(?:-py3)?(?:\+(?P<build>\w+))?",
    re.ASCII,
)


@cache
def numbers(text: str | None) -> Version:
    """The leading numbers of a version that software reports: 2.10.0a0+b4e4 is (2, 10, 0)."""
    found = re.match(r"\d{1,9}(?:\.\d{1,9})*", text or "", re.ASCII)
    return tuple(map(int, found[0].split("."))) if found else ()


def major(text: str | None) -> int:
    return next(iter(numbers(text)), 0)


def library_major(name: str) -> int:
    return major(name.partition(".so.")[2])


def dotted(version: Iterable[int]) -> str:
    return ".".join(map(str, version))


def agree(one: str, other: str) -> bool:
    """Whether the two are equal as far as both go: 12 agrees with 12.4.1."""
    return all(a == b for a, b in zip(numbers(one), numbers(other), strict=False))


def cudnn_from_number(number: int) -> str:
    """What cudnnGetVersion returns. The major version gained a digit with 9."""
    first, rest = divmod(number, 10000 if number >= 90000 else 1000)
    return dotted((first, *divmod(rest, 100)))


def tidy(part: str, typed: str) -> str | None:
    """`cu118` is 11.8, `R535` is 535, and an image's name is its tag. PyTorch keeps its `+cu118` or `+cpu`."""
    found = _TYPED.fullmatch(typed.strip().lower())
    if not found:
        return None
    text, build = found["numbers"], found["build"]
    if part == "cuda" and text.isdigit() and len(text) == 3:
        text = f"{text[:2]}.{text[2]}"
    if part == "cudnn" and text.isdigit() and len(text) >= 4:
        text = cudnn_from_number(int(text))
    if build and (part != "torch" or not re.fullmatch(r"cpu|cu\d{3}", build)):
        return None
    return f"{text}+{build}" if build else text
