"""What Foundry and the state store hold for a project."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Self

from ..client.api import Api
from ..concurrency import for_each
from ..json_values import Json
from .cache import Cache
from .ledger import Ledger, ReleasedAgent, read_ledger
from .objects import RemoteAgent, file_ids, list_agents, role_of
from .reports import Change, Pin
from .stores import Inventory


class RemoteState:
    """The ledger and the agents at one moment, with the stores and files on demand.

    Attributes:
        agents: Every agent of the Foundry project, by its name there.
        released: The agents that any apply made, disabled ones too, by their names in the project.
    """

    def __init__(self, api: Api, ledger: Ledger, agents: list[RemoteAgent]) -> None:
        self.api = api
        self.ledger = ledger
        self.inventory = Inventory(api)
        self.agents = {agent.name: agent for agent in sorted(agents, key=lambda each: each.name)}
        prefix = f"{api.slug}-"
        self.released = {each.name.removeprefix(prefix): each for each in self.with_role("release")}
        self._versions = Cache[Json | None]()

    @classmethod
    async def read(cls, api: Api, *, to_write: bool = True, needs_store: bool = True) -> Self:
        """Raises if Foundry holds another project of this name, or names another store."""
        ledger = await read_ledger(api, to_write=to_write, needs_store=needs_store)
        in_ledger = {record.remote_name for record in ledger.kept_agents}

        async def recognized(agent: RemoteAgent) -> RemoteAgent:
            """A version saved in the portal may lack our metadata, but the agent is ours."""
            if agent.role or agent.name not in in_ledger:
                return agent
            is_ours = any(role_of(api.slug, each) for each in await api.versions(agent.name))
            return replace(agent, role="release") if is_ours else agent

        return cls(api, ledger, await for_each(await list_agents(api), recognized))

    def with_role(self, role: str | None) -> list[RemoteAgent]:
        """The agents with this role. Other people's have the role None."""
        return [agent for agent in self.agents.values() if agent.role == role]

    def remote_name(self, name: str) -> str:
        """The name in Foundry of a released agent."""
        return f"{self.api.slug}-{name}"

    def is_foreign(self, name: str) -> bool:
        """Whether the name that an agent of the project needs is taken by something else."""
        return name not in self.released and self.remote_name(name) in self.agents

    def enabled(self) -> set[str]:
        """The released agents that answer callers."""
        return {name for name, agent in self.released.items() if agent.is_enabled}

    def inherited(self) -> set[str]:
        """Those of them that may be someone's work from a lost ledger, as they predate this one."""
        unknown = self.enabled() - self.ledger.served_agents.keys()
        return unknown.intersection(self.ledger.inherited) if self.ledger.served else unknown

    def pins(self) -> list[Pin]:
        """The agents that answer callers, and are pinned."""
        agents = self.released.items()
        return [Pin(name, agent.pin) for name, agent in agents if agent.pin and agent.is_enabled]

    async def out_of_step(self, records: dict[str, ReleasedAgent]) -> list[str]:
        """The agents whose callers by name do not get these released versions, and could."""
        names = []
        for name, record in sorted(records.items()):
            agent = self.released.get(name)
            if agent and agent.is_enabled and record.matches(agent.latest):
                continue
            if not self.is_foreign(name) and await self.definition(record):
                names.append(name)
        return names

    async def definition(self, record: ReleasedAgent) -> Json:
        """A released definition. It is empty if someone deleted the version."""
        find = partial(record.find_version, self.api, self.agents.get(record.remote_name))
        key = (record.remote_name, record.version, record.digest)
        version = await self._versions.get(key, find)
        return dict(version["definition"]) if version else {}

    async def data_files(self, records: Iterable[ReleasedAgent]) -> set[str]:
        """The files that these released agents give to the code interpreter."""
        with_folders = [record for record in records if not record.needs or record.needs.folders]
        definitions = await for_each(with_folders, self.definition)
        return {id for definition in definitions for id in file_ids(definition)}

    def store_removal(self, store: Json) -> Change:
        """The removal of a store, under the name of its folder."""
        name = store.get("name") or store["id"]
        return Change("delete", "store", name.removeprefix(f"{self.api.slug} "))
