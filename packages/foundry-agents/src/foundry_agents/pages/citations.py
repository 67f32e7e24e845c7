"""The text that a citation opens, with the passages that a search found marked in it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from ..session import Foundry
from ..settings import offline_folder

CONTEXT_CHARACTERS = 50_000  # kept of each long stretch without a passage
GAP = "\n\n(…)\n\n"


@dataclass(frozen=True)
class Part:
    """A stretch of a document. The `closest` is the line of a passage that the page opens at."""

    text: str
    kind: Literal["context", "passage", "closest"] = "context"


def offline_page(foundry: Foundry, url: str) -> str:
    """The text that the emulator's web search has for an address, if it has any."""
    from foundry_emulator.tools import web_search  # a deployed app has no emulator

    folder = offline_folder(foundry.project.root, foundry.settings.values)
    return web_search.offline_page(folder, url) or ""


def mark(text: str, passages: Sequence[str]) -> list[Part]:
    """Split the text at the passages. Spacing is ignored, since each extractor has its own."""
    words = list(re.finditer(r"\S+", text))
    starts = [0, *accumulate(len(word[0]) for word in words)]
    squeezed = "".join(word[0] for word in words)
    spans = []
    for passage in passages:
        wanted = "".join(passage.split())
        position = squeezed.find(wanted)
        if wanted and position >= 0:
            first = words[bisect_right(starts, position) - 1]
            last = words[bisect_left(starts, position + len(wanted)) - 1]
            spans.append((first.start(), last.end()))

    parts = []
    done = 0
    for start, end in sorted(spans):
        start = max(start, done)  # neighbouring passages overlap
        parts.append(_context(text[done:start]))
        parts.append(Part(text[start:end], "passage"))
        done = max(end, done)
    return [*parts, _context(text[done:])]


def mark_closest(parts: Sequence[Part], answer: str) -> list[Part]:
    """Single out the line that shares most words with the answer, as a passage can fill pages."""
    said = _words(answer)
    lines = [
        (number, line)
        for number, part in enumerate(parts)
        if part.kind == "passage"
        for line in part.text.splitlines()
        if line.strip()
    ]
    if not lines:
        return list(parts)
    number, line = max(lines, key=lambda entry: len(said & _words(entry[1])))
    before, _, after = parts[number].text.partition(line)
    split = [Part(before, "passage"), Part(line, "closest"), Part(after, "passage")]
    return [*parts[:number], *split, *parts[number + 1 :]]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _context(text: str) -> Part:
    if len(text) <= 2 * CONTEXT_CHARACTERS:
        return Part(text)
    return Part(text[:CONTEXT_CHARACTERS] + GAP + text[-CONTEXT_CHARACTERS:])
