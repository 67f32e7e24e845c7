"""What a kind of tool is, and what it can draw on."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

from agent_bindings import AgentCapabilities

from ..errors import NotSetUpError, ProjectError
from ..json_values import Json
from ..parsing.files import StrictModel
from ..results import Caller, Result
from ..settings import Settings
from .documents import Folder

if TYPE_CHECKING:
    from .approval import ApprovalRule

ON = ("true", "yes", "on", "1")
OFF = ("false", "no", "off", "0", "")


@dataclass(frozen=True)
class Outline:
    """What one agent may know of another."""

    description: str
    entries: Sequence[StrictModel]


@dataclass(frozen=True)
class LoadContext:
    """What a tool can draw on while its agent is loaded."""

    root: Path
    agent: str
    place: str  # the file and line of the tool's entry
    capabilities: Callable[[], AgentCapabilities]  # the project's skills and MCP servers
    outline: Callable[[str], Outline]


@dataclass(frozen=True)
class OpenContext:
    """What a tool can draw on while it connects to its server."""

    settings: Settings
    get_token: Callable[[str, str], Awaitable[str]]  # for a scope and a managed identity's id


@dataclass(frozen=True)
class CallContext:
    """What a function knows of the run that calls it."""

    caller: Caller | None
    ask_agent: Callable[[str, str], Awaitable[Result]]
    open_context: OpenContext


@dataclass(frozen=True)
class LocalTool:
    """Something that runs in this process. To Foundry, every one of them is a function."""

    kind: str
    name: str
    description: str
    parameters: Json
    run: Callable[[Json, CallContext], Awaitable[Any]]
    strict: bool = True
    timeout: float | None = 30
    approval: "ApprovalRule | None" = None  # with None, no call of it waits
    needs_token: bool = False  # it sends the caller's token, so it runs only while they are here
    may_change: bool = False

    def definition(self) -> Json:
        """The function as Foundry is told of it."""
        return {
            "type": "function",
            "name": self.name,
            "description": self.description,
            "parameters": self.parameters,
            "strict": self.strict,
        }


@dataclass(frozen=True)
class CallUpdate:
    """News of a call that Foundry runs. The first for an id starts the call."""

    id: str
    name: str
    arguments: Any = None  # None leaves them as they are
    output: Any = None
    finished: bool = False
    failed: bool = False


class Resources(Protocol):
    """The things in Foundry that a definition points at."""

    @property
    def settings(self) -> Settings: ...

    @property
    def on_azure(self) -> bool: ...

    async def vector_store(self, folder: Folder) -> str:
        """The id of the store that holds one of the tool's `folders`."""

    async def files(self, folder: Folder) -> list[str]:
        """The ids of the files of one of the tool's `folders`, which are not indexed."""

    async def connection_id(self, name: str) -> str:
        """The full id of one of the project's connections."""


class Tool:
    """One entry under `tools:`, loaded and checked. It holds nothing live.

    A kind needs `kind`, `Entry` and `load`, and then either `functions`, or else `definitions`,
    `read` and `names`. The rest is for the few kinds that need it.
    """

    kind: ClassVar[str]  # its key in the front matter
    Entry: ClassVar[type[StrictModel]]  # the keys of its entry
    bare_value: ClassVar[str | None] = None  # what the key alone, with no colon, stands for
    span_type: ClassVar[str] = "function"  # gen_ai.tool.type: function, extension or datastore
    include: ClassVar[tuple[str, ...]] = ()  # what a request includes to get its passages

    @classmethod
    def load(cls, entry: Any, context: LoadContext) -> Self:
        """Load an entry, with no connection. A bad one raises ValueError or ProjectError."""
        raise NotImplementedError

    @classmethod
    def combine(cls, tools: list[Self]) -> list[Self]:
        """Merge, or refuse, the tools of this kind that one agent has."""
        return tools

    @classmethod
    def from_definition(cls, definition: Json) -> list[Self] | None:
        """Its tools in a released definition, for an app whose own files may differ.

        With None, the entries that the release recorded are loaded.
        """
        return None

    def names(self) -> list[str]:
        """The names of its calls, as far as they are known offline."""
        return [function.name for function in self.functions()]

    # For a tool that runs in this process

    def functions(self) -> Sequence[LocalTool]:
        """Its functions that are known offline."""
        return ()

    @asynccontextmanager
    async def open(self, open_context: OpenContext) -> AsyncIterator[Sequence[LocalTool]]:
        """Its functions that only a server knows."""
        yield ()

    def instructions(self) -> str:
        """What it adds to the agent's instructions."""
        return ""

    # For a tool that Foundry runs

    async def definitions(self, resources: Resources) -> list[Json]:
        """What Foundry is told of it."""
        return []

    def read(self, item: Json, done: bool) -> CallUpdate | None:
        """What an item of a stream says about its calls. None if the item is not its own."""
        return None

    def may_change(self) -> bool:
        """Whether its calls may change something, so that none is ever retried."""
        return False

    def folders(self) -> Sequence[Folder]:
        """What has to be uploaded for it."""
        return ()

    def attachment_slots(self) -> Sequence[str]:
        """The structured inputs of its definition that each take an attached table's id."""
        return ()

    # For telling the user what is wrong

    def notes(self) -> list[str]:
        """What `agents check` should say about it, such as what was left out."""
        return []

    def check_settings(self, settings: Settings, on_azure: bool) -> None:
        """Raise ProjectError if a setting that it needs is unset or unusable."""

    def urls(self, settings: Settings, on_azure: bool) -> list[str]:
        """The user's APIs, to probe when a call fails."""
        return []


@dataclass(frozen=True)
class OptIn:
    """`opt_in: $SETTING` keeps an agent off Azure until that setting is turned on.

    With no `setting`, the tool is always on.
    """

    setting: str
    place: str

    @classmethod
    def parse(cls, given: str | None, place: str) -> Self:
        """Read the value of an `opt_in` key."""
        if given is None:
            return cls("", place)
        found = re.fullmatch(r"\$?\{?([A-Za-z_]\w*)\}?", given.strip())
        if not found:
            raise ValueError("`opt_in` names a setting, such as $ENABLE_WEB_SEARCH.")
        return cls(found[1], place)

    def check(self, settings: Settings, on_azure: bool, reason: str) -> None:
        """Raise NotSetUpError, with the reason for the switch, while it is off on Azure."""
        if not self.setting or not on_azure:
            return
        value = settings.get(self.setting).lower()
        if value in OFF:
            advice = f"To use it on Azure, set {self.setting}=true."
            raise NotSetUpError(f"{self.place}: {reason} {advice}")
        if value not in ON:
            raise ProjectError(f"{self.place}: {self.setting} must be true or false.")
