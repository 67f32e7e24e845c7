"""What an apply, a rollback or a destroy would change. Nothing here writes."""

import asyncio
import difflib
import json
import secrets
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ..concurrency import for_each
from ..errors import RunError
from ..json_values import Json
from . import hosted
from .bundle import Bundle, make_bundles
from .drafts import Draft, Selection
from .ledger import HostedCode, Release, ReleasedAgent
from .objects import file_ids, label, not_ours, used_ids
from .reports import Change
from .state import RemoteState
from .stores import FileName, Snapshot


@dataclass(frozen=True)
class AgentPlan:
    """What an apply needs for one agent.

    Attributes:
        record: The served version, if that will do for the next release too.
        code: What the next release records of its hosted agent.
        changes: How it differs from the served release, its documents included.
        repairs: Where Foundry lacks what the served release says of it.
    """

    draft: Draft
    record: ReleasedAgent | None
    code: HostedCode | None
    changes: list[Change]
    repairs: list[Change]


@dataclass(frozen=True)
class Plan:
    """What serving a release would do. A rollback has no `agents` or `bundles`.

    Attributes:
        changes: How it differs from the served one, removals aside.
        repairs: Where callers by name do not get what they should, after a kill or an edit.
        gone: The served or inherited agents that it lacks. Their `removals` need a yes.
        strays: The other agents that it lacks, which a command that was killed left enabled.
        bundles: What to upload for each hosted agent, if Foundry lacks that code.
    """

    changes: list[Change]
    repairs: list[Change]
    gone: set[str]
    removals: list[Change]
    strays: set[str]
    agents: dict[str, AgentPlan] = field(default_factory=dict)
    bundles: dict[str, Bundle] = field(default_factory=dict)


async def plan_apply(state: RemoteState, selection: Selection) -> Plan:
    """Plan the selected agents, and for the whole project its removals too."""
    drafts = selection.drafts
    served = state.ledger.served_agents
    with_code = [draft.agent for draft in drafts.values() if draft.agent.file.front.hosted]
    bundles = {}
    if with_code:
        bundles = await asyncio.to_thread(make_bundles, state.api.connection, with_code)
    plans = await for_each(drafts, lambda name: _plan_agent(state, drafts[name], bundles.get(name)))
    found = dict.fromkeys(change for plan in plans for change in plan.changes)
    changes = [change for change in found if change.kind != "agent"]
    changes += sorted((each for each in found if each.kind == "agent"), key=lambda each: each.name)

    present = served.keys() | state.inherited()
    gone = set() if selection.named else present - drafts.keys() - selection.left_out.keys()
    strays = state.enabled() - present - drafts.keys()
    removals = await _removals(state, gone)

    repairs = [_repair(state, name) for name in await state.out_of_step(served)]
    repairs += _stray_removals(state, strays)
    repairs += [repair for plan in plans for repair in plan.repairs]
    repairs += await hosted.differences(state, served)
    repairs = _not_covered(repairs, by=changes + removals)
    agents = dict(zip(drafts, plans, strict=True))
    return Plan(changes, repairs, gone, removals, strays, agents, bundles)


async def plan_rollback(state: RemoteState, release: Release) -> Plan:
    """Check that a kept release is whole, and compare it with what callers get."""
    found = await for_each(sorted(release.agents), lambda name: _plan_return(state, release, name))
    served = state.ledger.served_agents
    gone = served.keys() - release.agents.keys()
    strays = state.enabled() - state.inherited() - served.keys() - release.agents.keys()
    removals = await _removals(state, gone)
    repairs = _stray_removals(state, strays) + await hosted.differences(state, release.agents)
    changes = [change for change in found if change]
    return Plan(changes, _not_covered(repairs, by=removals), gone, removals, strays)


async def plan_destroy(state: RemoteState) -> list[Change]:
    """The agents and folders that would go. What exists only for their sake goes with them."""
    ours = [agent for agent in state.agents.values() if agent.role]
    shown = [agent for agent in ours if agent.role in ("release", "hosted", "sandbox")]
    stores = await state.inventory.stores()
    removals = [Change("delete", "agent", agent.name) for agent in shown]
    removals += dict.fromkeys(map(state.store_removal, stores))
    folders = {label(store, "folder") for store in stores}
    files = await state.inventory.files()
    loose = [name for name in files.values() if name.folder not in folders]
    if loose:
        removals.append(Change("delete", "document", f"{len(loose):,} in no store"))
    return removals or [Change("delete", "agent", agent.name) for agent in ours]


