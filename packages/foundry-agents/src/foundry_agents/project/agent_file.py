"""An agent's Markdown file: front matter, then instructions."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, field_validator

from ..errors import Problems, ProjectError, suggest
from ..parsing.files import Markdown, Source, StrictModel, lower_case, plain_key, split_front_matter
from ..tools.approval import Group
from ..tools.registry import KINDS

# Other programs' keys for showing, filing or starting an agent. Any other unknown key is an error,
# since it may be a mistyped one of ours, or hold the agent back in a way that we would not.
IGNORED_KEYS = {
    *("argument_hint", "color", "emoji", "handoffs", "hidden", "icon", "title"),
    *("author", "authors", "category", "license", "metadata", "tags", "version"),
    *("disable_model_invocation", "infer", "mode", "target", "user_invocable", "user_invokable"),
    *("builtin_endpoints", "logger", "trigger"),
}
# Other programs' keys for what an agent may use, each with what to write here.
REPLACED_KEYS = {
    "agents": "`- agent: NAME`",
    "subagents": "`- agent: NAME`",
    "skills": "`- skill: NAME`",
    "mcp": "`- mcp: NAME`",
    "mcp_servers": "`- mcp: NAME`, with the server in mcp.json,",
    "mcpservers": "`- mcp: NAME`, with the server in mcp.json,",
}
MIN_OUTPUT_TOKENS = 16  # the Responses API refuses less
HOW_TO_WRITE = "A tool is written `- KIND: VALUE`, such as `- file_search: knowledge/faq`."

KEY_LINE = re.compile(
    r"\s*(name|description|for|tools|output|model|temperature|top_p|reasoning|max_output_tokens)"
    r"\s*[:=]"
)
SETTING_LINE = re.compile(
    r"""\s*(
        tools \s*[:=]\s* (\[.*|false)
      | output \s*[:=]\s* ["']? ([\w.]+:\w+|json) ["']?
      | model \s*[:=]\s* ["']? [\w.-]*\w ["']?
      | for \s*[:=]\s* (\[.*\]|[\w-]+)
      | (temperature|top_p|max_output_tokens) \s*[:=]\s* [\d.]+
      | reasoning \s*[:=]\s* ["']? (none|minimal|low|medium|high|xhigh) ["']?
    )(\s+\#.*)?""",
    re.VERBOSE,
)
# Lines that people, or their editors, write in place of `---`.
LIKE_FENCE = re.compile(r"\s*([-–—+]{2,}|[–—]|-+\s*yaml)")
CODE_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
YAML_LINE = re.compile(r"[\w-]+\s*[:=]|\s|- |#")


class FrontMatter(StrictModel):
    """The keys of an agent's file. `name` is for display: the file's name identifies the agent."""

    name: str | None = None
    description: str | None = None
    groups: list[Group] | None = Field(default=None, alias="for")
    hosted: bool = False
    tools: list[Any] | None = None
    output: str | None = None
    model: str | None = None
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    reasoning: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None = None
    max_output_tokens: int | None = Field(default=None, ge=MIN_OUTPUT_TOKENS)

    @field_validator("groups", mode="before")
    @classmethod
    def _some_groups(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = [name for name in given.split(",") if name.strip()]
        if not given:  # it could mean everyone or nobody
            raise ValueError("name a group, as in `for: [staff]`, or remove the key")
        return given if isinstance(given, list) else [given]

    @field_validator("tools", mode="before")
    @classmethod
    def _as_list(cls, tools: Any) -> Any:
        return _entries(tools)

    @field_validator("model")
    @classmethod
    def _inherit_is_the_default(cls, model: str | None) -> str | None:
        return None if lower_case(model) == "inherit" else model

    @field_validator("reasoning", mode="before")
    @classmethod
    def _effort(cls, given: Any) -> Any:
        if isinstance(given, dict) and list(given) == ["effort"]:
            given = given["effort"]
        return lower_case(given)


@dataclass(frozen=True)
class AgentFile:
    """An agent as it was written. No tool has been loaded yet."""

    name: str
    source: Source
    front: FrontMatter
    tools: tuple[tuple[str, StrictModel], ...] | None  # kinds and entries; None with no such key
    instructions: str
    notes: tuple[str, ...] = ()  # for `agents check`: what has no effect here


def parse_agent(name: str, path: str, text: str) -> AgentFile:
    """Parse the text of the file `path`. All of its errors are raised together."""
    markdown = split_front_matter(path, text)
    stray_line = _find_stray_setting(markdown)
    if stray_line:
        raise ProjectError(
            f"{path}:{stray_line}: this looks like front matter, which has to open the file, "
            "between two lines of `---`. An example goes between two lines of ```."
        )
    return _parse(name, markdown.front, markdown.body.strip(), markdown.notes)


def released_agent(name: str, **front: Any) -> AgentFile:
    """An agent from the keys that a release recorded. Its instructions are in its definition."""
    return _parse(name, Source("release.json", json.dumps(front)), "As released.", ())


def _parse(name: str, source: Source, instructions: str, notes: tuple[str, ...]) -> AgentFile:
    data = {} if source.data is None else source.data
    if not isinstance(data, dict):
        raise ProjectError(f"{source.place()}: expected lines of the form `key: value`.")

    ignored = [key for key in data if _is_ignored(key)]
    problems = Problems()
    own = {}
    for key, value in data.items():
        if plain_key(key) in REPLACED_KEYS:
            advice = f"Write {REPLACED_KEYS[plain_key(key)]} under `tools`."
            problems.append(f"{source.place(key)}: unknown key {key!r}. {advice}")
        elif key not in ignored:
            own[key] = value
    front = FrontMatter()
    with problems.gather():
        front = source.validate(FrontMatter, own)
    if front.hosted and front.groups:
        problems.append(
            f"{source.place('hosted')}: Foundry tells a hosted agent no groups, so `for` would "
            "keep everyone out. Remove one of the two."
        )
    tools = None
    with problems.gather():
        tools = _parse_tools(source)
    if not instructions:
        advice = "Write them below the front matter."
        problems.append(f"{source.name}:1: there are no instructions. {advice}")
    problems.raise_any()
    notes += tuple(f"{source.place(key)}: {key!r} has no effect here." for key in ignored)
    return AgentFile(name, source, front, tools, instructions, notes)


def _is_ignored(key: str) -> bool:
    return plain_key(key) in IGNORED_KEYS or plain_key(key).startswith("x_")


def _entries(tools: Any) -> Any:
    if tools is None or tools is False:
        return []  # `tools:` with its entries deleted must not grant everything
    if isinstance(tools, str):
        return [word.strip() for word in tools.split(",")]
    return tools


def _parse_tools(source: Source) -> tuple[tuple[str, StrictModel], ...] | None:
    """The kind and the entry of each tool. None if there is no list of them."""
    data = {plain_key(key): value for key, value in (source.data or {}).items()}
    entries = _entries(data["tools"]) if "tools" in data else None
    if not isinstance(entries, list):
        return None
    problems = Problems()
    foreign = [word for word in entries if _is_foreign(word)]
    if foreign:
        place = source.place("tools", entries.index(foreign[0]))
        shown = ", ".join(map(repr, foreign[:5]))
        problems.append(
            f"{place}: there is no built-in tool {shown}. Remove those of other programs. "
            f"{HOW_TO_WRITE} {suggest(foreign[0], KINDS)}"
        )
    tools = []
    for number, entry in enumerate(entries):
        if entry not in foreign:
            with problems.gather(source.place("tools", number)):
                tools.append(_parse_entry(source, number, entry))
    problems.raise_any()
    return tuple(tools)


def _is_foreign(entry: Any) -> bool:
    """Whether it is a bare name, as of an editor's own tool. Editors also have one called agent."""
    return isinstance(entry, str) and plain_key(entry) not in KINDS.keys() - {"agent"}


def _parse_entry(source: Source, number: int, entry: Any) -> tuple[str, StrictModel]:
    if isinstance(entry, str):
        entry = {entry: KINDS[plain_key(entry)].bare_value}
    if not isinstance(entry, dict) or not entry:
        raise ValueError(f"this is not a tool. {HOW_TO_WRITE}")
    key = next((key for key in entry if plain_key(key) in KINDS), None)
    if key is None:
        first = next(iter(entry))
        raise ValueError(f"unknown kind of tool {first!r}. {suggest(first, KINDS)}")
    kind = plain_key(key)
    if entry[key] is None and KINDS[kind].Entry.model_fields[kind].annotation is str:
        raise ValueError(f"{key} needs a value. {HOW_TO_WRITE}")
    return kind, source.validate(KINDS[kind].Entry, entry, "tools", number)


def _find_stray_setting(markdown: Markdown) -> int | None:
    """The number of the first line of the body that was meant as front matter.

    It would go unheeded there, and an agent with no `tools` key gets every skill and MCP server.
    Instructions may well start "Output: one sentence.", so a key alone is no sign of it.
    """
    lines = _without_examples(markdown)
    opening = next((index for index, line in enumerate(lines) if line), 0)
    for index, line in enumerate(lines):
        if not KEY_LINE.match(line.lower()):
            continue
        if _may_start_block(markdown, lines, index, opening) and _has_settings(lines[index:]):
            return markdown.body_line + index
        if line == "tools:" and _lists_tools(lines[index : index + 2]):
            return markdown.body_line + index
    return None


def _may_start_block(markdown: Markdown, lines: list[str], index: int, opening: int) -> bool:
    if markdown.has_front_matter:  # its writer knows how a key is spelt
        return index == opening and re.match(r"\s*(?!name)[a-z_]+:", lines[index]) is not None
    return index == opening or LIKE_FENCE.fullmatch(lines[index - 1]) is not None


def _without_examples(markdown: Markdown) -> list[str]:
    """The body's lines, with those of fenced code masked."""
    lines = markdown.body.split("\n")
    kept = []
    fence = ""
    is_wrapped = not markdown.has_front_matter and re.match(r"\s*```\w*\s+---", markdown.body)
    if is_wrapped:  # the whole file was pasted from a chat
        return lines
    for line in lines:
        found = CODE_FENCE.match(line)
        kept.append("```" if fence or found else line)
        if found and not fence:
            fence = found[1]
        elif found and line.strip() == found[1] and found[1].startswith(fence):
            fence = ""
    return kept


def _has_settings(lines: list[str]) -> bool:
    block = []
    is_closed = False
    for line in lines:
        is_closed = bool(LIKE_FENCE.fullmatch(line))
        if is_closed or not YAML_LINE.match(line):
            break
        block.append(line)
    for index, line in enumerate(block):
        if _lists_tools(block[index : index + 2]) or SETTING_LINE.fullmatch(line):
            return True
        has_effect = KEY_LINE.match(line) and not line.lstrip().startswith("name")
        if is_closed and (has_effect or SETTING_LINE.fullmatch(line.lower())):
            return True
    return False


def _lists_tools(lines: list[str]) -> bool:
    kinds = "|".join(KINDS)
    listed = rf"\s*tools:\s*(\n\s*- ({kinds})(: \S+)?$|\[\s*(\]|\{{?({kinds})\b))"
    return re.match(listed, "\n".join(lines), re.IGNORECASE) is not None
