"""Read formats 1 and 2 as the JSON of today's ledger. No other module knows them.

Format 1 has no ledger, so its agents are release 1, just as they are. Format 2 keeps its ledger in
the instructions of the agent that is now the marker. Converting changes neither.
"""

import json

from ..client.api import Api
from ..config import IDENTITY_FILE
from ..errors import RunError
from ..json_values import Json
from .objects import (
    FORMAT_KEY,
    RemoteAgent,
    hash_of,
    label,
    labels,
    list_agents,
    role_of,
    store_ids,
    timestamp,
)


async def converted_ledger(
    api: Api, ledger_agent: RemoteAgent | None, *, to_write: bool, may_list: bool
) -> Json:
    """What an earlier format left in Foundry. For a project with none of that, an empty ledger."""
    for version in await api.versions(ledger_agent.name) if ledger_agent else []:
        ledger = _from_format_2(api.slug, version)
        if ledger is not None:
            return ledger | {"inherited": await _applied(api) if to_write else []}
    agents = await list_agents(api) if may_list else []
    versions = [agent.latest for agent in agents if _is_format_1(api.slug, agent.latest)]
    if not versions:
        return {}
    if to_write:
        _check_same_project(api, {version["name"] for version in versions})
    return _from_format_1(api.slug, versions)


async def relabel_stores(api: Api) -> None:
    """Code of format 1 ignores the marker, but refuses to change a store of a newer format."""
    for store in await api.get_all("/vector_stores", limit=100):
        if _is_format_1(api.slug, store):
            metadata = labels(
                api.slug,
                "release",
                folder=label(store, "folder"),
                digest=label(store, "digest") or "none",
                files=str(store["file_counts"]["completed"]),
            )
            await api.post(f"/vector_stores/{store['id']}", metadata=metadata)


async def _applied(api: Api) -> list[str]:
    """Format 2 removed none of these without a yes, whether its ledger had them or not."""
    agents = [agent for agent in await list_agents(api) if agent.role == "release"]
    return sorted(agent.name.removeprefix(f"{api.slug}-") for agent in agents)


def _from_format_2(slug: str, version: Json) -> Json | None:
    """The entry in a version, unless it lost a race or was made by an edit in the portal."""
    if role_of(slug, version) != "ledger":
        return None
    try:
        entry: Json = json.loads(version["definition"]["instructions"])
        if entry.get("follows", 0) + 1 != int(version["version"]):
            return None
        for release in entry.get("releases", []):
            for record in release["agents"].values():
                record["remote_name"] = record.pop("holder")
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    return entry


def _from_format_1(slug: str, versions: list[Json]) -> Json:
    agents = {
        version["name"].removeprefix(f"{slug}-"): {
            "remote_name": version["name"],
            "version": version["version"],
            "digest": hash_of(version["definition"]),
            "description": version.get("description") or "",
            "stores": store_ids(version["definition"]),
        }
        for version in versions
    }
    time = timestamp(max(version["created_at"] for version in versions))
    return {"releases": [{"number": 1, "time": time, "agents": agents}], "last_number": 1}


def _is_format_1(slug: str, found: Json) -> bool:
    return bool(role_of(slug, found)) and label(found, FORMAT_KEY) == "1"


def _check_same_project(api: Api, theirs: set[str]) -> None:
    """Agents of format 1 name no identity. If none is an agent of ours, they are another's."""
    project = api.connection.project
    ours = {project.remote_name(name) for name in project.names()}
    if project.identity and ours and ours.isdisjoint(theirs):
        raise RunError(
            "other_project",
            f"Foundry holds a project that is also called {api.slug}, with no identity and "
            f"none of this one's agents. It has {min(theirs)}, for example. If it is this "
            f"project after all, delete {IDENTITY_FILE}, and `agents apply` writes a new one.",
        )
