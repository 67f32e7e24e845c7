"""Change what is served.

Apps follow the ledger, so one conditional write moves them all, and the first command to make it
wins. Nothing before that write changes a store or a version that a release uses.

A caller who names only the agent gets its latest version, and Foundry cannot add a version on a
condition. So every command, whether it won or lost, ends by putting the names as the ledger has
them.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace

from ..client.api import Api
from ..concurrency import for_each
from ..errors import FoundryError, RunError
from ..events import ignore
from ..json_values import Json
from . import cleanup, hosted
from .ledger import (
    Release,
    ReleasedAgent,
    Trash,
    check_unchanged,
    delete_ledger,
    marker_name,
    write_ledger,
)
from .objects import hash_of, labels, store_ids
from .plan import AgentPlan, Plan
from .reports import Report
from .state import RemoteState
from .stores import Snapshot, Uploader, delete_documents

UNDO_SECONDS = 60
SYNC_ROUNDS = 10


async def apply(
    state: RemoteState, plan: Plan, release: Release, keep: int, report: Report
) -> None:
    """Upload documents, add versions, write the ledger, clean up, and deploy hosted agents.

    `release` is the one to be, with the served agents so far.
    """
    api = state.api
    definitions = await _upload_documents(state, plan)
    await check_unchanged(api, state.ledger)

    async def publish(name: str) -> Json:
        description = plan.agents[name].draft.description
        return await _publish(state, release, name, definitions[name], description)

    leaving = plan.gone | definitions.keys()
    staying = {name: record for name, record in release.agents.items() if name not in leaving}
    async with _undone_on_failure(state, [*definitions, *staying]):
        added = dict(zip(definitions, await for_each(definitions, publish), strict=True))
        await _restore_names(state, release.changed(agents=staying))
        records = {name: _record(agent, added) for name, agent in plan.agents.items()}
        inherited = sorted(state.inherited() - plan.gone - records.keys())
        ledger = state.ledger.changed(keep=keep, inherited=inherited)
        if records or ledger.served:
            ledger = ledger.serving(release.changed(agents=staying | records))
        ledger = await cleanup.tidied(state, ledger, list(added.values()))
        await write_ledger(api, ledger)

    report.release = ledger.served_number
    with _as_warning(report):
        await sync_names(api, may_disable=plan.gone | plan.strays)
        await cleanup.delete_trash(api, ledger.trash)
        await cleanup.remove_idle_sandboxes(state, list(added.values()))
    await hosted.deploy(state, plan.bundles, report)


async def finish_clean_up(state: RemoteState, report: Report) -> None:
    """All that an apply with no change does: delete what the last listed and did not get to."""
    with _as_warning(report):
        await cleanup.delete_trash(state.api, await cleanup.remaining_trash(state))


async def roll_back(state: RemoteState, plan: Plan, release: Release, report: Report) -> None:
    """Serve a kept release again. Its stores are still there, so nothing is uploaded."""
    await check_unchanged(state.api, state.ledger)
    async with _undone_on_failure(state, release.agents):
        await _restore_names(state, release)
        await write_ledger(state.api, state.ledger.serving(release))
    report.release = release.number
    with _as_warning(report):
        await sync_names(state.api, may_disable=plan.gone | plan.strays)
    await hosted.deploy(state, {}, report)


async def destroy(state: RemoteState) -> None:
    """The ledger is emptied first and deleted last, so that another try can finish the job."""
    api = state.api
    await write_ledger(api, state.ledger.changed(releases=[], trash=Trash()))
    ours = {agent.name for agent in state.agents.values() if agent.role}
    await for_each(ours - {marker_name(api.slug)}, api.delete_agent)
    stores = [store["id"] for store in await state.inventory.stores()]
    await delete_documents(api, stores=stores, files=await state.inventory.files())
    await delete_ledger(api)


async def sync_names(api: Api, may_disable: Iterable[str]) -> None:
    """Give callers by name what the ledger serves.

    It looks again after its own writes, so whichever command writes last leaves the names right.
    Only the agents in `may_disable` can be disabled, since another apply may be adding one.
    """
    ours = set(may_disable)
    for _ in range(SYNC_ROUNDS):
        state = await RemoteState.read(api)
        served = state.ledger.served
        unwanted = (ours & state.enabled()) - state.ledger.served_agents.keys()
        await for_each(map(state.remote_name, unwanted), api.disable_agent)
        restored = await _restore_names(state, served) if served else []
        if not unwanted and not restored:
            return
        ours.update(restored)
    raise RunError("conflict", "Someone keeps changing the agents' latest versions.")


async def _restore_names(state: RemoteState, release: Release) -> list[str]:
    """Make each agent of a release the latest under its name. Returns those that were not."""

    async def restore(name: str) -> None:
        record = release.agents[name]
        await _publish(state, release, name, await state.definition(record), record.description)

    names = await state.out_of_step(release.agents)
    await for_each(names, restore)
    return names


async def _publish(
    state: RemoteState, release: Release, name: str, definition: Json, description: str
) -> Json:
    """Make a definition what callers by name get. Returns the version that holds it."""
    api = state.api
    metadata = labels(api.slug, "release", release=str(release.number))
    version = await api.add_version(state.remote_name(name), definition, description, metadata)
    if name in state.released and not state.released[name].is_enabled:
        await api.enable_agent(state.remote_name(name))
    return version


def _record(plan: AgentPlan, added: dict[str, Json]) -> ReleasedAgent:
    """What the ledger says of an agent, given the versions that were just added."""
    draft = plan.draft
    record = plan.record
    if not record:
        version = added[draft.agent.name]
        record = ReleasedAgent(
            remote_name=version["name"],
            version=version["version"],
            digest=hash_of(version["definition"]),
            stores=store_ids(version["definition"]),
        )
    return record.changed(
        description=draft.description,
        fingerprint=draft.fingerprint,
        needs=draft.needs,
        hosted=plan.code,
    )


@asynccontextmanager
async def _undone_on_failure(state: RemoteState, names: Iterable[str]) -> AsyncIterator[None]:
    """If the block fails, put the names back. If that fails too, the next command does it."""
    try:
        yield
    except BaseException:  # Ctrl-C too
        with suppress(FoundryError, TimeoutError):
            async with asyncio.timeout(UNDO_SECONDS):
                quiet = replace(state.api, listener=ignore)
                await sync_names(quiet, may_disable=set(names) - state.enabled())
        raise


@contextmanager
def _as_warning(report: Report) -> Iterator[None]:
    """Once the ledger is written, a failure changes nothing that apps get."""
    try:
        yield
    except RunError as error:
        report.warnings.append(f"The next apply will finish the clean-up. {error}")


async def _upload_documents(state: RemoteState, plan: Plan) -> dict[str, Json]:
    """Upload and index what is new. Returns the definition of each agent that needs a version."""
    uploader = Uploader(state.api)
    ids: dict[Snapshot, list[str]] = {}
    definitions = {}
    try:
        for name, agent in plan.agents.items():
            if agent.record:
                continue
            for snapshot in agent.draft.snapshots:
                if snapshot not in ids:
                    ids[snapshot] = await _upload(state, uploader, snapshot)
            definitions[name] = await agent.draft.definition(ids)
    except FoundryError as error:
        with suppress(RunError):  # nothing names them yet
            await delete_documents(state.api, stores=uploader.new_stores, files=uploader.new_files)
        if isinstance(error, RunError) and error.code != "unreachable":
            # The clean-up of an apply that finished first may have deleted a file that we reused.
            await check_unchanged(state.api, state.ledger)
        raise
    return definitions


async def _upload(state: RemoteState, uploader: Uploader, snapshot: Snapshot) -> list[str]:
    """The id of a store that holds the folder or, for a folder of data, those of its files.

    It reuses only what a kept release names, since a request to delete anything else may be on its
    way.
    """
    inventory = state.inventory
    kept = state.ledger.kept_agents
    if not snapshot.folder.searchable:
        named = await state.data_files(kept)
        uploader.ids |= {name: id for id, name in (await inventory.files()).items() if id in named}
        return await uploader.files(snapshot)
    stores = await inventory.stores_of(snapshot, [id for record in kept for id in record.stores])
    for store in stores:
        if snapshot.is_in(store):
            return [store["id"]]
    for indexed in await for_each([store["id"] for store in stores], inventory.indexed):
        uploader.ids |= indexed
    return [await uploader.new_store(snapshot, labels(state.api.slug, "release"))]
