"""A folder's documents in Foundry: what its files are called, which are there, and their upload."""

import asyncio
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

from ..client.api import Api, unless_gone
from ..concurrency import for_each
from ..errors import ProjectError, RunError
from ..events import Indexing
from ..json_values import Json
from ..tools.documents import Document, Folder, short_hash
from .cache import Cache
from .objects import label, role_of

PAGE_SIZE = 100
BATCH_SIZE = 500
INDEXING_SECONDS = 1800.0
MAX_POLL_SECONDS = 2.0
FILE_NAME = re.compile(
    r"([\w-]+)\.fa[12]-(\w{12})-(\w{12})-(\w{12})-(\w{12})(?:-(\w{12}))?(\.\w+|)", re.ASCII
)


@dataclass(frozen=True)
class FileName:
    """A file has no metadata, so its name says whose it is and what it holds, in hashes.

    Two names are equal if they stand for the same content at the same path, whoever uploaded them.
    """

    stem: str
    project: str
    folder: str
    path: str
    content: str
    extension: str
    checkout: str = field(default="", compare=False)  # empty for a file of the releases

    @classmethod
    def of(cls, slug: str, folder: str, document: Document, content: str) -> Self:
        """The name for a document, given its folder's key and its content's hash."""
        own_stem = document.path.rpartition("/")[2].rpartition(".")[0]
        stem = re.sub(r"[^A-Za-z0-9]+", "-", own_stem).strip("-")[:40] or "file"
        project = short_hash(slug.encode())
        return cls(stem, project, folder, document.key, content, document.extension)

    @classmethod
    def parse(cls, name: str) -> Self | None:
        """The parts of a name, or None if no project made it."""
        found = FILE_NAME.fullmatch(name)
        if not found:
            return None
        stem, project, folder, path, content, checkout, extension = found.groups("")
        return cls(stem, project, folder, path, content, extension, checkout)

    @property
    def plain(self) -> str:
        """What is left of the user's own name: the last part of its path, in plain letters."""
        return self.stem + self.extension

    def __str__(self) -> str:
        hashes = f"{self.project}-{self.folder}-{self.path}-{self.content}"
        if self.checkout:
            return f"{self.stem}.fa2-{hashes}-{self.checkout}{self.extension}"
        return f"{self.stem}.fa1-{hashes}{self.extension}"


@dataclass(frozen=True, eq=False)
class Snapshot:
    """What a folder held when it was read. `key` stands for the folder in names and metadata."""

    folder: Folder
    key: str
    documents: dict[FileName, Document]

    @classmethod
    async def read(cls, slug: str, folder: Folder) -> Self:
        """Read every document. Raises ProjectError, naming each one that cannot be used."""
        # As data a folder has another key, because its files then have other users.
        key = short_hash((folder.path if folder.searchable else f"data:{folder.path}").encode())
        hashes = await asyncio.to_thread(folder.hashes)
        documents = {FileName.of(slug, key, each, hash): each for each, hash in hashes.items()}
        return cls(folder, key, documents)

    @cached_property
    def digest(self) -> str:
        """A hash of every path and content."""
        names = [str(name) for name in self.documents]
        return short_hash(" ".join([str(len(names)), *names]).encode())

    def is_in(self, store: Json) -> bool:
        """Whether a store holds just these documents, told from the store object alone."""
        counts = store["file_counts"]
        return (
            label(store, "digest") == self.digest
            and store["status"] != "expired"
            and counts["completed"] == counts["total"] == len(self.documents)
        )


