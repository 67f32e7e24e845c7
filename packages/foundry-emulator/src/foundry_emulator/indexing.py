"""Reading attached files into passages.

As on Azure, a file cannot be found right after it is attached. So that tests need not wait, it
is read as soon as someone asks for its status. A caller who never asks has to wait.
"""

import asyncio
import math
import time
from collections import defaultdict
from dataclasses import dataclass

from .extract import extract
from .fault_injection import FaultInjector
from .passages import split
from .store import Json, Store

UNPOLLED_SECONDS = 3  # about what Azure took for a small file
POLL_SECONDS = 5  # of work for one poll; what is left stays in progress until the next
FILES_AT_ONCE = 100
BYTES_AT_ONCE = 1_000_000  # a file of more is large, and is read alone


@dataclass(frozen=True)
class _File:
    job: Json
    name: str
    data: bytes
    sizes: Json


class Indexer:
    """Works off the jobs in the store, also those that an earlier process left."""

    def __init__(self, store: Store, faults: FaultInjector) -> None:
        self._store = store
        self._faults = faults
        self._locks: dict[tuple[str, bool], asyncio.Lock] = defaultdict(asyncio.Lock)

    async def on_poll(self, vector_store_id: str) -> None:
        """Someone asks how far the indexing is. They hear of small files before a large is read."""
        deadline = time.monotonic() + POLL_SECONDS
        queued_by = time.time() - self._faults.indexing_latency
        if not await self._index(vector_store_id, queued_by, deadline, large=False):
            await self._index(vector_store_id, queued_by, deadline, large=True)

    async def catch_up(self, vector_store_id: str) -> None:
        """Index what the service would have finished by now."""
        queued_by = time.time() - max(UNPOLLED_SECONDS, self._faults.indexing_latency)
        for large in (False, True):
            await self._index(vector_store_id, queued_by, math.inf, large=large)

    async def _index(self, id: str, queued_by: float, deadline: float, *, large: bool) -> bool:
        """Do the jobs of one size that were queued by that time. True if there were any."""
        found_any = False
        while time.monotonic() < deadline and await self._index_oldest(id, queued_by, large):
            found_any = True
        return found_any

    async def _index_oldest(self, id: str, queued_by: float, large: bool) -> bool:
        jobs = self._store.indexing_jobs(id)
        attached = self._store.attached_files(id)
        async with self._locks[id, large]:
            with self._store.transaction():
                files = self._oldest_files(id, queued_by, large)
            if not files:
                return False
            results = await asyncio.to_thread(lambda: [_read(file) for file in files])

            with self._store.transaction():
                for file, (passages, outcome) in zip(files, results, strict=True):
                    file_id = file.job["id"]
                    # Meanwhile the file may have been removed, or indexed by another process.
                    if jobs.find(file_id) == file.job:
                        jobs.discard(file_id)
                        attached.update(attached.get(file_id) | outcome)
                        self._store.passages(id).add(file_id, passages)
        return True

    def _oldest_files(self, id: str, queued_by: float, large: bool) -> list[_File]:
        """Small files are taken together, because a commit costs more than reading one."""
        files: list[_File] = []
        size = 0
        for job in self._store.indexing_jobs(id).oldest_first():
            if job["queued_at"] > queued_by or size > BYTES_AT_ONCE or len(files) == FILES_AT_ONCE:
                break
            file = self._store.files.get(job["id"])
            if (file["bytes"] > BYTES_AT_ONCE) != large:
                continue
            data = self._store.content(job["id"])
            sizes = self._store.attached_files(id).get(job["id"])["chunking_strategy"]["static"]
            files.append(_File(job, file["filename"], data, sizes))
            size += len(data)
        return files


def _read(file: _File) -> tuple[list[str], Json]:
    if file.job["fails"]:
        return [], _failure("server_error", "Indexing failed.")
    try:
        text = extract(file.name, file.data)
    except ValueError as error:
        return [], _failure("invalid_file", f"The file could not be read: {error}.")
    passages = split(text, file.sizes["max_chunk_size_tokens"], file.sizes["chunk_overlap_tokens"])
    return passages, {"status": "completed", "usage_bytes": len(text)}


def _failure(code: str, message: str) -> Json:
    return {"status": "failed", "last_error": {"code": code, "message": message}}
