"""When a value that a case expects counts as found."""

import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from itertools import product, starmap
from typing import Any

from pydantic_core import to_json

# Models write typographic hyphens, minus signs and quotes where people type plain ones.
TYPOGRAPHY = str.maketrans("\u2010\u2011\u2013\u2212\u2018\u2019\u201c\u201d", "----''\"\"")
# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, and Korean joins its particles on.
UNSPACED = re.compile(
    r"(?!\d)[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
)
# Hebrew and Arabic may write a word with these or without.
VOWEL_POINT = r"[\u05b0-\u05bd\u05c1\u05c2\u064b-\u0652]"
# `\w` lacks those, accents that stand alone, and the vowel signs of Indic scripts.
IN_WORD = rf"(?:[^\W_]|{VOWEL_POINT}|[\u0300-\u036f\u0900-\u0963\u0980-\u09e3\u0a00-\u0dff])"
LETTER = r"[^\W\d_]"
WORD_START = f"(?<!{IN_WORD})"
WORD_END = rf"(?!{VOWEL_POINT}*+{IN_WORD}|'t\b)"  # "can" is not in "can't"
NUMBER_START = r"(?<!\d)(?<!\d[.,:])(?<!^-)(?<!\W-)"
NUMBER_END = r"(?!\d|[.,:]\d*[1-9]|,\d{3})"
NUMBER = r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d{1,3})?"

Search = Callable[[str, str], bool]  # whether a text holds a part


def contains(text: str, part: str) -> bool:
    """Whether `part` stands whole in `text`: "no" is not in "not", nor 25 in 125, 25.5 or -25."""
    text, part = _with_word_breaks(_plain(text)), _with_word_breaks(_plain(part))
    if not part:
        return False
    start = _edge(part[0], NUMBER_START, WORD_START)
    end = _edge(part[-1], NUMBER_END, WORD_END)
    places = (found.start() for found in re.finditer(f"(?={re.escape(part)})", text))
    return any(start.match(text, place) and end.match(text, place + len(part)) for place in places)


def _edge(character: str, of_number: str, of_word: str) -> re.Pattern[str]:
    """What has to hold beside a part's first or last character."""
    if character.isdigit():
        return re.compile(of_number)
    return re.compile(of_word if re.match(IN_WORD, character) else "")


def may_contain(text: str, part: str) -> bool:
    """Whether a reader could find `part` in `text`. This is the test for what must not be there.

    A number counts unless a digit touches it, however its thousands are grouped. A word counts
    with an ending, and words count whatever markup or hyphens are between them.
    """
    if contains(text, part):
        return True
    text, part = _without_markup(text), _without_markup(part).rstrip(".")
    # Both forms, since a number that is made bare can run into its neighbour, as in "85000,120".
    forms = product({text, _bare_numbers(text)}, {part, _bare_numbers(part)})
    return any(starmap(_stands_in, forms))


def _stands_in(text: str, part: str) -> bool:
    if not part:
        return False
    text, part = _with_word_breaks(text), _with_word_breaks(part)
    pattern = re.sub(r"(?<=\d)(?=(\d{3})+(?!\d))", "[ ,.']?", re.escape(part))
    pattern = re.sub(r"(?<=\d)\\\.(?=\d)", "[.,]", pattern)
    if part[0].isdigit():
        pattern = rf"(?<!\d)((?<!\d[.,:])0+)?{pattern}"  # zeros may pad it
    elif re.match(LETTER, part[0]):
        pattern = f"(?<!{LETTER}){pattern}"
    if part[-1].isdigit():
        pattern += r"(?!\d)"
    elif re.match(LETTER, part[-1]):
        # A short word with an ending is mostly another word, as "car" and "card" are.
        ending = "(s|es|d|ed|ing)?" if re.search(r"[a-z]{4}$", part) else "s?"
        pattern += rf"{ending}(?!{LETTER}|'t\b)"
    return re.search(pattern, text) is not None


def _with_word_breaks(text: str) -> str:
    """In a script with no spaces, a word may start or end at any character."""
    return UNSPACED.sub("\0\\g<0>\0", text)


def _without_markup(text: str) -> str:
    text = re.sub(r"[*`~\\\u00ad\u200b-\u200f\u2060\ufeff]", "", _plain(text))
    return re.sub(r"[\s_]+|(?<=\w)-(?=\w)", " ", text).strip()


def _bare_numbers(text: str) -> str:
    """85,000.00 as 85000, 19.90 as 19.9, and 09:05 as 9:05."""
    text = re.sub(r"(?<![\d:])0(?=\d:\d\d)", "", text)
    text = re.sub(r"(?<=\d)(?<!\b0)[ ,.'](?=\d{3}(?!\d))", "", text)
    return re.sub(r"(?<=\d)(?:\.0+|(\.\d*[1-9])0+)(?!\d)", r"\1", text)


def matches(wanted: Any, found: Any, search: Search = contains) -> bool:
    """Text matches in any letter case, an object by the keys given, and `{contains}` by a part."""
    if isinstance(wanted, dict) and list(wanted) == ["contains"]:
        texts = texts_in(found)
        if isinstance(found, dict | list):
            texts.append(to_json(found).decode())
        return any(search(text, str(wanted["contains"])) for text in texts)
    if isinstance(wanted, dict):
        if not isinstance(found, dict):
            return False
        return all(key in found and matches(wanted[key], found[key], search) for key in wanted)
    if isinstance(wanted, list):
        if not isinstance(found, list) or len(found) != len(wanted):
            return False
        return all(matches(one, other, search) for one, other in zip(wanted, found, strict=True))
    return _same_scalar(wanted, found)


def check_contains(wanted: Any) -> None:
    """Raise ValueError if a `{contains}` in this value could never be found."""
    if isinstance(wanted, dict) and list(wanted) == ["contains"]:
        part = wanted["contains"]
        if part is None or isinstance(part, dict | list) or not _plain(part):
            raise ValueError("`contains` takes one text. Give each text an entry of its own")
    elif isinstance(wanted, dict | list):
        for item in wanted.values() if isinstance(wanted, dict) else wanted:
            check_contains(item)


def names_source(wanted: str, cited: str) -> bool:
    """A file is named by the end of its path, and a page by any whole parts of its URL."""
    parts = wanted.replace("\\", "/").removeprefix("./").strip("/").lower()
    if "://" in cited:
        return re.search(rf"(^|/){re.escape(parts)}($|[/?#])", cited.lower()) is not None
    return f"/{cited}".lower().endswith(f"/{parts}")


def _same_scalar(wanted: Any, found: Any) -> bool:
    if wanted is None or found is None:
        return wanted is found
    if isinstance(found, bool):
        return _plain(wanted) in (("true", "yes") if found else ("false", "no"))
    if isinstance(found, int | float) and re.fullmatch(NUMBER, _plain(wanted)):
        return Decimal(_plain(wanted)) == Decimal(str(found))
    return _plain(wanted) == _plain(found)


def texts_in(value: Any) -> list[str]:
    """Each key and value on its own. In JSON, escapes would hide a line's first word."""
    if isinstance(value, dict):
        return texts_in([*value, *value.values()])
    if isinstance(value, list):
        return [text for item in value for text in texts_in(item)]
    return [] if value is None else [str(value)]


def _plain(value: Any) -> str:
    text = unicodedata.normalize("NFKC", str(value)).translate(TYPOGRAPHY)
    text = " ".join(text.replace("**", "").split()).casefold()
    return text.replace("i\u0307", "i")  # casefold gives the Turkish İ a second dot