class Inventory:
    """Our stores and files, each listed once. With 10,000 documents, a list is 100 requests."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._stores = Cache[list[Json]]()
        self._files = Cache[dict[str, FileName]]()
        self._attached = Cache[dict[str, Json]]()
        self.uploaded_at: dict[str, int] = {}  # for each of `files`

    async def stores(self, role: str | None = None) -> list[Json]:
        """Our stores, or those with one role, oldest first."""
        listing = partial(self._api.get_all, "/vector_stores", limit=PAGE_SIZE, order="asc")
        listed = await self._stores.get(None, listing)
        ours = [store for store in listed if role_of(self._api.slug, store)]
        return [store for store in ours if role in (None, role_of(self._api.slug, store))]

    async def stores_of(self, snapshot: Snapshot, ids: Iterable[str]) -> list[Json]:
        """Those of these stores that were made for the snapshot's folder, in the same order."""
        stores = {s["id"]: s for s in await self.stores() if label(s, "folder") == snapshot.key}
        return [stores[id] for id in dict.fromkeys(ids) if id in stores]

    def forget_stores(self) -> None:
        """Have the stores listed anew, because sandboxes come and go at any time."""
        self._stores.clear()

    async def files(self) -> dict[str, FileName]:
        """Our files, by id."""
        return await self._files.get(None, self._list_files)

    async def attached(self, store_id: str) -> dict[str, Json]:
        """The files in a store, by id."""
        return await self._attached.get(store_id, partial(_files_in, self._api, store_id))

    async def indexed(self, store_id: str) -> dict[FileName, str]:
        """The id of each of our files that can be searched in a store."""
        files = await self.files()
        return {
            files[id]: id
            for id, file in (await self.attached(store_id)).items()
            if file["status"] == "completed" and id in files
        }

    async def _list_files(self) -> dict[str, FileName]:
        project = short_hash(self._api.slug.encode())
        files = {}
        for file in await self._api.get_all("/files", order="asc"):
            name = FileName.parse(file["filename"])
            if name and name.project == project:
                files[file["id"]] = name
                self.uploaded_at[file["id"]] = file["created_at"]
        return files


