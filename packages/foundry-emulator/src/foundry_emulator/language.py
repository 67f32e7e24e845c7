"""Just enough English for keyword search and the stand-in model."""

import math
import re
from collections import Counter
from functools import lru_cache

import Stemmer  # type: ignore[import-not-found]

STOP_WORDS = frozenset(
    """
    a about also am an and any are as at be been but by can could d did do does for from get give
    had has have he hello her hi him his how i if in into is it its know let ll m me my need no not
    of on one or our please re s she should show so some t tell than thanks that the their them
    then there these they this to up us use ve was we were what when where whether which who why
    will with would you your
    """.split()  # noqa: SIM905
)
LONG_PARAGRAPH = 700


def words(text: str) -> list[str]:
    """Lower-case words, with snake_case and camelCase taken apart."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    """What the forms of a word have in common."""
    # A stemmer keeps state while it works, so threads cannot share one.
    return str(Stemmer.Stemmer("english").stemWord(word))


def stems(text: str) -> set[str]:
    """The stems of the words that carry meaning."""
    return {stem(word) for word in words(text) if word not in STOP_WORDS}


def paragraphs(text: str) -> list[str]:
    """Each paragraph with the headings above it. A long one is split into its sentences."""
    text = text.replace("\r\n", "\n")
    text = re.sub(r"^(#+ .*)\n\s*\n", r"\1\n", text, flags=re.MULTILINE)
    found = []
    for paragraph in re.split(r"\n\s*\n", text.strip()):
        if len(paragraph) > LONG_PARAGRAPH:
            found += re.split(r"(?<=[.!?])\s+", paragraph)
        else:
            found.append(paragraph)
    return found


def rank(texts: list[str], query: str) -> dict[int, float]:
    """The position and score of each text that shares a word with the query, the best first."""
    wanted = stems(query)
    shared = [wanted & stems(text) for text in texts]
    frequency = Counter(word for found in shared for word in found)
    scores = {
        position: math.fsum(math.log(1 + len(texts) / frequency[word]) for word in found)
        for position, found in enumerate(shared)
        if found
    }
    return dict(sorted(scores.items(), key=lambda entry: -entry[1]))
