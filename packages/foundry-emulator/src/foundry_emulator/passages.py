"""How a text is cut into passages, how they are shown to a model, and how it cites them.

A small model ignores a request to cite, but copies a source that follows the words it uses. So
each paragraph ends with its passage's marker.
"""

import re

from pydantic_core import from_json

from .store import dump

CHARACTERS_PER_TOKEN = 4
PASSAGES_SHOWN = 5  # of a search's results; local models have small context windows
LABEL = r"\**Source\**:\** "
# Models write `(Source: doc1)`, `**Source:** doc1`, `[doc1]` or a bare `doc1`, but a file called
# doc1.pdf is no marker. The group is the number of the passage, from 1.
MARKER = re.compile(
    rf"(?:(?: ?\()?{LABEL}\[?|[\[(]|(?<![\w./-]))doc(\d{{1,4}})(?![\w/-]|\.\w)[\])]?"
)
# An ending that could become a marker: the last word, with any label before it.
PARTIAL_MARKER = re.compile(rf"(?: ?\(?{LABEL})? ?\S{{0,40}}\Z")
PARAGRAPH_END = re.compile(r"(?<=[.!?])(?=\n\n)|\Z")
HOW_TO_CITE = "Answer briefly. After each fact, write its source in brackets, as above."


def split(text: str, tokens: int, overlap: int) -> list[str]:
    """Overlapping passages of at most about `tokens`, cut between paragraphs, lines or words."""
    size = tokens * CHARACTERS_PER_TOKEN
    if len(text) <= size:
        return [text]

    from semchunk.semchunk import chunk

    shared = overlap * CHARACTERS_PER_TOKEN
    passages = chunk(text, size, len, memoize=False, overlap=shared)
    return [str(passage) for passage in passages]


def describe_search(subject: str) -> str:
    """The description of a tool that searches `subject`, such as "the documents"."""
    return f"Search {subject}."


def show_passages(texts: list[str], first_number: int) -> str:
    """What a search returns to the model."""
    numbered = enumerate(texts, first_number)
    marked = [PARAGRAPH_END.sub(f" (Source: doc{n})", text.strip()) for n, text in numbered]
    return dump({"results": marked, "instructions": HOW_TO_CITE})


def read_passages(shown: str) -> dict[str, str]:
    """The texts that `show_passages` was given, each under a marker that cites it."""
    passages = {}
    for text in from_json(shown)["results"]:
        marker = list(MARKER.finditer(text))[-1]
        passages[f"[doc{marker[1]}]"] = text.replace(marker[0], "")
    return passages
