"""An OpenAPI document: its references, its operations, their names, and which a model is offered.

Nothing here depends on who calls the API: the names suit Foundry even if the app calls it, so that
checks outlive a change of `called_by`. What else Foundry can take is in `openapi`.
"""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import unquote

from ..errors import Problems, ProjectError, suggest
from ..json_values import Json
from ..parsing.files import MAX_DEPTH, Source, inside, read_text

MAX_BYTES = 20_000_000
MAX_VALUES = 500_000
MAX_OPERATIONS = 128
MAX_NAME = 64  # of NAME_OPERATIONID
METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
READING_METHODS = ("get", "head", "options")
ANY_TYPES = ("application/*", "*/*")
HOW_TO_OFFER = "Name each under `operations:`, or write `operations: all`."
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
WORD = re.compile(r"[A-Z]+(?![a-z])[_-]*|[A-Z]?[a-z]+[_-]*")

Place = tuple[Path, str]  # a file, and a JSON pointer into it
T = TypeVar("T")


class TooLargeError(Exception):
    """The written-out document would be past a limit."""


@dataclass(frozen=True)
class Target:
    """What a value stands for, the file that holds it, and the places passed on the way."""

    value: Any
    file: Path
    passed: tuple[Place, ...]


class Document:
    """An OpenAPI file, and the project's files that it refers to. Nothing is fetched."""

    def __init__(self, root: Path, path: str) -> None:
        self._root = root
        self._sources: dict[Path, Source] = {}
        self._budget = MAX_VALUES
        self._file = inside(root, path)
        self.source = self._source(self._file)
        _check_version(self.source)

    @property
    def title(self) -> str:
        """The API's own name."""
        return str(self.source.data.get("info", {}).get("title", "API"))

    @property
    def version(self) -> str:
        """Its version of OpenAPI, in three parts."""
        return ".".join([*str(self.source.data["openapi"]).split("."), "0"][:3])

    def operations(self) -> list["Operation"]:
        """Every operation, in the document's order."""
        operations = []
        for path, written in (self.source.data.get("paths") or {}).items():
            if path.startswith("x-") or not written:
                continue
            item = self.follow(written, self._file)
            for method in METHODS:
                if method in item.value:
                    own = self.follow(item.value[method], item.file)
                    operations.append(Operation(method, path, self, item, own))
        return operations

    def scheme(self, name: str) -> Json:
        """One of its security schemes, or nothing."""
        components = self.follow(self.source.data.get("components", {}), self._file)
        written = components.value.get("securitySchemes", {}).get(name)
        return self.inline(written, components.file) or {}

    def follow(self, value: Any, file: Path) -> Target:
        """Follow `$ref`s up to a value that is none. Keys beside a `$ref` win over its target's."""
        passed: list[Place] = []
        beside: dict[str, Any] = {}
        while isinstance(value, dict) and isinstance(value.get("$ref"), str):
            reference = value["$ref"]
            beside = {key: item for key, item in value.items() if key != "$ref"} | beside
            file, pointer = self._place(reference, file)
            if (file, pointer) in passed:
                raise ValueError(
                    f"$ref {reference} leads back to itself. Point it at a definition."
                )
            passed.append((file, pointer))
            try:
                value = _at(self._source(file).data, pointer)
            except (LookupError, TypeError, ValueError):
                raise ValueError(f"$ref {reference} points at nothing.") from None
        if beside and isinstance(value, dict):
            value = value | beside
        return Target(value, file, tuple(passed))

    def inline(
        self, value: Any, file: Path, within: frozenset[Place] = frozenset(), depth: int = 0
    ) -> Any:
        """A copy with no `$ref`. Where a schema holds itself, the inner one is a plain object."""
        self._budget -= 1
        if self._budget < 0 or depth > MAX_DEPTH:
            raise TooLargeError(
                f"its $refs expand past {MAX_VALUES:,} values or {MAX_DEPTH} levels"
            )
        if isinstance(value, dict) and "$ref" in value:
            target = self.follow(value, file)
            if within.intersection(target.passed):
                name = target.passed[-1][1].rpartition("/")[2] or target.file.stem
                return {"type": "object", "description": f"Another {name}, of the same form."}
            within = within.union(target.passed)
            value = target.value
            file = target.file
        if isinstance(value, dict):
            return {key: self.inline(item, file, within, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [self.inline(item, file, within, depth + 1) for item in value]
        return value

    def _source(self, file: Path) -> Source:
        if file not in self._sources:
            name = file.relative_to(self._root).as_posix()
            self._sources[file] = Source(name, read_text(file, name, MAX_BYTES))
        return self._sources[file]

    def _place(self, reference: str, file: Path) -> Place:
        name, _, pointer = (unquote(part) for part in reference.partition("#"))
        if re.match(r"[a-zA-Z][\w+.-]+:|//", name):
            raise ValueError(
                f"$ref {reference} is remote, and none is fetched. Save it beside the document."
            )
        if name:
            file = inside(self._root, name, file.parent)
        return file, pointer


@contextmanager
def read_document(root: Path, path: str) -> Iterator[Document]:
    """A document is checked only as far as it is used, so its errors in the block are explained."""
    document = Document(root, path)
    source = document.source
    try:
        yield document
    except TooLargeError as error:
        raise ValueError(f"{source.name}: {error}. Select fewer with `operations:`.") from None
    except (AttributeError, LookupError, TypeError) as error:
        raise ProjectError(
            f"{source.place()}: not laid out as OpenAPI requires ({error!r})."
        ) from None


def _check_version(source: Source) -> None:
    document = source.data if isinstance(source.data, dict) else {}
    if "swagger" in document and "openapi" not in document:
        raise ProjectError(
            f"{source.place('swagger')}: this is Swagger 2.0. Convert it to OpenAPI 3.0 or 3.1."
        )
    if not re.match(r"3\.[01]\b", str(document.get("openapi"))):
        raise ProjectError(
            f"{source.place('openapi')}: expected `openapi: 3.0.x` or `openapi: 3.1.x`."
        )


def _at(value: Any, pointer: str) -> Any:
    if not pointer:
        return value
    for escaped in pointer.removeprefix("/").split("/"):
        step = escaped.replace("~1", "/").replace("~0", "~")
        value = value[int(step)] if isinstance(value, list) else value[step]
    return value


@dataclass(frozen=True)
class Body:
    """A request's JSON body, with its references written out."""

    media_type: str
    schema: Json
    required: bool


@dataclass(frozen=True)
class Operation:
    """One method of one path. An error in it is a `ValueError`, raised only when it is used."""

    method: str
    path: str
    document: Document
    item: Target  # what the path's methods share
    own: Target

    @property
    def route(self) -> str:
        """Such as `GET /pets`."""
        return f"{self.method.upper()} {self.path}"

    @property
    def given_id(self) -> str:
        """Its `operationId` as written, if it has one."""
        return str(self.own.value.get("operationId") or "")

    def texts(self) -> Json:
        """Its `summary` and `description`, where it has them."""
        written = self.own.value
        return {key: written[key] for key in ("summary", "description") if key in written}

    def security(self) -> list[Json]:
        """The ways to sign in, any one of which will do. Each names the schemes that it needs."""
        return self.own.value.get("security", self.document.source.data.get("security")) or []

    def server(self) -> str:
        """The first server that the document gives for it, with its variables' defaults."""
        for level in (self.own.value, self.item.value, self.document.source.data):
            if level.get("servers"):
                server = level["servers"][0]
                url: str = server["url"]
                for name, variable in (server.get("variables") or {}).items():
                    url = url.replace(f"{{{name}}}", str(variable["default"]))
                return url
        return ""

    def parameters(self) -> list[Json]:
        """Its own and its path's, with their references written out."""
        declared = []
        for level in (self.item, self.own):
            declared += self.document.inline(level.value.get("parameters") or [], level.file)
        if not all(isinstance(p, dict) and p.keys() >= {"name", "in"} for p in declared):
            raise ValueError("every parameter needs `name` and `in`.")
        parameters = {(parameter["name"], parameter["in"]): parameter for parameter in declared}
        for name in re.findall(r"\{([^}]*)\}", self.path):
            if (name, "path") not in parameters:
                raise ValueError(f"declare {name!r} under `parameters`, with `in: path`.")
        return list(parameters.values())

    def body(self, media_types: re.Pattern[str]) -> Body | None:
        """What it takes as a request's body, if anything, in one of these types of JSON."""
        if not self.own.value.get("requestBody"):
            return None
        body = self.document.follow(self.own.value["requestBody"], self.own.file)
        schemas = {
            kind.partition(";")[0].strip().lower(): (media or {}).get("schema", {})
            for kind, media in body.value["content"].items()
        }
        usable = [kind for kind in schemas if media_types.fullmatch(kind) or kind in ANY_TYPES]
        if not usable:
            raise ValueError(f"only JSON bodies are sent, not {', '.join(schemas)}.")
        kind = min(usable, key=lambda kind: (kind != "application/json", kind.count("*")))
        return Body(
            media_type="application/json" if kind in ANY_TYPES else kind,
            schema=self.document.inline(schemas[kind], body.file),
            required=bool(body.value.get("required")),
        )


@dataclass(frozen=True)
class Api:
    """The part of a document that a model is offered. It calls an operation `NAME_ID`."""

    document: Document
    name: str
    operations: dict[str, Operation]  # by id
    held_back: tuple[str, ...]  # the routes that are left out because they may change something

    @classmethod
    def select(
        cls,
        document: Document,
        name: str | None,
        named: list[str] | None,
        exclude: list[str],
        *,
        can_wait: bool,
    ) -> Self:
        """Apply an entry's `name`, `operations` and `exclude`.

        By default only what reads is offered, unless calls can wait for approval.
        """
        name = name or legal(document.title).lower().replace("-", "_")[:20].strip("_") or "api"
        every = document.operations()
        ids = operation_ids({one.route: one.given_id for one in every}, MAX_NAME - len(name) - 1)
        known = {ids[one.route]: one for one in every}

        chosen = list(known)
        if named and not _means_all(named, known):
            chosen = [_find(wanted, known, name) for wanted in named]
        excluded = {_find(unwanted, known, name) for unwanted in exclude}
        offered = {}
        held_back = []
        for id in chosen:
            if id in excluded:
                continue
            if named or can_wait or known[id].method in READING_METHODS:
                offered[id] = known[id]
            else:
                held_back.append(f"{known[id].route} ({id})")

        if held_back and not offered:
            raise ValueError(
                f"every operation, such as {held_back[0]}, may change something. {HOW_TO_OFFER}"
            )
        if not 0 < len(offered) <= MAX_OPERATIONS:
            limit = f"Foundry takes 1 to {MAX_OPERATIONS}"
            raise ValueError(f"{len(offered)} operations, and {limit}. Use `operations:`.")
        return cls(document, name, offered, tuple(held_back))

    def convert(self, function: Callable[[Operation], T]) -> dict[str, T]:
        """What a function makes of each operation, by id. Its errors are raised together."""
        problems = Problems()
        converted = {}
        for id, operation in self.operations.items():
            try:
                converted[id] = function(operation)
            except ValueError as error:
                place = self.document.source.place("paths", operation.path, operation.method)
                advice = "To leave it out, use `exclude:` or `operations:`."
                problems.append(f"{place}: {operation.route}: {error} {advice}")
        problems.raise_any()
        return converted


def _means_all(named: list[str], known: dict[str, Operation]) -> bool:
    """An operation whose id is `all` wins, so that naming it never offers the others."""
    return len(named) == 1 and named[0].lower() == "all" and named[0] not in known


def _find(wanted: str, known: dict[str, Operation], prefix: str) -> str:
    """The id of an operation, from its id in the document, its route, or its tool's name."""
    found = [id for id, operation in known.items() if operation.given_id == wanted]
    if len(found) > 1:
        routes = " and ".join(known[id].route for id in found)
        raise ValueError(f"{wanted!r} is the id of {routes}. Give a route instead.")
    if found:
        return found[0]
    method, _, path = wanted.strip().partition(" ")
    for id, operation in known.items():
        if (
            wanted in (id, f"{prefix}_{id}")
            or operation.route == f"{method.upper()} {path.strip()}"
        ):
            return id
    advice = suggest(wanted, [operation.route for operation in known.values()] if path else known)
    raise ValueError(f"the document has no operation {wanted!r}. {advice}")


def legal(text: str) -> str:
    """The text with its digits spelt out, and `_` for whatever else Foundry would refuse."""
    if re.fullmatch(r"[A-Za-z_-]+", text):
        return text
    text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    text = re.sub(r"\d", lambda digit: f"_{DIGITS[int(digit[0])]}_", text)
    return re.sub(r"[^A-Za-z-]+", "_", text).strip("_")


def operation_ids(given: dict[str, str], room: int) -> dict[str, str]:
    """From each route ("GET /pets") and its id, if any, to a unique id that fits in `room`.

    Each takes the first of its candidates that fits and is free. One that two routes want at the
    same step goes to neither, so the order of the document does not matter.
    """
    unnamed = {route: _candidates(route, id, room) for route, id in given.items()}
    ids: dict[str, str] = {}
    while unnamed:
        wanted = {route: next(candidates) for route, candidates in unnamed.items()}
        uses = Counter([*wanted.values(), *ids.values()])
        for route, name in wanted.items():
            if 0 < len(name) <= room and uses[name] == 1:
                ids[route] = name
                del unnamed[route]
    return {route: ids[route] for route in given}


def _candidates(route: str, id: str, room: int) -> Iterator[str]:
    """An operation's ids, best first. Users' checks and releases hold them, so none may change."""
    yield id if id == legal(id) else ""
    from_route = legal(route.lower())
    yield legal(id) or from_route
    # FastAPI's id is the function's name, then the path, then the method.
    method, _, path = route.partition(" ")
    function = legal(id.removesuffix(re.sub(r"\W", "_", f"{path}_{method.lower()}")))
    yield _first_words(function, room)
    yield _outer_words(function, room)
    yield _outer_words(from_route, room)
    digest = hashlib.sha256(route.encode()).digest()
    suffix = "".join(chr(ord("a") + byte % 26) for byte in digest[:6])
    yield f"{(function or from_route)[: room - len(suffix) - 1]}_{suffix}"


def _first_words(name: str, room: int) -> str:
    words = WORD.findall(name)[:room]
    while len("".join(words).rstrip("_-")) > room:
        words.pop()
    return "".join(words).rstrip("_-")


def _outer_words(name: str, room: int) -> str:
    """The first word, which is mostly the verb, and as many of the last as fit."""
    words = WORD.findall(name)
    last = words[1:][-room:]
    while last and len("".join(words[:1] + last)) > room:
        last.pop(0)
    return "".join(words[:1] + last)
