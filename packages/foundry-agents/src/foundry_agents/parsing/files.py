"""Read the text, YAML, front matter and JSON that users edit, and give the line of each error."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, from_json, to_json

from agent_bindings.text import decode

from ..errors import ProjectError, suggest

# Text and paths

MAX_BYTES = 1_000_000


def read_bytes(path: Path, name: str, limit: int = MAX_BYTES) -> bytes:
    """A file's bytes. `name` is what an error calls the file."""
    try:
        if path.stat().st_size > limit:
            raise ProjectError(f"{name}: larger than the limit of {limit:,} bytes.")
        return path.read_bytes()
    except OSError as error:
        raise ProjectError(f"{name}: cannot be read: {error.strerror}.") from None


def read_text(path: Path, name: str, limit: int = MAX_BYTES) -> str:
    """A file's text, with no BOM and with LF line endings."""
    data = read_bytes(path, name, limit)
    try:
        return with_line_feeds(decode(data))
    except ValueError as error:
        raise ProjectError(f"{name}: {error}") from None


def with_line_feeds(text: str) -> str:
    """The text with every line ending as LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def inside(root: Path, given: str, base: Path | None = None) -> Path:
    """A path that a user wrote, which has to exist and to stay in the project."""
    path = Path(os.path.realpath((base or root) / given.strip().replace("\\", "/")))
    if not path.is_relative_to(root):
        raise ValueError(f"{given} is outside the project.")
    if path.exists():
        return path
    neighbours = [entry.name for entry in path.parent.glob("*")]
    if not neighbours:
        raise ValueError(f"{given} does not exist.")
    raise ValueError(f"{given} does not exist. {suggest(path.name, neighbours)}")


# The keys that a file may have


def plain_key(key: str) -> str:
    """The one spelling of a key that users may write as `File-Search` or `file_search`."""
    return key.lower().replace("-", "_")


def lower_case(value: Any) -> Any:
    """For a key whose value is one of a few words, in any letter case."""
    return value.lower() if isinstance(value, str) else value


def _as_list(value: Any) -> Any:
    if value is None:
        return []
    return [value] if isinstance(value, str) else value


Texts = Annotated[list[str], BeforeValidator(_as_list)]  # one text may go without the brackets


class StrictModel(BaseModel):
    """A mapping in a user's file. Keys may be in any letter case. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _lower_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        lowered = {plain_key(key): value for key, value in data.items()}
        if len(lowered) < len(data):
            raise ValueError("a key is given twice, in two spellings")
        return lowered


# YAML and JSON

MAX_DEPTH = 100
MAX_EXPANDED = 50_000_000  # characters, with every alias written out
COLLECTION_SIZE = 20  # what a list or a mapping counts for, in characters
SCALAR_SIZE = 4  # what a scalar counts for, beside its text
SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]{0,30})",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?",
    "merge": "<<",
}

T = TypeVar("T", bound=BaseModel)


class Source:
    """A YAML or JSON text, as plain `data`. A name that ends in `.json` means JSON.

    With `decimals_as_text`, a YAML number such as `19.90` stays the text that was written.
    With `refuse_cuts`, `ask: Where is order #12?` is an error, as YAML would drop its end.
    """

    def __init__(
        self, name: str, text: str, *, decimals_as_text: bool = False, refuse_cuts: bool = False
    ) -> None:
        self.name = name
        self.text = text
        try:
            if name.lower().endswith(".json"):
                self.data = from_json(text, allow_inf_nan=False)
            else:
                self.data = _load_yaml(text, decimals_as_text, refuse_cuts)
        except _RefusedError as error:
            raise ProjectError(f"{name}:{error.line}: {error}.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise ProjectError(
                f"{name}:{line}: not valid YAML: {error.problem}. {_yaml_advice(text)}"
            ) from None
        except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
            found = re.search(r"line (\d+)", str(error))
            line = int(found[1]) if found else 1
            reason = str(error).partition("\n")[0]
            raise ProjectError(f"{name}:{line}: cannot be parsed: {reason}.") from None

    @cached_property
    def _tree(self) -> Any:
        try:
            return yaml.compose(self.text, _Loader)
        except yaml.YAMLError:  # a few things are JSON but not YAML
            return None

    def place(self, *path: str | int) -> str:
        """`file:line` of a path into the data, or of as much of it as exists."""
        node = self._tree
        line = node.start_mark.line if node else 0
        for step in path:
            child = _child(node, step)
            if child:
                label, node = child
                line = label.start_mark.line
        return f"{self.name}:{line + 1}"

    def validate(self, shape: type[T], data: Any, *at: str | int) -> T:
        """`data`, which stands at the path `at`, as a `shape`. Every error is reported."""
        try:
            return shape.model_validate(data)
        except ValidationError as error:
            known = _keys_in(shape.model_json_schema())
            errors = [
                f"{self.place(*at, *found['loc'])}: {_explain(found, known)}"
                for found in error.errors()
            ]
            raise ProjectError(*errors) from None


