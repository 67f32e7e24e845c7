"""Our objects in Foundry: what they are called, how we know them for ours, and what they use.

Names and metadata are stored, so changing one needs a migration.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, Self

from ..client.api import Api
from ..errors import ProjectError, RunError
from ..json_values import Json
from ..tools.documents import short_hash

MAX_AGENT_NAME = 63
FORMAT = 3
PROJECT_KEY = "foundry_agents_project"
FORMAT_KEY = "foundry_agents_format"
ROLE_KEY = "foundry_agents_role"

Role = Literal["release", "hosted", "marker", "variant", "sandbox"]


@dataclass(frozen=True)
class RemoteAgent:
    """An agent in Foundry.

    Attributes:
        role: What this project has it for, or None if it is someone else's.
        latest: The version that answers a caller who names none.
        pin: The version that its endpoint is pinned to, if any.
    """

    name: str
    role: str | None
    latest: Json
    pin: str | None
    is_enabled: bool

    @classmethod
    def of(cls, slug: str, agent: Json) -> Self:
        """The agent that Foundry describes so."""
        latest = agent["versions"]["latest"]
        selector = (agent.get("agent_endpoint") or {}).get("version_selector") or {}
        rules = selector.get("version_selection_rules") or []
        chosen = [str(rule.get("agent_version", "@latest")) for rule in rules]
        pin = next((version for version in chosen if version != "@latest"), None)
        is_enabled = agent.get("state") != "disabled"
        return cls(agent["name"], role_of(slug, latest), latest, pin, is_enabled)


async def find_agent(api: Api, remote_name: str) -> RemoteAgent | None:
    """The agent of that name, if there is one."""
    agent = await api.agent(remote_name)
    return RemoteAgent.of(api.slug, agent) if agent else None


async def list_agents(api: Api) -> list[RemoteAgent]:
    """Every agent of the Foundry project, ours or not."""
    return [RemoteAgent.of(api.slug, agent) for agent in await api.agents()]


def not_ours(remote_name: str) -> RunError:
    """The error for an agent whose name we need, and which someone else made."""
    message = f"Foundry has an agent {remote_name} that this project did not make."
    return RunError("not_ours", message)


def derived_name(base: str, purpose: str, *unique: str) -> str:
    """An agent name that starts like `base` and fits Foundry's limit, however long `base` is."""
    ending = f"-{purpose}-{hash_of([base, *unique])}"
    return base[: MAX_AGENT_NAME - len(ending)].rstrip("-") + ending


def hash_of(value: object) -> str:
    """A short hash of a JSON value."""
    return short_hash(json.dumps(value, sort_keys=True).encode())


def timestamp(seconds: float) -> str:
    """A Unix time in ISO 8601."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def labels(slug: str, role: Role, **more: str) -> dict[str, str]:
    """The metadata of an agent version or a vector store of this project."""
    return {PROJECT_KEY: slug, FORMAT_KEY: str(FORMAT), ROLE_KEY: role, **more}


def label(found: Json, key: str) -> str:
    """One value of an object's metadata, or an empty string."""
    return str((found.get("metadata") or {}).get(key, ""))


def role_of(slug: str, found: Json) -> str | None:
    """What an agent version or a vector store is for, or None if it is not this project's."""
    if label(found, PROJECT_KEY) != slug:
        return None
    written_as = label(found, FORMAT_KEY)
    if not written_as.isdecimal() or int(written_as) > FORMAT:
        raise ProjectError(
            "A newer release of the template wrote this project's objects in Foundry. "
            "Run `cruft update`."
        )
    return label(found, ROLE_KEY) or "release"


def store_ids(definition: Json) -> list[str]:
    """The vector stores that a definition searches."""
    tools = definition.get("tools") or []
    return [id for tool in tools for id in tool.get("vector_store_ids") or []]


def file_ids(definition: Json) -> list[str]:
    """The files that a definition gives to the code interpreter, without attachments' slots."""
    containers = [tool.get("container") for tool in definition.get("tools") or []]
    return [
        id
        for container in containers
        if isinstance(container, dict)
        for id in container.get("file_ids") or []
        if not id.startswith("{{")
    ]


def used_ids(definition: Json) -> set[str]:
    """Every store and file that a definition uses."""
    return {*store_ids(definition), *file_ids(definition)}


def ids_in(versions: Iterable[Json]) -> set[str]:
    """Every store and file that these versions use."""
    return {id for version in versions for id in used_ids(version.get("definition") or {})}
