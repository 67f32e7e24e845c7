"""Answer from the working copy: by the release where they are equal, and else in a sandbox."""

import secrets
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..concurrency import for_each
from ..errors import ProjectError
from ..json_values import Json
from .drafts import Draft
from .ledger import Ledger, ReleasedAgent, read_ledger
from .objects import (
    derived_name,
    file_ids,
    find_agent,
    hash_of,
    ids_in,
    label,
    labels,
    list_agents,
    not_ours,
    role_of,
    store_ids,
)
from .stores import Inventory, Snapshot, Uploader, delete_documents

if TYPE_CHECKING:
    from filelock import AsyncFileLock  # slow to import, and only a change needs a lock

SANDBOX_DAYS = 7
KEPT_VERSIONS = 5  # a question that is under way may use one that is not the latest


class Reference(NamedTuple):
    """A version of an agent. `release` is None unless the working copy equals that release."""

    name: str
    version: str
    release: int | None = None


async def version_for(draft: Draft, ledger: Ledger, *, fresh: bool) -> Reference:
    """A version that holds the draft. With `fresh`, a version's mere record is not trusted."""
    record = ledger.served_agents.get(draft.agent.name)
    if record and not fresh and await _holds(draft, record.fingerprint, record.stores):
        return _in_release(ledger, record, draft)
    return await _Sandbox(draft, ledger).reference(fresh)


def checkout_id(root: Path) -> str:
    """Tells this checkout from every other, even from a copy that took `.foundry/` along."""
    from filelock import FileLock

    path = root / ".foundry" / "checkout"
    try:
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                path.write_text(secrets.token_hex(16), encoding="ascii")
            token = path.read_bytes().hex()
    except OSError as error:
        raise ProjectError(
            f"{path.parent} cannot be written: {error.strerror}. A sandbox needs it. "
            "An app needs no sandbox: give it `released=True`."
        ) from None
    # A copy has the same token, but it lies elsewhere or is another file to the file system.
    return hash_of([token, str(root), path.stat().st_ino])


def _in_release(ledger: Ledger, record: ReleasedAgent, draft: Draft) -> Reference:
    # A changed `approval`, say, needs no new version, but it is not what was released.
    is_equal = record.needs in (None, draft.needs)
    return Reference(record.remote_name, record.version, ledger.served_number if is_equal else None)


async def _holds(draft: Draft, fingerprint: str, ids: list[str]) -> bool:
    """Whether a version with this fingerprint and these stores is the draft, documents and all."""
    if fingerprint != draft.fingerprint:
        return False
    searched = [snapshot for snapshot in draft.snapshots if snapshot.folder.searchable]
    if not searched:
        return True
    stores = await for_each(ids, lambda id: draft.api.find(f"/vector_stores/{id}"))
    return all(any(store and wanted.is_in(store) for store in stores) for wanted in searched)


