"""A tool's arguments, from labelled values and from the names, ids and numbers in a question."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...language import STOP_WORDS, stem, stems, words
from ...store import Json
from .. import Tool
from .facts import NoEvidence, choices, coerce, lookup, members, properties, types_of
from .scene import MAX_QUESTION, Scene

PATTERNS = {
    "quoted": r'"[^"\n]{1,200}"|“[^”\n]{1,200}”',
    "email": r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+",
    "date": r"\d{4}-\d\d-\d\d",
    "path": r"[\w-]{1,64}(?:/[\w.-]+)*\.[a-z]{2,4}\b",
    "unclear": r"\d+,\d\d?\b",  # one number with a decimal comma, or two
    "number": r"-?\d+(?:,\d{3})*(?:\.\d+)?(?![\w-])",
    "id": r"(?=[\w-]{0,64}\d)\w[\w-]*",
    "word": r"[^\W\d_][\w-]*",
}
TOKEN = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in PATTERNS.items()))
PREPOSITIONS = {"in", "at", "near", "for", "about", "named", "called"}
TIME_WORDS = {"today", "tomorrow", "tonight", "now"}
FILLERS = {"is", "of", "the", "number", "no"}
FREE_TEXT = {"query", "q", "question", "text", "search", "prompt", "message", "keywords", "topic"}
# Words in a parameter's name, and the prepositions that introduce its value.
CUES = {
    "location city place country region town destination": "in at near",
    "year month": "in",
    "author creator owner": "by",
    "start since origin": "from since",
    "end until destination": "to until",
}


@dataclass
class Mention:
    """A value, and where it stands in the question."""

    kind: str  # a key of PATTERNS, with "name" and "phrase" in place of "word"
    text: str
    cue: str  # the word before it
    unit: str  # the word after it
    start: int
    end: int


def fill_arguments(tool: Tool, scene: Scene, is_careful: bool) -> list[Json]:
    """One set of arguments, or several where the question lists values: "in Oslo and Rome"."""
    unused = [_candidates(tool, text) for text in (scene.question, *scene.recent_questions)]
    filler = _Filler(tool, scene, unused, is_careful)
    required = tool.parameters.get("required")
    calls: list[Json] = [{}]
    for name, schema in properties(tool.parameters).items():
        is_required = isinstance(required, list) and name in required
        is_nullable = "null" in types_of(schema, tool.parameters)
        try:
            values = filler.values(name, schema, optional=is_nullable or not is_required)
        except NoEvidence:
            if not is_required:
                continue
            if not is_nullable:
                raise
            values = [None]
        if len(calls) > 1:
            values = values[:1]
        calls = [call | {name: value} for call in calls for value in values]
    return calls


def describe_member(member: Any, instructions: str) -> str:
    """A choice, with the line of the instructions that lists it."""
    listed = re.findall(rf"^[-* ]*{re.escape(str(member))}: .*", instructions, re.MULTILINE)
    return " ".join([str(member), *listed])


@dataclass
class _Filler:
    tool: Tool
    scene: Scene
    unused: list[list[Mention]]  # for the question, then for the ones before it
    is_careful: bool  # an id that is a bare number must follow its noun: "book 2", not "2 books"

    def values(self, name: str, schema: Json, optional: bool) -> list[Any]:
        """An optional parameter gets a value only if the question ties the value to it."""
        root = self.tool.parameters
        hints = "" if optional else str(schema.get("description"))
        with suppress(NoEvidence):
            return [lookup(self.scene.fresh_facts(), name, schema, root, hints).value]
        allowed = members(schema, root)
        if allowed:
            return [self._choose(name, allowed, optional)]
        with suppress(NoEvidence):
            return self._from_mentions(name, schema, optional)
        if optional:
            raise NoEvidence(name)
        return [lookup(self.scene.facts(), name, schema, root).value]

    def _choose(self, name: str, allowed: list[Any], optional: bool) -> Any:
        def overlap(member: Any) -> set[str]:
            described = describe_member(member, self.scene.instructions)
            return stems(self.scene.question) & stems(described)

        best = max(allowed, key=lambda member: len(overlap(member)))
        if overlap(best) or (len(allowed) == 1 and not optional):
            return best
        raise NoEvidence(name)

    def _from_mentions(self, name: str, schema: Json, optional: bool) -> list[Any]:
        root = self.tool.parameters
        types = types_of(schema, root)
        for candidates in self.unused:
            first = self._first_mention(name, schema, candidates, optional)
            if first:
                found = _listed_with(first, candidates, numbers_too="id" in stems(name))
                for mention in found:
                    candidates.remove(mention)
                texts = [mention.text for mention in found]
                if "array" in types:
                    return [coerce(texts, schema, root)]
                return [coerce(text, schema, root) for text in texts]
            if optional:
                break
            if name.lower() in FREE_TEXT and "string" in types:
                return [self.scene.question]
        raise NoEvidence(name)

    def _first_mention(
        self, name: str, schema: Json, candidates: list[Mention], optional: bool
    ) -> Mention | None:
        root = self.tool.parameters
        formats = " ".join(str(choice.get("format", "")) for choice in choices(schema, root))
        topic = stems(name) | (stems(formats) & stems("email date"))
        kinds = ["number"] if _is_number(schema, root) else _kinds_for(name, topic)
        if topic == {"id"}:  # the `id` of get_order is an order's
            topic |= {stem(noun) for noun in words(self.tool.name)[-1:]}
        is_id = "id" in topic

        fitting = [mention for kind in kinds for mention in candidates if mention.kind == kind]
        cues = _cues_for(topic)
        for mention in fitting:
            if stem(mention.cue) in cues or (not is_id and stem(mention.unit) in topic):
                return mention
        if optional:
            return None
        if is_id:
            fitting = [mention for mention in fitting if not self._may_be_a_count(mention)]
        elif kinds == ["number"]:
            wanted = sum(_is_number(field, root) for field in properties(root).values())
            if len(fitting) > wanted:
                return None  # any of them could be meant
        return next(iter(fitting), None)

    def _may_be_a_count(self, mention: Mention) -> bool:
        if mention.kind != "number":
            return False
        return self.is_careful or mention.cue == "in" or mention.unit.endswith("s")


def _candidates(tool: Tool, question: str) -> list[Mention]:
    """A phrase that only repeats the tool's own words is no value for it."""
    own = stems(f"{tool.name} {tool.description}")
    return [
        mention
        for mention in mentions(question)
        if mention.kind != "phrase" or not stems(mention.text) <= own
    ]