def _yaml_advice(text: str) -> str:
    if re.search(r"[:-]\xa0|\n *\xa0", text):
        return "Replace its no-break spaces with plain ones."
    return "Indent with spaces, and put quotes around text that holds ': ' or starts with a symbol."


def _child(node: Any, step: str | int) -> tuple[Any, Any] | None:
    """The node on whose line a child starts, and the child itself."""
    if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
        return node.value[step], node.value[step]
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            if str(step) in (str(key.value), plain_key(str(key.value))):
                return key, value
    return None


def _keys_in(schema: dict[str, Any]) -> set[str]:
    parts = [schema, *schema.get("$defs", {}).values()]
    return {key for part in parts for key in part.get("properties", {})}


def _explain(error: ErrorDetails, known: set[str]) -> str:
    key = next((step for step in reversed(error["loc"]) if isinstance(step, str)), "")
    if error["type"] == "extra_forbidden":
        return f"unknown key {key!r}. {suggest(key, known - {key})}"
    if error["type"] == "missing":
        return f"the key {key!r} is missing."
    if error["type"] == "model_type":
        return "expected lines of the form `key: value`."
    message = error["msg"].removeprefix("Value error, ")
    return f"{key}: {message}." if key else f"{message}."


class _Loader(yaml.CSafeLoader):
    """Only JSON's scalars are special, so `no`, `10:40`, `007` and dates stay text."""

    yaml_implicit_resolvers = {}  # noqa: RUF012


for _tag, _pattern in SCALARS.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"({_pattern})\Z"), None)


class _DecimalsAsText(_Loader):
    """Keeps `19.90` as it was written."""


_DecimalsAsText.add_constructor("tag:yaml.org,2002:float", lambda _, node: node.value)


class _RefusedError(Exception):
    """The text is YAML, but is past a limit or gives a key twice."""

    def __init__(self, event: yaml.Event, problem: str) -> None:
        super().__init__(problem)
        self.line = event.start_mark.line + 1 if event.start_mark else 1


@dataclass
class _Collection:
    """A list or a mapping that has begun and not yet ended."""

    start: yaml.CollectionStartEvent
    size_before: int
    children: int = 0
    keys: set[str] = field(default_factory=set)

    def add(self, child: yaml.NodeEvent) -> None:
        is_key = isinstance(self.start, yaml.MappingStartEvent) and self.children % 2 == 0
        self.children += 1
        if is_key and isinstance(child, yaml.ScalarEvent):
            if child.value in self.keys:
                raise _RefusedError(child, f"the key {child.value!r} is given twice")
            self.keys.add(child.value)


def _load_yaml(text: str, decimals_as_text: bool, refuse_cuts: bool) -> Any:
    """The data in a YAML text. It passes through JSON, so that every key is text."""
    # In a block of text, YAML would keep spaces at the ends of lines, which nobody sees.
    text = "\n".join(line.rstrip(" \t") for line in text.split("\n"))
    _check_limits(text)
    if refuse_cuts:
        _check_cuts(text)
    loader = _DecimalsAsText if decimals_as_text else _Loader
    return from_json(to_json(yaml.load(text, loader)))


def _check_cuts(text: str) -> None:
    lines = re.split("[\n\x85\u2028\u2029]", text + "\n")  # YAML's own line breaks
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.ScalarEvent) and not event.style and event.end_mark:
            rest = lines[event.end_mark.line][event.end_mark.column :]
            if re.match(r" #[^\s#]", rest):
                raise _RefusedError(
                    event,
                    f"YAML takes {rest.strip()[:20]!r} for a comment. "
                    "Put quotes around the text, or a space after the # of a comment",
                )


def _check_limits(text: str) -> None:
    """One pass over the parser's events, before anything is built from them."""
    size = 0
    anchor_sizes: dict[str | None, int] = {}
    stack: list[_Collection] = []
    for event in yaml.parse(text, _Loader):
        if stack and isinstance(event, yaml.NodeEvent):
            stack[-1].add(event)
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Collection(event, size))
            size += COLLECTION_SIZE
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = stack.pop()
            anchor_sizes[ended.start.anchor] = size - ended.size_before
        elif isinstance(event, yaml.ScalarEvent):
            anchor_sizes[event.anchor] = len(event.value) + SCALAR_SIZE
            size += anchor_sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            size += anchor_sizes.get(event.anchor, 0)
        if len(stack) > MAX_DEPTH:
            raise _RefusedError(event, f"nested deeper than the limit of {MAX_DEPTH} levels")
        if size > MAX_EXPANDED:
            raise _RefusedError(
                event, f"its aliases expand past the limit of {MAX_EXPANDED:,} characters"
            )


