"""The agents of the working copy, as they would be released."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from ..client.api import Api
from ..errors import NotSetUpError, Problems, ProjectError, UnsetSettingError
from ..json_values import Json
from ..project.agent import Agent, as_template
from ..settings import MODEL, Settings
from ..tools.documents import Folder
from ..tools.toolbox import Toolbox
from .binding import app_needs
from .ledger import AppNeeds, ReleasedAgent
from .objects import hash_of, used_ids
from .reports import LeftOut
from .stores import Snapshot

# A conversation's tables reach the code interpreter through inputs like this one.
ATTACHMENT_SLOT = {"required": False, "default_value": "", "schema": {"type": "string"}}
MAX_DESCRIPTION = 512

FolderKey = tuple[str, bool]
# What stands for each folder in Foundry: one store or, for a folder of data, its files.
FolderIds = Mapping[Snapshot, list[str]]


@dataclass(frozen=True)
class Draft:
    """An agent as it would be released now.

    Attributes:
        fingerprint: A hash of the definition that takes no request, without what the stores hold.
    """

    api: Api
    agent: Agent
    model: str
    functions: list[Json]
    snapshots: list[Snapshot]
    fingerprint: str = ""

    @classmethod
    async def read(
        cls,
        api: Api,
        agent: Agent,
        toolbox: Toolbox,
        folders: Mapping[FolderKey, Snapshot],
        model: str | None = None,
    ) -> Self:
        """Ask the agent's MCP servers for their tools. `model` wins over the agent's own."""
        functions = await toolbox.functions(agent.tools, agent.file.source.place("tools"))
        model = model or agent.file.front.model or api.connection.settings.require(MODEL)
        snapshots = [folders[_key(folder)] for folder in _folders(agent)]
        draft = cls(api, agent, model, [each.definition() for each in functions], snapshots)

        async def by_name(connection: str) -> str:
            return connection

        ids = {s: [s.folder.identity if s.folder.searchable else s.digest] for s in snapshots}
        return replace(draft, fingerprint=hash_of(await draft._definition(ids, by_name)))

    @property
    def description(self) -> str:
        """What Foundry shows beside the agent's name."""
        return (self.agent.file.front.description or "")[:MAX_DESCRIPTION]

    @cached_property
    def needs(self) -> AppNeeds:
        """What an app has to know besides the definition."""
        folders = [snapshot.folder.path for snapshot in self.snapshots]
        return app_needs(self.api.connection.project, self.agent.file).changed(folders=folders)

    async def definition(self, ids: FolderIds) -> Json:
        """The agent as Foundry is told of it."""
        return await self._definition(ids, self.api.connection_id)

    def equals(self, definition: Json, record: ReleasedAgent, released: Json) -> bool:
        """Whether this draft's definition is the released one, which Foundry may have reworded."""
        if definition == released:
            return True
        return record.fingerprint == self.fingerprint and used_ids(definition) == used_ids(released)

    async def _definition(
        self, ids: FolderIds, find_connection: Callable[[str], Awaitable[str]]
    ) -> Json:
        agent = self.agent
        front = agent.file.front
        connection = self.api.connection
        by_key = {_key(snapshot.folder): ids[snapshot] for snapshot in self.snapshots}
        resources = _Resources(connection.settings, connection.on_azure, by_key, find_connection)
        tools = list(self.functions)
        for tool in agent.tools:
            tools += await tool.definitions(resources)
        slots = {slot: ATTACHMENT_SLOT for tool in agent.tools for slot in tool.attachment_slots()}
        instructions, inputs = as_template(agent.instructions)
        optional: dict[str, Any] = {
            "tools": tools or None,
            "structured_inputs": slots | inputs or None,
            "text": agent.output and {"format": agent.output.format},
            "temperature": front.temperature,  # reasoning models refuse any, so there is no default
            "top_p": front.top_p,
            "reasoning": front.reasoning and {"effort": front.reasoning},
        }
        definition = {"kind": "prompt", "model": self.model, "instructions": instructions}
        return definition | {key: value for key, value in optional.items() if value is not None}


