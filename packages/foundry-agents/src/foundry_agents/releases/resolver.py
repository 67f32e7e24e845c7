"""Which version of an agent answers a question. Nothing here changes what others get."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import PureWindowsPath

from ..client.api import Api
from ..client.connection import Connection
from ..errors import RunError, suggest
from ..events import Listener
from ..json_values import Json
from ..project.agent import Agent, AgentListing, Audience
from ..project.agent_file import AgentFile, FrontMatter, released_agent
from ..tools.code_interpreter import CodeInterpreterTool
from ..tools.file_search import FileSearchEntry
from ..tools.toolbox import Toolbox
from .binding import bind
from .cache import Cache
from .documents import ProjectPaths
from .ledger import Ledger, Release, ReleasedAgent, read_ledger
from .objects import derived_name, find_agent, hash_of, label, labels, role_of

CACHE_SECONDS = 30.0


@dataclass(frozen=True)
class Served:
    """A version in Foundry, and the agent that runs its functions.

    Attributes:
        name: The name in Foundry, which for a sandbox is not the agent's `remote_name`.
        release: The release's number, or None for a working copy that differs from it.
        path_of: Gives the path in the project of a file that the service names.
    """

    agent: Agent
    name: str
    version: str
    release: int | None
    path_of: Callable[[str], str]


@dataclass(frozen=True)
class _Lookup:
    """One reading of the ledger, with the released agents that were resolved by it."""

    ledger: Ledger
    agents: Cache[Served] = field(default_factory=Cache)
    listings: Cache[list[AgentListing]] = field(default_factory=Cache)


_lookups = Cache[_Lookup]()


def forget_releases() -> None:
    """Have this process look the releases up again, because it has just changed them."""
    _lookups.clear()


class Resolver:
    """Finds the versions for one question. Its delegates and pipeline steps get the same release.

    Args:
        released: Use the served release, whatever the working copy says.
        model: A deployment to use in place of each agent's own.
    """

    def __init__(self, connection: Connection, *, released: bool, model: str | None) -> None:
        self._connection = connection
        self._released = released
        self._model = model
        self._lookup: _Lookup | None = None

    async def serve(
        self, agent: str | Agent, toolbox: Toolbox, listener: Listener, *, fresh: bool = False
    ) -> Served:
        """Find or make the version to ask. With `fresh`, the last one turned out to be gone."""
        api = Api(self._connection, listener)
        if fresh:
            self._lookup = None
        elif self._released and not self._lookup:
            # What this process read earlier may lack the agent, or name a version that is gone.
            try:
                return await self._release(api, await self._look_up(api, CACHE_SECONDS), agent)
            except RunError as error:
                if error.code not in ("not_released", "release_damaged"):
                    raise
            self._lookup = None
        if self._released:
            lookup = await self._look_up(api, max_age=0)
            if not self._uses_files(lookup):
                return await self._release(api, lookup, agent)
        return await self._working_copy(api, agent, toolbox, fresh=fresh)

    async def agents(self, listener: Listener) -> list[AgentListing]:
        """The agents that can be asked, by name. A warm process makes no request for them."""
        project = self._connection.project
        if self._released:
            api = Api(self._connection, listener)
            lookup = await self._look_up(api, CACHE_SECONDS)
            if not self._uses_files(lookup):
                return [*await lookup.listings.get(None, partial(_listings, api, lookup.ledger))]
        return [_listing(name, project.agent_file(name), None) for name in project.names()]

    def _uses_files(self, lookup: _Lookup) -> bool:
        """The private emulator is nobody else's. Until it has a release, its apps use the files."""
        return not lookup.ledger.served and self._connection.settings.endpoint() == "local"

    async def _look_up(self, api: Api, max_age: float) -> _Lookup:
        """This question's reading of the ledger. A warm process makes no request for it."""

        async def read() -> _Lookup:
            return _Lookup(await read_ledger(api))

        if not self._lookup:
            connection = self._connection
            key = (connection.endpoint, connection.store_url, connection.project.root, api.slug)
            found = await _lookups.get(key, read, max_age)
            self._lookup = self._lookup or found  # another step may have come first
        return self._lookup

    async def _release(self, api: Api, lookup: _Lookup, agent: str | Agent) -> Served:
        own_file = agent if isinstance(agent, str) else (agent.name, agent.file.source.text)
        resolve = partial(_resolve, api, lookup.ledger, agent, self._model)
        return await lookup.agents.get((own_file, self._model), resolve)

    async def _working_copy(
        self, api: Api, agent: str | Agent, toolbox: Toolbox, *, fresh: bool
    ) -> Served:
        # These upload and write, which a deployed app never does, and its start is timed.
        from .drafts import Draft, read_folders
        from .sandbox import version_for

        connection = self._connection
        project = connection.project
        if isinstance(agent, str):
            agent = project.agent(agent)
        if self._released:  # no app's files were checked before the run
            agent.check_settings(connection.settings, connection.on_azure)
        folders = await read_folders(project.slug, [agent])
        draft = await Draft.read(api, agent, toolbox, folders, self._model)
        if not self._lookup:
            ledger = await read_ledger(api, needs_store=False, may_list=False)
            self._lookup = self._lookup or _Lookup(ledger)
        found = await version_for(draft, self._lookup.ledger, fresh=fresh)
        paths = ProjectPaths(project.root, [snapshot.folder.path for snapshot in draft.snapshots])
        return Served(agent, found.name, found.version, found.release, paths.path_of)


