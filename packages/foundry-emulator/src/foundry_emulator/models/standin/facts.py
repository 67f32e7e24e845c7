"""Labelled values, as JSON and `label: value` lines state them, and how they fill a schema."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import from_json

from ...language import stem, stems, words
from ...passages import MARKER
from ...store import Json

# `label: value`, alone on a line or several to a line.
PAIR = re.compile(
    r"(?:^[-*\s]*|[,;.:]\s+)([^\W\d][\w .\[\]-]{0,60})\**:\** +"
    r"(?![\w ]{1,30}: )(.+?)(?=[,;.] +[\w ]{1,30}: |$)"
)
MAX_LINE = 2000
PROSE_FIELDS = {
    *("answer", "summary", "text", "response"),
    *("reply", "message", "explanation", "reason"),
}
AMOUNT = re.compile(r"[$€£]?(-?\d{1,15}(?:\.\d+)?)(?: ?[^\d\s-]{1,8})?")
BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
MAX_DEPTH = 5


@dataclass(frozen=True)
class Fact:
    """A value, and what is said about it."""

    key: tuple[str, ...]  # the stems of its label
    value: Any
    context: frozenset[str]  # stems of the tool and the objects that it came in
    marker: str = ""  # what cites the passage that it came from


Evidence = list[list[Fact]]  # one list for each message, the most trusted first


class NoEvidence(Exception):
    """Nothing states the fields that the message names."""


def decode(text: str) -> Any:
    """A JSON object or array, with an OpenAPI tool's envelope taken off. Other text stays text."""
    try:
        value = from_json(text)
    except ValueError:
        return text
    match value:
        case {"response": str(body)} if len(value) == 1:
            return decode(body)
        case dict() | list():
            return value
    return text


def facts_in(value: Any, context: set[str]) -> Iterator[Fact]:
    """Every labelled value, however deep it lies."""
    if isinstance(value, dict):
        for label, item in value.items():
            yield Fact(key_of(label), item, frozenset(context))
            if isinstance(item, dict | list):
                yield from facts_in(item, context | stems(label))
    elif isinstance(value, list):
        for item in value:
            yield from facts_in(item, context)
    elif isinstance(value, str):
        yield from _facts_in_text(value, context)


def _facts_in_text(text: str, context: set[str]) -> Iterator[Fact]:
    heading: set[str] = set()
    for paragraph in text.split("\n\n"):
        marker = MARKER.search(paragraph)
        cited = marker[0] if marker else ""
        for line in paragraph.splitlines():
            line = MARKER.sub("", line[:MAX_LINE]).strip()
            if line.endswith(":"):
                heading = stems(line)
            for label, item in PAIR.findall(line):
                parents, _, last = label.rpartition(".")
                yield Fact(key_of(last), item, frozenset(context | heading | stems(parents)), cited)


def key_of(label: str) -> tuple[str, ...]:
    """What is the same in `Order date` and `order_date`."""
    return tuple(stem(word) for word in words(label))


def lookup(evidence: Evidence, name: str, schema: Json, root: Json, hints: str = "") -> Fact:
    """What is stated for a field, in its type. Two values in one message are no evidence."""
    key = key_of(name)
    # `suggested_activity` may come from an `activity`, but `customer_id` not from any `id`.
    nouns = {stem(word) for word in words(name) if not word.endswith("ed")} or set(key)
    described = stems(hints) - stems("name id")

    def has_the_label(fact: Fact) -> bool:
        return fact.key == key

    def has_the_nouns(fact: Fact) -> bool:
        return bool(key) and key[-1] in fact.key and nouns <= {*fact.key, *fact.context}

    def is_described(fact: Fact) -> bool:
        return bool(fact.key) and fact.key[-1] in described

    for fits in (has_the_label, has_the_nouns, is_described):
        for facts in evidence:
            found = []
            for fact in filter(fits, facts):
                with suppress(NoEvidence):
                    found.append(replace(fact, value=coerce(fact.value, schema, root)))
            if any(fact.value != found[0].value for fact in found):
                raise NoEvidence(name)
            if found:
                return found[0]
    raise NoEvidence(name)