@dataclass(frozen=True)
class _Resources:
    """The `Resources` that a tool's definitions point at."""

    settings: Settings
    on_azure: bool
    ids: dict[FolderKey, list[str]]
    find_connection: Callable[[str], Awaitable[str]]

    async def vector_store(self, folder: Folder) -> str:
        return self.ids[_key(folder)][0]

    async def files(self, folder: Folder) -> list[str]:
        return self.ids[_key(folder)]

    async def connection_id(self, name: str) -> str:
        return await self.find_connection(name)


@dataclass(frozen=True)
class Selection:
    """The agents that a command is about, with all that they delegate to.

    Attributes:
        named: Those that were asked for. None at all stands for the whole project.
        drafts: Those that are ready.
        left_out: Those that lack a setting.
    """

    named: Sequence[str]
    drafts: dict[str, Draft]
    left_out: dict[str, LeftOut]

    @classmethod
    async def read(cls, api: Api, names: Sequence[str]) -> Self:
        """Load the agents and read their documents. The errors of all are raised together."""
        connection = api.connection
        project = connection.project
        if isinstance(names, str):
            raise ProjectError("Give the agents' names as a list.")
        if not names and project.misplaced():
            raise ProjectError(*project.misplaced())

        left_out = {}
        ready = []
        for agent in project.with_delegates(project.agents(names or project.names())):
            try:
                agent.check_settings(connection.settings, connection.on_azure)
                ready.append(agent)
            except UnsetSettingError as error:
                optional = isinstance(error, NotSetUpError) and not names
                left_out[agent.name] = LeftOut(agent.name, str(error), optional)

        folders = await read_folders(api.slug, ready)
        drafts = {}
        async with connection.toolbox() as toolbox:
            for agent in ready:
                try:
                    drafts[agent.name] = await Draft.read(api, agent, toolbox, folders)
                except UnsetSettingError as error:
                    left_out[agent.name] = LeftOut(agent.name, str(error), optional=False)
        return cls(names, drafts, left_out)

    @property
    def notes(self) -> list[str]:
        """What was skipped in the agents' folders."""
        folders = [each.folder for draft in self.drafts.values() for each in draft.snapshots]
        return list(dict.fromkeys(note for folder in folders for note in folder.notes))

    def narrowed(self, released: set[str]) -> Self:
        """What belongs in the next release, given the agents of the served one.

        An agent is no use without its delegates. So one that was not asked for comes along if it
        has never been released, and one that is left out takes its callers with it.
        """
        drafts = dict(self.drafts)
        left_out = dict(self.left_out)
        absent = sorted(left_out.keys() - released)
        while absent:
            delegate = absent.pop(0)
            for name in [name for name in drafts if delegate in drafts[name].agent.delegates]:
                del drafts[name]
                reason = f"It delegates to {delegate}, which is left out."
                left_out[name] = LeftOut(name, reason, left_out[delegate].optional)
                if name not in released:
                    absent.append(name)
        for name in released - set(self.named) if self.named else ():
            drafts.pop(name, None)
            left_out.pop(name, None)
        return replace(self, drafts=drafts, left_out=left_out)


async def read_folders(slug: str, agents: Iterable[Agent]) -> dict[FolderKey, Snapshot]:
    """Read each folder once, however many agents use it. The errors of all are raised together."""
    folders = {_key(folder): folder for agent in agents for folder in _folders(agent)}
    snapshots = {}
    problems = Problems()
    for key, folder in folders.items():
        with problems.gather():
            snapshots[key] = await Snapshot.read(slug, folder)
    problems.raise_any()
    return snapshots


def _folders(agent: Agent) -> list[Folder]:
    return [folder for tool in agent.tools for folder in tool.folders()]


def _key(folder: Folder) -> FolderKey:
    return folder.identity, folder.searchable