class _Sandbox:
    """One agent of this checkout's own. It borrows what it has in common with the release."""

    def __init__(self, draft: Draft, ledger: Ledger) -> None:
        self.api = draft.api
        self.draft = draft
        self.ledger = ledger
        self.root = self.api.connection.project.root
        self.checkout = checkout_id(self.root)
        self.name = derived_name(draft.agent.remote_name, "try", self.checkout, draft.model)

    async def reference(self, fresh: bool) -> Reference:
        found = None if fresh else await self._existing()
        if found:
            return found
        async with self._lock(self.name):
            # Whoever held the lock before may have done the work.
            found = None if fresh else await self._existing()
            return found or await self._update()

    def _lock(self, name: str) -> "AsyncFileLock":
        """A lock among the tasks and processes of this checkout. A killed process lets go of it."""
        from filelock import AsyncFileLock

        # In an executor, a cancelled task could leave its thread holding the lock.
        path = self.root / ".foundry" / "locks" / f"{name}.lock"
        return AsyncFileLock(path, run_in_executor=False)

    async def _existing(self) -> Reference | None:
        agent = await find_agent(self.api, self.name)
        if not agent:
            return None
        latest = agent.latest
        if await _holds(self.draft, label(latest, "fingerprint"), store_ids(latest["definition"])):
            return Reference(self.name, latest["version"])
        return None

    async def _update(self) -> Reference:
        draft = self.draft
        if draft.agent.name not in self.ledger.served_agents:
            await self._look_at_released_name()
        record = self.ledger.served_agents.get(draft.agent.name)
        version = await record.find_version(self.api) if record else None
        released = version["definition"] if version else {}
        ids = {}
        for snapshot in draft.snapshots:
            async with self._lock(snapshot.key):
                if snapshot.folder.searchable:
                    ids[snapshot] = [await self._store(snapshot, released)]
                else:
                    ids[snapshot] = await self._files(snapshot, released)
        definition = await draft.definition(ids)
        if record and released and draft.equals(definition, record, released):
            return _in_release(self.ledger, record, draft)

        metadata = self._labels(fingerprint=draft.fingerprint)
        made = await self.api.add_version(self.name, definition, draft.description, metadata)
        if int(made["version"]) > KEPT_VERSIONS:
            await self.api.delete_version(self.name, str(int(made["version"]) - KEPT_VERSIONS))
        return Reference(self.name, made["version"])

    async def _look_at_released_name(self) -> None:
        """Say now what would stop the agent's first apply, and find a release that was missed."""
        remote_name = self.draft.agent.remote_name
        versions = await self.api.versions(remote_name)
        if not versions:
            return
        if not any(role_of(self.api.slug, version) == "release" for version in versions):
            raise not_ours(remote_name)
        if not self.ledger.served:  # a question reads the ledger without `may_list`
            self.ledger = await read_ledger(self.api, needs_store=False)

    async def _store(self, snapshot: Snapshot, released: Json) -> str:
        """A served store if one holds the folder, and else this checkout's own, made to hold it."""
        inventory = Inventory(self.api)
        served = [id for record in self.ledger.served_agents.values() for id in record.stores]
        lenders = await inventory.stores_of(snapshot, store_ids(released) + served)
        own = [
            store
            for store in await inventory.stores("sandbox")
            if (label(store, "checkout"), label(store, "folder")) == (self.checkout, snapshot.key)
        ]
        for store in lenders + own:
            if snapshot.is_in(store):
                return str(store["id"])

        uploader = await self._uploader(inventory)
        for store in lenders:
            uploader.ids = await inventory.indexed(store["id"]) | uploader.ids
        selection = hash_of(snapshot.folder.identity)  # each `exclude` has its own store
        store_id = ""
        used: set[str] = set()
        for store in own:
            if store["status"] == "expired":
                await delete_documents(self.api, stores=[store["id"]])
            elif label(store, "selection") == selection:
                store_id = store["id"]
            else:
                used.update(await inventory.attached(store["id"]))
        metadata = self._labels(selection=selection)
        if store_id:
            uploader.ids |= await inventory.indexed(store_id)
            await uploader.refill(snapshot, metadata, store_id, await inventory.attached(store_id))
        else:
            expiry = {"anchor": "last_active_at", "days": SANDBOX_DAYS}
            store_id = await uploader.new_store(snapshot, metadata, expires_after=expiry)
        used.update(uploader.ids[name] for name in snapshot.documents)
        await self._delete_files(inventory, snapshot, but=used)
        return store_id

    async def _files(self, snapshot: Snapshot, released: Json) -> list[str]:
        inventory = Inventory(self.api)
        files = await inventory.files()
        uploader = await self._uploader(inventory)
        uploader.ids |= {files[id]: id for id in file_ids(released) if id in files}
        ids = await uploader.files(snapshot)
        if uploader.new_files:
            # Another agent's sandbox is right again as soon as an edit is undone.
            others = [each.latest for each in await list_agents(self.api) if each.name != self.name]
            await self._delete_files(inventory, snapshot, but={*ids, *ids_in(others)})
        return ids

    async def _uploader(self, inventory: Inventory) -> Uploader:
        """One that reuses this checkout's own files."""
        files = await inventory.files()
        uploader = Uploader(self.api, self.checkout)
        uploader.ids |= {name: id for id, name in files.items() if name.checkout == self.checkout}
        return uploader

    async def _delete_files(self, inventory: Inventory, snapshot: Snapshot, but: set[str]) -> None:
        """Delete this checkout's own files of a folder."""
        unused = [
            id
            for id, name in (await inventory.files()).items()
            if name.checkout == self.checkout and name.folder == snapshot.key and id not in but
        ]
        await delete_documents(self.api, files=unused)

    def _labels(self, **more: str) -> dict[str, str]:
        return labels(self.api.slug, "sandbox", checkout=self.checkout, **more)