def _is_number(schema: Json, root: Json) -> bool:
    return any(type in ("integer", "number") for type in types_of(schema, root))


def _cues_for(topic: set[str]) -> set[str]:
    cues = set(topic)
    for nouns, prepositions in CUES.items():
        if topic & stems(nouns):
            cues |= {stem(word) for word in prepositions.split()}
    return cues


def _kinds_for(name: str, topic: set[str]) -> list[str]:
    """The kinds of mention that can fill a text parameter, the likeliest first."""
    special = [kind for kind in ("email", "date", "path") if stem(kind) in topic]
    if special:
        return special
    if topic & stems("id number code sku reference key"):
        return ["id", "number", "quoted"]
    if name.lower() in FREE_TEXT:
        return ["quoted"]
    return ["quoted", "name", "id", "phrase"]


def mentions(question: str) -> list[Mention]:
    """Every value in the question, in order."""
    question = question[:MAX_QUESTION]
    found: list[Mention] = []
    cue = ""
    for token in TOKEN.finditer(question):
        text = token[0].strip('"“”')
        kind = token.lastgroup
        if kind == "word":
            kind = _kind_of_word(token, cue)
        is_wordy = kind in ("name", "phrase")
        is_adjacent = bool(found) and question[found[-1].end : token.start()] == " "
        if is_wordy and is_adjacent and found[-1].kind == kind:
            found[-1].text += f" {text}"
            found[-1].end = token.end()
        elif kind:
            unit = "".join(words(question[token.end() : token.end() + 40])[:1])
            found.append(Mention(kind, text, cue, unit, token.start(), token.end()))
        if not is_wordy and text.casefold() not in FILLERS:
            cue = text.casefold()
    return found


def _kind_of_word(token: re.Match[str], cue: str) -> str | None:
    """A name is a run of capitalised words. A phrase follows a preposition, in lower case."""
    question = token.string
    if token[0].casefold() in STOP_WORDS | TIME_WORDS | PREPOSITIONS:
        return None
    if token[0][0].isupper():
        opens_sentence = question[: token.start()].rstrip(" ")[-1:] in ".?!\n"
        is_possessive = question.startswith(("'s", "’s"), token.end())
        if not opens_sentence or is_possessive or len(words(question)) <= 2:
            return "name"
    if cue in PREPOSITIONS:
        return "phrase"
    return None


def _listed_with(first: Mention, candidates: list[Mention], numbers_too: bool) -> list[Mention]:
    """A mention, and those of its kind that follow it after commas, "and" or "or"."""
    listed = [first]
    if first.kind == "number" and not numbers_too:
        return listed
    for mention in candidates:
        gap = mention.start - listed[-1].end
        follows_comma = gap == len(", ")
        follows_word = 0 < gap <= len(", and ") and mention.cue in ("and", "or")
        if mention.kind == first.kind and (follows_comma or follows_word):
            listed.append(mention)
    return listed
