"""Find what no kept release and no checkout needs, and delete it.

What releases leave behind is listed in the ledger's write, and only that is deleted. An apply that
began earlier then loses its own write, and one that begins later reuses only what a kept release
names. So a delete can land at any time, however late, and harm no release.
"""

from collections.abc import Collection

from ..client.api import Api
from ..concurrency import for_each
from ..json_values import Json
from . import hosted
from .ledger import Ledger, ReleasedAgent, Trash, marker_name
from .objects import ids_in, label, role_of
from .reports import Change
from .sandbox import SANDBOX_DAYS
from .state import RemoteState
from .stores import delete_documents

DAY = 24 * 3600
ORPHAN_SECONDS = DAY  # what no release ever named may belong to an apply that is under way

VersionId = tuple[str, str]  # an agent's name in Foundry, and a version's number


async def tidied(state: RemoteState, ledger: Ledger, added: list[Json]) -> Ledger:
    """The next ledger without its old releases, and listing what it does not need as trash."""
    pins = [(agent.name, agent.pin) for agent in state.released.values() if agent.pin]
    pinned = await _find_versions(state.api, pins)
    kept = {release.number for release in ledger.releases[-ledger.keep :]}
    for version in pinned:
        release = ledger.release_with(version["name"].removeprefix(f"{state.api.slug}-"), version)
        if release and state.agents[version["name"]].is_enabled:
            kept.add(release.number)
    ledger = ledger.changed(releases=[each for each in ledger.releases if each.number in kept])
    return ledger.changed(trash=await _find_trash(state, ledger, added, pinned))


async def remaining_trash(state: RemoteState) -> Trash:
    """What the ledger lists for deletion, and is still there."""
    trash = state.ledger.trash
    stores = {store["id"] for store in await state.inventory.stores()} if trash.stores else set()
    files = await state.inventory.files() if trash.files else {}
    return Trash(
        agents=[name for name, each in state.agents.items() if each.role and name in trash.agents],
        versions=list(map(_id, await _find_versions(state.api, trash.versions))),
        stores=[id for id in trash.stores if id in stores],
        files=[id for id in trash.files if id in files],
    )


async def delete_trash(api: Api, trash: Trash) -> None:
    """Versions go first. An app that still has one then gets an error, and looks again."""

    async def delete_versions(remote_name: str) -> None:
        # One by one, because Foundry answers concurrent changes of an agent with 409.
        for name, version in trash.versions:
            if name == remote_name:
                await api.delete_version(name, version)

    await for_each(trash.agents, api.delete_agent)
    await for_each({name for name, _ in trash.versions}, delete_versions)
    await delete_documents(api, stores=trash.stores, files=trash.files)


async def remove_idle_sandboxes(state: RemoteState, added: list[Json]) -> None:
    """Remove those of each checkout whose stores have all expired, and whose agents are as old."""
    long_ago = _now(state, added) - SANDBOX_DAYS * DAY
    versions = [agent.latest for agent in state.with_role("sandbox")]
    stores = await state.inventory.stores("sandbox")
    active = [store for store in stores if store["status"] != "expired"]
    active += [version for version in versions if version["created_at"] > long_ago]
    known = {label(found, "checkout") for found in [*versions, *stores]}
    idle = known - {label(found, "checkout") for found in active}
    if idle:
        await remove_sandboxes(state, idle)


async def remove_sandboxes(state: RemoteState, checkouts: Collection[str] | None) -> list[Change]:
    """Delete the agents, stores and files of these checkouts, or of all. No release uses them."""

    def goes(checkout: str) -> bool:
        return checkouts is None or checkout in checkouts

    inventory = state.inventory
    agents = [a.name for a in state.with_role("sandbox") if goes(label(a.latest, "checkout"))]
    stores = [each for each in await inventory.stores("sandbox") if goes(label(each, "checkout"))]
    listed = await inventory.files()
    files = [id for id, name in listed.items() if name.checkout and goes(name.checkout)]
    trash = Trash(agents=agents, stores=[store["id"] for store in stores], files=files)
    await delete_trash(state.api, trash)

    changes = [Change("delete", "agent", name) for name in agents]
    changes += map(state.store_removal, stores)
    if files:
        changes.append(Change("delete", "document", f"{len(files):,} of a sandbox's own"))
    return changes