async def _resolve(api: Api, ledger: Ledger, agent: str | Agent, model: str | None) -> Served:
    project = api.connection.project
    name = agent if isinstance(agent, str) else agent.name
    version, release = await _find_version(api, ledger, name)
    own = _own_file(api, agent)
    needs = release.agents[name].needs
    bound = bind(project, name, own, needs, version["definition"], ledger.served_agents[name].needs)
    paths = ProjectPaths(project.root, needs.folders if needs else _searched_folders(own))
    if model and model != version["definition"]["model"]:
        version = await _variant(api, version, model)
    return Served(bound, version["name"], version["version"], release.number, paths.path_of)


async def _find_version(api: Api, ledger: Ledger, name: str) -> tuple[Json, Release]:
    """The version that answers, and the release that says what the app has to run for it."""
    served = ledger.served
    if not served:
        raise RunError("not_released", f"The agent {name} has not been released.")
    if name not in served.agents:
        advice = suggest(name, served.agents)
        raise RunError("not_released", f"Release {served.number} has no agent {name}. {advice}")
    record = served.agents[name]

    remote_name = api.connection.project.remote_name(name)
    agent = await find_agent(api, remote_name)
    pin = agent.pin if agent else None
    if pin and (remote_name, pin) != (record.remote_name, record.version):
        version = await api.version(remote_name, pin)
        if version:
            return version, _release_of_pin(api, ledger, served, name, version)
    else:
        version = await record.find_version(api, agent)
        if version:
            return version, served
    lost = f"Version {pin or record.version} of {record.remote_name}"
    raise RunError("release_damaged", f"{lost} is served, but was deleted in Foundry.")


def _release_of_pin(api: Api, ledger: Ledger, served: Release, name: str, version: Json) -> Release:
    """The kept release that has it, or else the served one, numbered as the one that made it."""
    release = ledger.release_with(name, version)
    if release:
        return release
    made_by = label(version, "release") or "1"
    is_ours = role_of(api.slug, version) and made_by.isdecimal()
    return served.changed(number=int(made_by)) if is_ours else served


def _own_file(api: Api, agent: str | Agent) -> AgentFile | None:
    """The app's own file. One that is broken is an error, because it may demand approvals."""
    if isinstance(agent, Agent):
        return agent.file
    project = api.connection.project
    return project.agent_file(agent) if agent in project.names() else None


async def _listings(api: Api, ledger: Ledger) -> list[AgentListing]:
    """This parses every agent's file, which costs several times as much as a question."""
    records = sorted(ledger.served_agents.items())
    return [_listing(name, _own_file(api, name), record) for name, record in records]


def _listing(name: str, own: AgentFile | None, record: ReleasedAgent | None) -> AgentListing:
    front = own.front if own else FrontMatter()
    needs = record.needs if record else None
    file = released_agent(name, tools=needs.tools) if needs else own
    entries = file.tools if file and file.tools else ()
    return AgentListing(
        name=name,
        title=front.name or name,
        description=record.description if record else front.description or "",
        takes_tables=any(kind == CodeInterpreterTool.kind for kind, _ in entries),
        audience=Audience.of([front.groups, needs.groups if needs else None]),
    )


def _searched_folders(file: AgentFile | None) -> list[str]:
    """The folders of an agent whose release does not list them, going by the app's own file."""
    if not file or not file.tools:
        return []
    given = [entry.file_search for _, entry in file.tools if isinstance(entry, FileSearchEntry)]
    return [PureWindowsPath(folder).as_posix() for folder in given]  # it takes either slash


async def _variant(api: Api, version: Json, model: str) -> Json:
    """The released definition with another model, which Foundry does not take in a request.

    It is an agent of its own. As a version, it would become what every caller by name gets.
    """
    source, number = version["name"], version["version"]
    definition = version["definition"] | {"model": model}
    name = derived_name(source, "model", number, hash_of(definition))
    agent = await find_agent(api, name)
    if agent and agent.latest["definition"] == definition:
        return agent.latest
    metadata = labels(api.slug, "variant", source=f"{source}:{number}")
    return await api.add_version(name, definition, f"{source} on {model}", metadata)