async def _plan_agent(state: RemoteState, draft: Draft, bundle: Bundle | None) -> AgentPlan:
    name = draft.agent.name
    remote_name = draft.agent.remote_name
    if state.is_foreign(name):
        raise not_ours(remote_name)
    record = state.ledger.served_agents.get(name)
    served = await state.definition(record) if record else {}

    # The draft gets the served ids, so that new documents alone do not show as a changed agent.
    ids = {}
    changes = []
    for snapshot in draft.snapshots:
        if snapshot.folder.searchable:
            ids[snapshot], differences = await _compare_store(state, snapshot, record)
        else:
            ids[snapshot], differences = await _compare_files(state, snapshot, served)
        changes += differences
    definition = await draft.definition(ids)

    staying = None
    if record and served:
        is_same = draft.equals(definition, record, served)
        if is_same and not changes and record.remote_name == remote_name:
            staying = record
        changes += _compare_agent(draft, record, served, served if is_same else definition)
    elif record and name in state.released:
        detail = "Its released version was deleted in Foundry."
        changes.append(Change("update", "agent", remote_name, detail))
    else:
        changes.append(Change("create", "agent", remote_name))

    code, code_changes, repairs = await _plan_code(state, name, record, bundle)
    return AgentPlan(draft, staying, code, changes + code_changes, repairs)


async def _plan_code(
    state: RemoteState, name: str, record: ReleasedAgent | None, bundle: Bundle | None
) -> tuple[HostedCode | None, list[Change], list[Change]]:
    """The code that the next release names for a hosted agent, its changes, and its repairs."""
    served = record.hosted if record else None
    if not bundle and not served:
        return None, hosted.removals(state, state.inherited() & {name}), []
    remote_name = hosted.hosted_name(state, name)
    if not bundle:
        return None, [Change("delete", "agent", remote_name)], []
    new = HostedCode(digest=bundle.digest, id=secrets.token_hex(8))
    if not served:
        return new, [Change("create", "agent", remote_name)], []
    if served.digest != bundle.digest:
        return new, [Change("update", "agent", remote_name, "Changed: code or settings")], []
    version = await hosted.version_with(state, name, served)
    if version and hosted.is_usable(version):
        return served, [], []
    repair = Change("update", "agent", remote_name, "The release's code was not built.")
    # After a failed build the id is new, or Foundry would hand that same version back.
    return new if version else served, [], [repair]


async def _compare_store(
    state: RemoteState, snapshot: Snapshot, record: ReleasedAgent | None
) -> tuple[list[str], list[Change]]:
    """The folder's served store, and what it lacks. A new agent is compared with another's."""
    ids = list(record.stores) if record else []
    ids += [id for other in state.ledger.served_agents.values() for id in other.stores]
    stores = await state.inventory.stores_of(snapshot, ids)
    if not stores:
        return [""], [Change("create", "store", snapshot.folder.path), *_compare(snapshot, ())]
    store_id = stores[0]["id"]
    if snapshot.is_in(stores[0]):
        return [store_id], []
    return [store_id], _compare(snapshot, await state.inventory.indexed(store_id))


async def _compare_files(
    state: RemoteState, snapshot: Snapshot, served: Json
) -> tuple[list[str], list[Change]]:
    """The served files of a folder of data, and how they differ from it."""
    files = await state.inventory.files()
    ids = [id for id in file_ids(served) if id in files and files[id].folder == snapshot.key]
    return ids, _compare(snapshot, {files[id] for id in ids})


def _compare(snapshot: Snapshot, present: Collection[FileName]) -> list[Change]:
    """How a folder differs from the documents that are `present` in Foundry."""
    old_paths = {name.path for name in present}
    new_paths = {name.path for name in snapshot.documents}
    changes = []
    for name, document in snapshot.documents.items():
        if name.path not in old_paths:
            changes.append(Change("create", "document", document.path))
        elif name not in present:
            changes.append(Change("update", "document", document.path))
    for name in sorted(present, key=str):
        if name.path not in new_paths:
            changes.append(Change("delete", "document", f"{snapshot.folder.path}/{name.plain}"))
    return changes