# Front matter

FENCE = re.compile(r"\s*-{3,}")
PROSE_KEY = re.compile(r"(name|description|argument-hint) *:(?= |$)", re.IGNORECASE)
ANY_KEY = re.compile(r"\s*(- +)?[\w-]+ *:( |$)")
# What YAML would cut off, refuse, or take for something other than text.
TRIPS_YAML = re.compile(r"\s#|:(\s|$)|^[\[{*&!@`%#]")
# Quotes, a block, an anchor, a tag or an alias: the writer knows YAML, and means it.
MEANT_AS_YAML = re.compile(r"""['"|>]|&\w|!!|\*\w+$""")
# As in YAML, except for the `#releases` and `# of seats` that are part of a sentence.
COMMENT = re.compile(r"(\s\s|\t)#.*| #(?! of\b)([\s#].*)?$")
MAY_BE_PROSE = re.compile(r"[^\s.!?] # (?!of\b)|^\s\s+#\w")
COMMENT_NOTE = (
    "the text from `#` on is taken for a comment. "
    "Put quotes around the whole value to keep it, or two spaces and `# ` before a comment."
)


@dataclass(frozen=True)
class Markdown:
    """A file's two parts. Lines in `front` are numbered as in the file."""

    front: Source
    body: str
    body_line: int  # the number of the body's first line
    notes: tuple[str, ...] = ()  # for `agents check`: what may not be read as it was meant

    @property
    def has_front_matter(self) -> bool:
        """Whether the file opens with a block between two lines of `---`."""
        return bool(self.front.text)


def split_front_matter(name: str, text: str) -> Markdown:
    """Parse a file's text. `name` is what an error calls the file."""
    lines = [line.rstrip() for line in with_line_feeds(text.replace("\ufeff", "")).split("\n")]
    start = next((index for index, line in enumerate(lines) if line), 0)
    if not FENCE.fullmatch(lines[start]):
        return Markdown(Source(name, ""), "\n".join(lines), 1)
    end = _closing_fence(lines, start)
    if end is None:
        raise ProjectError(
            f"{name}:{start + 1}: the front matter is never closed. End it with a line `---`."
        )
    head = [""] * (start + 1) + lines[start + 1 : end]
    notes = []
    for value in _prose_values(head):
        notes += [f"{name}:{line}: {COMMENT_NOTE}" for line in value.doubtful_comments()]
        head[value.start : value.end] = value.as_yaml()
    front = Source(name, "\n".join(head) + "\n")
    return Markdown(front, "\n".join(lines[end + 1 :]), end + 2, tuple(notes))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _closing_fence(lines: list[str], start: int) -> int | None:
    fences = [index for index in range(start + 1, len(lines)) if FENCE.fullmatch(lines[index])]
    for index in fences:
        if _indent(lines[index]) <= _indent(lines[start]):  # one further in belongs to a value
            return index
    return fences[0] if fences else None


@dataclass(frozen=True)
class _Prose:
    """People write `description: Use for: the #releases channel`, and mean every word of it."""

    start: int  # the index of its key's line
    key: str  # as written, up to the colon
    lines: list[str]

    @property
    def end(self) -> int:
        return self.start + len(self.lines)

    @property
    def text(self) -> str:
        kept = [COMMENT.sub("", line).strip() for line in self.lines]
        return " ".join(filter(None, kept))

    def doubtful_comments(self) -> list[int]:
        """The numbers of the lines whose comment may be the rest of the sentence."""
        numbered = enumerate(self.lines, self.start + 1)
        return [number for number, line in numbered if MAY_BE_PROSE.search(line)]

    def as_yaml(self) -> list[str]:
        """As many lines as it had, with the text in quotes if it needs them."""
        if not TRIPS_YAML.search(self.text):
            return [self.key + self.lines[0], *self.lines[1:]]
        quoted = self.text.replace("'", "''")
        return [f"{self.key} '{quoted}'"] + [""] * (len(self.lines) - 1)


def _prose_values(lines: list[str]) -> list[_Prose]:
    margin = min((_indent(line) for line in lines if ANY_KEY.match(line)), default=0)
    values = []
    for start, line in enumerate(lines):
        key = PROSE_KEY.match(line, margin)
        if not key or _indent(line) != margin:
            continue
        below = list(takewhile(lambda line: not line or _indent(line) > margin, lines[start + 1 :]))
        if any(map(ANY_KEY.match, below)):
            continue  # a key that is indented by mistake must not vanish into the text
        value = _Prose(start, line[: key.end()], [line[key.end() :], *below])
        if not MEANT_AS_YAML.match(value.text):
            values.append(value)
    return values