class Uploader:
    """Brings folders to Foundry, for the releases or else for the sandbox of `checkout`.

    Attributes:
        ids: The files that need no upload. The caller adds those that it may reuse.
        new_files: The ids of the files that it made.
        new_stores: The ids of the stores that it made.
    """

    def __init__(self, api: Api, checkout: str = "") -> None:
        self._api = api
        self._checkout = checkout
        self.ids: dict[FileName, str] = {}
        self.new_files: set[str] = set()
        self.new_stores: list[str] = []

    async def files(self, snapshot: Snapshot) -> list[str]:
        """Upload what is not there yet. Returns the id of every document's file."""
        missing = [name for name in snapshot.documents if name not in self.ids]
        earlier = len(self.new_files)

        async def send(name: FileName) -> None:
            content = await _content(snapshot.documents[name], name)
            id = await self._api.upload(str(replace(name, checkout=self._checkout)), content)
            self.ids[name] = id
            self.new_files.add(id)
            self._report("Uploading", snapshot, len(self.new_files) - earlier, len(missing))

        await for_each(missing, send)
        return [self.ids[name] for name in snapshot.documents]

    async def new_store(self, snapshot: Snapshot, metadata: Json, **options: object) -> str:
        """Make a store that holds the folder. Returns its id."""
        name = f"{self._api.slug} {snapshot.folder.path}"[:200]
        unfilled = _unfilled(snapshot, metadata)
        store = await self._api.post("/vector_stores", name=name, metadata=unfilled, **options)
        self.new_stores.append(store["id"])
        await self._fill(snapshot, unfilled, store["id"], attached={})
        return str(store["id"])

    async def refill(
        self, snapshot: Snapshot, metadata: Json, store_id: str, attached: dict[str, Json]
    ) -> None:
        """Make a sandbox's store hold the folder. A release's store never changes."""
        unfilled = _unfilled(snapshot, metadata)
        await self._api.post(f"/vector_stores/{store_id}", metadata=unfilled)
        await self._fill(snapshot, unfilled, store_id, attached)

    async def _fill(
        self, snapshot: Snapshot, metadata: Json, store_id: str, attached: dict[str, Json]
    ) -> None:
        path = f"/vector_stores/{store_id}"
        wanted = await self.files(snapshot)
        staying = {id for id in wanted if id in attached and attached[id]["status"] == "completed"}
        await self._detach(store_id, attached.keys() - staying)
        done = await self._index(snapshot, store_id, [id for id in wanted if id not in staying])
        counts = (await self._api.get(path))["file_counts"]
        if not len(staying) + done == counts["completed"] == counts["total"] == len(wanted):
            await self._check_each_file(snapshot, store_id)
        filled = metadata | {"digest": snapshot.digest, "files": str(len(wanted))}
        await self._api.post(path, metadata=filled)

    async def _detach(self, store_id: str, ids: Iterable[str]) -> None:
        await for_each(ids, lambda id: self._api.delete(f"/vector_stores/{store_id}/files/{id}"))

    async def _index(self, snapshot: Snapshot, store_id: str, ids: list[str]) -> int:
        """Attach files, in batches because that has a rate limit. Returns how many got indexed."""
        path = f"/vector_stores/{store_id}/file_batches"
        batches = {}  # by the id from creation, since a later answer may carry the store's instead
        for start in range(0, len(ids), BATCH_SIZE):
            batch = await self._api.post(path, file_ids=ids[start : start + BATCH_SIZE])
            batches[batch["id"]] = batch

        async def refresh(batch_id: str) -> None:
            if batches[batch_id]["status"] == "in_progress":
                batches[batch_id] = await self._api.get(f"{path}/{batch_id}")

        deadline = time.monotonic() + INDEXING_SECONDS
        pause = 0.05
        while True:
            await for_each(batches, refresh)
            done: int = sum(batch["file_counts"]["completed"] for batch in batches.values())
            is_running = any(batch["status"] == "in_progress" for batch in batches.values())
            if not is_running or time.monotonic() > deadline:
                return done
            self._report("Indexing", snapshot, min(done, len(ids)), len(ids))
            await asyncio.sleep(pause)
            pause = min(pause * 2, MAX_POLL_SECONDS)

    async def _check_each_file(self, snapshot: Snapshot, store_id: str) -> None:
        """The counts are off, and they may lag. Raise if the files themselves say so too."""
        listed = await _files_in(self._api, store_id)
        wanted = {self.ids[name]: document for name, document in snapshot.documents.items()}
        failures = {}
        code = "indexing_failed"
        for id, document in wanted.items():
            file = listed.get(id, {})
            if file.get("status") == "in_progress":
                code = "indexing_timeout"
                failures[id] = f"{document.path}: not done in {INDEXING_SECONDS:g} s"
            elif file.get("status") != "completed":
                reason = (file.get("last_error") or {}).get("message", "lost")
                failures[id] = f"{document.path}: {reason}"
        await self._detach(store_id, (listed.keys() - wanted.keys()) | failures.keys())
        # A file that was there before may be in other stores, where it works.
        await delete_documents(self._api, files=self.new_files & failures.keys())
        if failures:
            raise RunError(code, "\n".join(["These could not be indexed:", *failures.values()]))

    def _report(self, step: str, snapshot: Snapshot, done: int, total: int) -> None:
        self._api.listener(Indexing(text=f"{step} {snapshot.folder.path}", progress=(done, total)))


async def delete_documents(
    api: Api, *, stores: Iterable[str] = (), files: Iterable[str] = ()
) -> None:
    """Delete stores first, so that none is searched while it loses its files."""
    await for_each(stores, lambda id: api.delete(f"/vector_stores/{id}"))
    await for_each(files, lambda id: api.delete(f"/files/{id}"))


def _unfilled(snapshot: Snapshot, metadata: Json) -> Json:
    """The digest is withdrawn first and written last, so a fill that was cut short shows."""
    return metadata | {"folder": snapshot.key, "digest": "none", "files": "0"}


async def _content(document: Document, name: FileName) -> bytes:
    try:
        content = await asyncio.to_thread(document.content)
    except (OSError, ValueError) as error:
        raise ProjectError(f"{document.path}: {error}") from error
    if short_hash(content) != name.content:
        raise ProjectError(f"{document.path} changed during the upload. Run the command again.")
    return content


async def _files_in(api: Api, store_id: str) -> dict[str, Json]:
    """A store that is gone has none."""
    listing = api.get_all(f"/vector_stores/{store_id}/files", limit=PAGE_SIZE)
    return {file["id"]: file for file in await unless_gone(listing) or []}
