"""The manual's pages, as Markdown's parser reads them."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.conftest import ROOT


class Example(NamedTuple):
    """One shell command, or a whole block in another language."""

    language: str
    text: str
    output: str | None = None
    """What a `console` block shows below the command."""


@dataclass(frozen=True)
class Page:
    path: Path

    def __str__(self):
        return self.path.name

    @cached_property
    def _tokens(self):
        return MarkdownIt().enable("table").parse(self.path.read_text(encoding="utf-8"))

    def _inline(self, kind):
        return [child for token in self._tokens for child in token.children or () if child.type == kind]

    @property
    def examples(self):
        found = []
        for block in (token for token in self._tokens if token.type == "fence"):
            text = block.content.replace("\\\n", "")
            if block.info == "sh":
                found += (Example("sh", line) for line in text.splitlines() if line.strip()[:1] not in ("", "#"))
            elif block.info == "console":
                found += (Example("sh", *each.split("\n", 1)) for each in re.split(r"(?m)^\$ ", text)[1:])
            else:
                found.append(Example(block.info, block.content))
        return found

    @property
    def code(self):
        """What stands between backticks in its text."""
        return [each.content for each in self._inline("code_inline")]

    @property
    def links(self):
        """To the project's own files."""
        targets = [each.attrs["href"] for each in self._inline("link_open")]
        return [each for each in targets + [each.attrs["src"] for each in self._inline("image")] if "://" not in each]

    @property
    def anchors(self):
        """As GitHub makes them."""
        titles = (self._tokens[at + 1].content for at, token in enumerate(self._tokens) if token.type == "heading_open")
        return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


README = Page(ROOT / "README.md")
PAGES = [README, *map(Page, sorted(ROOT.glob("docs/*.md")))]