async def _find_trash(
    state: RemoteState, ledger: Ledger, added: list[Json], pinned: list[Json]
) -> Trash:
    now = _now(state, added)
    needed = {*map(_recorded_id, ledger.kept_agents), *map(_id, pinned)}
    dropped = [each for each in state.ledger.kept_agents if _recorded_id(each) not in needed]
    versions = await _old_versions(state, dropped, added, needed)
    versions += await hosted.old_versions(state, ledger)

    # Somebody's own agent may search one of our stores.
    others = state.with_role(None) + [state.released[name] for name in state.inherited()]
    used = ids_in([*added, *pinned, *(agent.latest for agent in others)])
    used |= {id for record in ledger.kept_agents for id in record.stores}
    new = set(map(_id, added))
    used |= await state.data_files(r for r in ledger.kept_agents if _recorded_id(r) not in new)
    due = {id for record in dropped for id in record.stores} | await state.data_files(dropped)
    due |= {*state.ledger.trash.stores, *state.ledger.trash.files}

    state.inventory.forget_stores()
    stores = [
        store["id"]
        for store in await state.inventory.stores("release")
        if store["id"] not in used
        and (store["id"] in due or store["created_at"] < now - ORPHAN_SECONDS)
    ]
    files = await _old_files(state, used, due, stores, now)
    return Trash(agents=_old_agents(state, needed), versions=versions, stores=stores, files=files)


def _now(state: RemoteState, added: list[Json]) -> int:
    """Ages go by Foundry's clock, which has at least reached its newest version."""
    versions = [*added, *(agent.latest for agent in state.released.values())]
    return max((version["created_at"] for version in versions), default=0)


def _id(version: Json) -> VersionId:
    return version["name"], version["version"]


def _recorded_id(record: ReleasedAgent) -> VersionId:
    return record.remote_name, record.version


async def _find_versions(api: Api, ids: list[VersionId]) -> list[Json]:
    return [version for version in await for_each(ids, lambda id: api.version(*id)) if version]


async def _old_versions(
    state: RemoteState, dropped: list[ReleasedAgent], added: list[Json], needed: set[VersionId]
) -> list[VersionId]:
    """The versions that we made and no longer need. Only agents that changed can have any."""
    api = state.api
    were_released = {*map(_recorded_id, dropped), *state.ledger.trash.versions}
    names = {name for name, _ in were_released} | {version["name"] for version in added}
    names -= {agent.name for agent in state.with_role("hosted")}
    old = []
    for versions in await for_each(sorted(names), api.versions):
        # The latest stays. Foundry would hand it to an apply that sends the same definition.
        for version in versions[1:]:
            is_ours = role_of(api.slug, version) and label(version, "release")
            if _id(version) not in needed and (is_ours or _id(version) in were_released):
                old.append(_id(version))
    return old


def _old_agents(state: RemoteState, needed: set[VersionId]) -> list[str]:
    """The agents that exist only for the sake of a version, such as its copy on another model."""
    in_use = {name for name, _ in needed} | {marker_name(state.api.slug)}
    sources = {f"{name}:{version}" for name, version in needed}
    return [
        agent.name
        for agent in state.agents.values()
        if agent.role not in (None, "release", "hosted", "sandbox")
        and agent.name not in in_use
        and label(agent.latest, "source") not in sources
    ]


async def _old_files(
    state: RemoteState, used: set[str], due: set[str], old_stores: list[str], now: int
) -> list[str]:
    inventory = state.inventory
    files = await inventory.files()
    # A sandbox borrows the files that it has in common with a release, and may outlive that.
    unused = {id for id, name in files.items() if not name.checkout}
    unused -= used | ids_in(agent.latest for agent in state.with_role("sandbox"))
    due = due | {id for id in unused if inventory.uploaded_at[id] < now - ORPHAN_SECONDS}
    for attached in await for_each(old_stores, inventory.attached):
        due.update(attached)
    unused &= due
    if not unused:
        return []
    staying = [store for store in await inventory.stores("release") if store["id"] in used]
    staying += [each for each in await inventory.stores("sandbox") if each["status"] != "expired"]
    for attached in await for_each([store["id"] for store in staying], inventory.attached):
        unused -= attached.keys()
    return sorted(unused)
