"""What a model wrote, as both pages show it. Nothing in it can run, fetch or pose as other text."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from ..json_values import Json

LINK_SCHEMES = ("http://", "https://", "mailto:")
MADE_FILE_SCHEME = "sandbox:"  # how a model links to a file in its code interpreter
# With these, a value could read as something else to the person who approves it.
REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")


def as_text(value: Any) -> str:
    """A JSON value becomes text on the server, as JavaScript would round large numbers."""
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return REORDERING.sub(lambda found: ascii(found[0])[1:-1], text)


def show_citation(citation: Json, is_offline: bool) -> Json:
    """With no `url`, it opens the cited text. The emulator makes its addresses up."""
    is_link = not is_offline and _is_safe_link(citation.get("url", ""))
    return citation if is_link else citation | {"url": ""}


def _is_safe_link(url: str) -> bool:
    return url.lower().startswith(LINK_SCHEMES)


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return _is_safe_link(url) or url.startswith(MADE_FILE_SCHEME)


_parser = _Parser("js-default", {"html": False, "breaks": True}).disable("image")


@lru_cache(maxsize=64)  # the finished steps of a pipeline are shown again with each later word
def as_html(markdown: str) -> str:
    """Render Markdown. HTML in it stays text, and a picture becomes a link."""
    tokens = _parser.parse(markdown)
    _adjust(tokens)
    for token in tokens:
        if token.level == 0 and token.nesting == 1:
            token.attrs["dir"] = "auto"  # each block is laid out as its own language is written
    return str(_parser.renderer.render(tokens, _parser.options, {}))


def _adjust(tokens: Iterable[Token]) -> None:
    for token in tokens:
        if token.type == "link_open" and not _is_safe_link(str(token.attrs["href"])):
            token.attrs.clear()  # only its words stay; the file has a button of its own
        elif token.type == "link_open":
            token.attrs.update(target="_blank", rel="noopener noreferrer")
            token.attrs["title"] = token.attrs["href"]  # its text may claim to lead elsewhere
        if "style" in token.attrs:  # a column's alignment; the page's policy allows no style
            token.attrs["align"] = str(token.attrs.pop("style")).removeprefix("text-align:")
        _adjust(token.children or ())