def coerce(value: Any, schema: Any, root: Json) -> Any:
    """The value as the first of the schema's types that it fits."""
    for choice in choices(schema, root):
        with suppress(NoEvidence):
            return _coerce_to(value, choice, root)
    raise NoEvidence


def _coerce_to(value: Any, schema: Json, root: Json) -> Any:
    text = str(value).strip().rstrip(".").casefold()
    allowed = members(schema, root)
    if allowed:
        for member in allowed:
            if str(member).casefold() == text:
                return member
        raise NoEvidence
    match schema["type"], value:
        case "string", str() | int() | float():
            return str(value)
        case "boolean", _ if text in BOOLEANS:
            return BOOLEANS[text]
        case "number" | "integer", _:
            return _number(text, whole=schema["type"] == "integer")
        case "array", list() | str():
            return [coerce(item, schema.get("items", {}), root) for item in _listed(value)]
        case "object", dict() if properties(schema):
            return fill(schema, root, [list(facts_in(value, set()))])
        case "object", dict():
            return value
    raise NoEvidence


def _number(text: str, whole: bool) -> float:
    found = AMOUNT.fullmatch(re.sub(r",(?=\d{3}\b)", "", text))
    if not found:
        raise NoEvidence
    amount = float(found[1])
    if amount.is_integer():
        return int(amount)
    if whole:
        raise NoEvidence
    return amount


def _listed(value: list[Any] | str) -> list[Any]:
    if isinstance(value, list):
        return value
    decoded = decode(value)
    if isinstance(decoded, list):
        return decoded
    return re.split(r", *| and ", value)


def fill(schema: Json, root: Json, evidence: Evidence, prose: str = "", depth: int = 0) -> Json:
    """An object of the schema. `prose` is for a field such as `answer`, which nothing states."""
    filled = {}
    lacking = []
    for name, field in properties(schema).items():
        types = types_of(field, root)
        try:
            filled[name] = _cited_value(evidence, name, field, root)
        except NoEvidence:
            if prose and name in PROSE_FIELDS and "string" in types:
                filled[name] = prose
            elif "null" in types:
                filled[name] = None
            elif types == ["object"] and properties(choices(field, root)[0]) and depth < MAX_DEPTH:
                filled[name] = fill(choices(field, root)[0], root, evidence, prose, depth + 1)
            else:
                lacking.append(name)
    if lacking:
        raise NoEvidence(", ".join(lacking))
    return filled


def _cited_value(evidence: Evidence, name: str, field: Json, root: Json) -> Any:
    """Free text that came from a passage cites it."""
    fact = lookup(evidence, name, field, root)
    if isinstance(fact.value, str) and not members(field, root):
        return fact.value + fact.marker
    return fact.value


# Schemas come from users and their servers, so any part of one may be malformed.


def choices(schema: Any, root: Json) -> list[Json]:
    """The plain schemas that a schema allows, with references followed."""
    if not isinstance(schema, dict):
        return []
    if "$ref" in schema:
        definitions = root.get("$defs")
        if not isinstance(definitions, dict):
            return []
        name = str(schema["$ref"]).rpartition("/")[2]
        return choices(definitions.get(name), {})
    if isinstance(schema.get("anyOf"), list):
        return [choice for option in schema["anyOf"] for choice in choices(option, root)]
    types = schema.get("type", "string")
    if not isinstance(types, list):
        types = [types]
    return [schema | {"type": type} for type in types]


def types_of(schema: Any, root: Json) -> list[Any]:
    """The types of value that a schema allows."""
    return [choice["type"] for choice in choices(schema, root)]


def properties(schema: Json) -> dict[str, Json]:
    """An object's fields."""
    found = schema.get("properties")
    if not isinstance(found, dict):
        return {}
    return {name: field for name, field in found.items() if isinstance(field, dict)}


def members(schema: Json, root: Json) -> list[Any]:
    """The values that a schema lists, if it does."""
    listed = []
    for choice in choices(schema, root):
        if "const" in choice:
            listed.append(choice["const"])
        elif isinstance(choice.get("enum"), list):
            listed += choice["enum"]
    return listed
