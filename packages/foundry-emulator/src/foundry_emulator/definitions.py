"""What an agent's definition may hold, and what the service refuses in it."""

import re
from typing import Any, Literal

from pydantic import Field

from .errors import invalid, unsupported
from .store import Json
from .strict import check_strict
from .tools.base import Name
from .tools.registry import KINDS
from .wire import Body, validate, without_nulls

PLACEHOLDER = re.compile(r"(?<![\\{])\{\{\s*(\w+)\s*\}\}(?!\})")


class _Format(Body):
    type: Literal["text", "json_object", "json_schema"]
    name: Name | None = None
    description: str | None = None
    json_schema: Json | None = Field(default=None, alias="schema")
    strict: bool | None = None


class _Text(Body):
    format: _Format | None = None
    verbosity: str | None = None


class _StructuredInput(Body):
    description: str | None = None
    default_value: Any = None
    json_schema: Json | None = Field(default=None, alias="schema")
    required: bool = False


class _Definition(Body):
    kind: Literal["prompt"]
    model: str
    instructions: str | None = None
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    reasoning: Json | None = None
    tools: list[Json] = Field(default_factory=list, max_length=128)
    tool_choice: Literal["auto", "none", "required"] | dict[str, str] = "auto"
    text: _Text | None = None
    structured_inputs: dict[str, _StructuredInput] | None = None


def check_definition(definition: Json) -> None:
    """Raise the service's error for a definition that it would refuse."""
    if definition.get("kind") == "hosted":
        raise unsupported("hosted agents that come without a zip of their code")
    if definition.get("kind", "prompt") != "prompt":
        raise unsupported(f"{definition['kind']} agents")
    parsed = validate(_Definition, definition, "definition")
    _check_tools(parsed.tools)
    if parsed.text and parsed.text.format:
        _check_format(parsed.text.format)


def _check_tools(entries: list[Json]) -> None:
    seen = set()
    for number, entry in enumerate(entries):
        kind = KINDS.get(str(entry.get("type")))
        if kind is None:
            raise unsupported(f"the tool {entry.get('type')}")
        at = f"tools[{number}]"
        entry = without_nulls(entry)
        validate(kind.entry, entry, at)
        kind.check(entry, at)
        if kind.only_one and kind in seen:
            raise invalid(f"An agent takes one {kind.only_one}.", "tools")
        seen.add(kind)


def _check_format(format: _Format) -> None:
    if format.type != "json_schema":
        return
    if not format.name or format.json_schema is None:
        raise invalid("A json_schema format needs a name and a schema.", "text.format")
    if format.strict is not False:  # the service takes an omitted `strict` as true
        check_strict(format.json_schema, "invalid_json_schema", "text.format.schema")


def fill_inputs(definition: Json, given: Json) -> Json:
    """The definition with its tools' defaults, and structured inputs in place of `{{name}}`."""
    values = {}
    for name, declared in (definition.get("structured_inputs") or {}).items():
        value = given.get(name, declared.get("default_value"))
        if value is None and declared.get("required"):
            raise invalid(f"The structured input {name} is required.", "structured_inputs")
        values[name] = "" if value is None else str(value)

    def fill(text: str) -> str:
        return PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), text)

    entries = [without_nulls(entry) for entry in definition.get("tools", [])]
    tools = [KINDS[entry["type"]].resolve(entry, fill) for entry in entries]
    instructions = definition.get("instructions")
    if instructions:
        instructions = _render(instructions, values)
    return definition | {"instructions": instructions, "tools": tools}


def _render(instructions: str, values: dict[str, str]) -> str:
    """Instructions are a Handlebars template, in which a name that has no value leaves nothing."""
    if "{{" in PLACEHOLDER.sub(" ", instructions):
        raise unsupported("Handlebars in instructions, other than {{name}}")
    return PLACEHOLDER.sub(lambda match: values.get(match[1], ""), instructions)