def _compare_agent(draft: Draft, record: ReleasedAgent, served: Json, new: Json) -> list[Change]:
    parts = _changed_parts(served, new)
    if record.description != draft.description:
        parts.append("description")
    groups = record.needs.groups if record.needs else None
    if groups != draft.needs.groups:
        before, after = (" or ".join(each or ["anyone"]) for each in (groups, draft.needs.groups))
        parts.append(f"for (from {before} to {after})")
    needs = draft.needs.changed(groups=groups)
    if record.needs and record.needs != needs and not {"tools", "text"} & set(parts):
        parts.append("tool settings")
    if not parts:
        return []
    detail = _describe(parts, served, new, draft.agent.file.source.name)
    return [Change("update", "agent", draft.agent.remote_name, detail)]


async def _plan_return(state: RemoteState, release: Release, name: str) -> Change | None:
    """What a rollback changes for one agent's callers."""
    remote_name = state.remote_name(name)
    if state.is_foreign(name):
        raise not_ours(remote_name)
    lost = await _lost_part(state, release.agents[name])
    if lost:
        outcome = f"release {release.number} cannot be served again"
        raise RunError("release_damaged", f"{lost} of {name} was deleted in Foundry, so {outcome}.")
    if name not in state.enabled():
        return Change("create", "agent", remote_name)
    latest = state.released[name].latest["definition"]
    definition = await state.definition(release.agents[name])
    parts = _changed_parts(latest, definition)
    if not parts:
        return None
    detail = _describe(parts, latest, definition, f"release {release.number}")
    return Change("update", "agent", remote_name, detail)


async def _lost_part(state: RemoteState, record: ReleasedAgent) -> str | None:
    definition = await state.definition(record)
    if not definition:
        return "The version"
    for store_id in record.stores:
        store = await state.api.find(f"/vector_stores/{store_id}")
        if not store or store["file_counts"]["completed"] < int(label(store, "files") or 0):
            return "A document"
    for file_id in file_ids(definition):
        if not await state.api.find(f"/files/{file_id}"):
            return "A data file"
    return None


async def _removals(state: RemoteState, names: set[str]) -> list[Change]:
    """The removal of these agents, of their hosted ones, and of the stores only they search."""
    removals = [Change("delete", "agent", state.remote_name(name)) for name in sorted(names)]
    removals += hosted.removals(state, names)
    served = state.ledger.served_agents
    leaving = {id for name in served.keys() & names for id in served[name].stores}
    leaving -= {id for name in served.keys() - names for id in served[name].stores}
    if leaving:
        stores = await state.inventory.stores()
        removals += [state.store_removal(store) for store in stores if store["id"] in leaving]
    return removals


def _stray_removals(state: RemoteState, names: set[str]) -> list[Change]:
    detail = "It answers callers by name, but the release does not have it."
    return [Change("delete", "agent", state.remote_name(name), detail) for name in sorted(names)]


def _repair(state: RemoteState, name: str) -> Change:
    agent = state.released.get(name)
    if not agent:
        return Change("create", "agent", state.remote_name(name))
    if not agent.is_enabled:
        return Change("update", "agent", agent.name, "It is released, but disabled in Foundry.")
    number = agent.latest["version"]
    detail = f"Callers by name get version {number}, which is not the released one."
    return Change("update", "agent", agent.name, detail)


def _not_covered(repairs: list[Change], by: list[Change]) -> list[Change]:
    """An agent that changes or goes needs no repair besides."""
    covered = {change.name for change in by if change.kind == "agent"}
    return [repair for repair in repairs if repair.name not in covered]


def _changed_parts(old: Json, new: Json) -> list[str]:
    """The keys in which two definitions differ. Other stores or files count as `documents`."""
    parts = [key for key in sorted(old.keys() | new.keys()) if old.get(key) != new.get(key)]
    if "tools" in parts and _tools_without_ids(old) == _tools_without_ids(new):
        parts[parts.index("tools")] = "documents"
    return parts


def _tools_without_ids(definition: Json) -> Any:
    ids = used_ids(definition)

    def drop_ids(value: Json) -> Json:
        lists = [key for key in ("vector_store_ids", "file_ids") if key in value]
        return value | {key: [id for id in value[key] if id not in ids] for key in lists}

    return json.loads(json.dumps(definition.get("tools") or []), object_hook=drop_ids)


def _describe(parts: list[str], old: Json, new: Json, new_name: str) -> str:
    """The parts that changed, and a diff of the instructions."""
    before = str(old.get("instructions") or "").splitlines()
    after = str(new.get("instructions") or "").splitlines()
    diff = difflib.unified_diff(before, after, "Foundry", new_name, lineterm="")
    return "\n".join([f"Changed: {', '.join(parts)}", *diff])
