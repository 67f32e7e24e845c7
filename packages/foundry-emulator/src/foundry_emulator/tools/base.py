"""The interface of a kind of tool, and what the kinds share."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Protocol

from pydantic import ConfigDict, StringConstraints
from pydantic_core import from_json

from ..errors import ApiError, tool_failed
from ..fault_injection import FaultInjector
from ..models import Call, Tool
from ..passages import describe_search
from ..store import Json, Store
from ..vector_stores import VectorStores
from ..wire import Body

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Fill = Callable[[str], str]  # puts structured inputs in place of `{{name}}`


class Entry(Body):
    """An entry of a definition's `tools`."""

    type: str


class Item(Body):
    """An item as input. Clients send output items back whole, so any other key is allowed."""

    model_config = ConfigDict(extra="allow")


class CallItem(Item):
    """A call whose output is another item."""

    call_id: str
    name: str
    arguments: str


class OutputItem(Item):
    """The output of a call."""

    call_id: str
    output: str


@dataclass(frozen=True)
class ItemType:
    """How items of one type are made and checked."""

    id_prefix: str
    model: type[Item]
    has_status: bool = True


@dataclass(frozen=True)
class Passage:
    """A search result, the annotation that cites it, and the `trace` that this leaves in a text."""

    text: str
    annotation: Json
    trace: str = ""


@dataclass(frozen=True)
class Exchange:
    """An earlier call, as the model is reminded of it."""

    name: str
    arguments: str
    output: str | list[Passage]


@dataclass(frozen=True)
class Services:
    """The parts of a project that its tools use."""

    store: Store
    vector_stores: VectorStores
    faults: FaultInjector
    offline_data: Path | None
    tool_timeout: float
    connection_secret: Callable[[str], str | None]


class ItemWriter(Protocol):
    """The part of `output.Output` with which a tool reports its calls."""

    response: Json
    items: list[Json]

    def start(self, type: str, **fields: Any) -> None: ...

    def progress(self, type: str, **fields: Any) -> None: ...

    def finish(self, **fields: Any) -> None: ...


@dataclass(frozen=True)
class Run:
    """The response in which a tool works."""

    services: Services
    history: list[Json]
    output: ItemWriter

    @property
    def items(self) -> list[Json]:
        """The history, and what the response has added to it."""
        return self.history + self.output.items


class Kind(ABC):
    """A kind of tool: its entry in a definition, what a model can call, and the items of a call."""

    entry: ClassVar[type[Entry]]
    items: ClassVar[Mapping[str, ItemType]]
    only_one: ClassVar[str] = ""  # if an agent takes only one, what to call it in the refusal

    @abstractmethod
    async def offer(self, run: Run, entry: Json) -> list[Tool]:
        """What the model can call. Each tool's `source` has the entry's `type`.

        For the stand-in, a `source` may also have `role` ("search" or "code"), `read_only`, and
        `name` (the tool's name without its prefix).
        """

    @abstractmethod
    async def call(self, run: Run, tool: Tool, call: Call) -> None:
        """Run a call or hand it to the caller, and write its items to `run.output`."""

    @abstractmethod
    def recall(self, item: Json, answer: Json) -> Exchange | None:
        """The call that an item stands for, if any. `answer` is its output or decision, or {}."""

    def check(self, entry: Json, at: str) -> None:
        """Refuse what the entry's model lets through, but the service would not."""
        return

    def resolve(self, entry: Json, fill: Fill) -> Json:
        """The entry as a response uses and echoes it: with defaults, and placeholders filled."""
        return entry

    def needs_caller(self, tool: Tool) -> bool:
        """Whether a call ends the response, for the caller to answer."""
        return False

    def check_history(self, items: list[Json]) -> None:
        """Refuse a history from which no response can go on."""
        return

    async def resume(self, run: Run, tools: Mapping[str, Tool]) -> None:
        """Act on the caller's decisions, before the model is asked."""
        return

    def annotate(self, run: Run, text: str) -> list[Json]:
        """Annotations for a finished message, other than citations of passages."""
        return []

    def public(self, item: Json, include: Collection[str]) -> Json:
        """An item as the caller sees it."""
        return item


def search_tool(entry: Json, subject: str, name: str) -> Tool:
    """The tool with which a model searches `subject`."""
    parameters = {
        "type": "object",
        "properties": {"query": {"type": "string"}},
        "required": ["query"],
    }
    return Tool(name, describe_search(subject), parameters, entry | {"role": "search"})


def arguments_of(call: Call) -> Json:
    """A call's arguments. The request fails if they are not a JSON object."""
    try:
        return dict(from_json(call.text))
    except (TypeError, ValueError):
        raise tool_failed() from None


def fill_ids(ids: list[str], fill: Fill) -> list[str]:
    """Ids with their placeholders filled. The service drops those that are then empty."""
    return [filled for filled in map(fill, ids) if filled]


def without(item: Json, key: str) -> Json:
    """A copy that lacks the key."""
    return {name: value for name, value in item.items() if name != key}


def failed_because(reason: str) -> ApiError:
    """Foundry says only that a tool failed. Here the developer can read why, in the log."""
    logging.getLogger("foundry_emulator").warning("Emulator: %s", reason)
    return tool_failed()
