"""Vector stores: files come and go, passages are found by keyword or meaning, and stores expire."""

import re
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from .embeddings import Embedder
from .errors import ApiError, invalid
from .extract import EXTENSIONS, plain_letters
from .fault_injection import FaultInjector
from .indexing import Indexer
from .language import STOP_WORDS
from .store import Json, Passages, Store
from .wire import new_id

MAX_FILES = 10_000
DAY = 24 * 60 * 60
STATUSES = ("in_progress", "completed", "failed", "cancelled")
MAX_QUERY_WORDS = 64
FUSION = 60  # the usual constant of reciprocal rank fusion


@dataclass(frozen=True)
class Attachment:
    """A file to attach, and how to index it."""

    file_id: str
    chunk_sizes: Json
    attributes: Json | None


class VectorStores:
    """The rules for a project's vector stores. Call what writes inside a transaction."""

    def __init__(self, store: Store, faults: FaultInjector, embedder: Embedder | None) -> None:
        self.indexer = Indexer(store, faults)
        self.embedder = embedder  # without one, a search is by keyword alone
        self._store = store
        self._faults = faults

    def create(self, fields: Json) -> str:
        """Make an empty vector store, and return its id."""
        now = self._faults.now()
        id = new_id("vs_", 24)
        body = {"id": id, "object": "vector_store", "created_at": now, "last_active_at": now}
        self._store.vector_stores.add(body | fields)
        return id

    def update(self, id: str, changes: Json) -> None:
        """Change the name, the metadata or the time to expiry. Expiry cannot be undone."""
        vector_store = self._store.vector_stores.get(id)
        if "expires_after" in changes:
            self._refuse_if_expired(vector_store)
        self._store.vector_stores.update(vector_store | changes)

    def delete(self, id: str) -> None:
        """Delete a vector store. Its files stay in the project."""
        self._store.vector_stores.delete(id)
        self._store.attached_files(id).clear()
        self._store.batches(id).clear()
        self._store.indexing_jobs(id).clear()
        self._store.passages(id).clear()

    def attach(
        self, id: str, attachments: Sequence[Attachment], batch_id: str | None = None
    ) -> None:
        """Queue files for indexing, all or none."""
        self._use(id)
        for attachment in attachments:
            self._queue(id, attachment, batch_id)
        if self._store.attached_files(id).count() > MAX_FILES:
            raise invalid(f"A vector store holds at most {MAX_FILES:,} files.", "file_id")

    def detach(self, id: str, file_id: str) -> None:
        """Take a file out of a vector store."""
        self._store.attached_files(id).delete(file_id)
        self._store.indexing_jobs(id).discard(file_id)
        self._store.passages(id).remove(file_id)

    async def search(self, id: str, query: str, limit: int) -> list[Json]:
        """The best passages, in the form of a file search call's results."""
        with self._store.transaction():
            self._use(id)
        await self.indexer.catch_up(id)
        query = plain_letters(query)
        passages = self._store.passages(id)
        rankings = [_by_keyword(passages, query, limit)]
        if self.embedder:
            rankings.append(await self.embedder.nearest(passages, query, limit))

        results = []
        for passage_id, score in _fuse(rankings)[:limit]:
            passage = passages.find(passage_id)
            if passage is None:
                continue
            attached = self._store.attached_files(id).get(passage.file_id)
            result = {
                "file_id": passage.file_id,
                "filename": self._store.files.get(passage.file_id)["filename"],
                "score": score,
                "text": passage.text,
                "attributes": attached.get("attributes", {}),
            }
            results.append(result)
        return results

    def describe(self, id: str) -> Json:
        """A vector store as the service shows it."""
        vector_store = self._store.vector_stores.get(id)
        shown = vector_store | self._progress(id)
        shown["expires_at"] = _expires_at(vector_store)
        if self._has_expired(vector_store):
            shown["status"] = "expired"
        return shown

    def describe_batch(self, id: str, batch_id: str) -> Json:
        """A file batch as the service shows it."""
        shown = self._store.batches(id).get(batch_id) | self._progress(id, batch_id)
        del shown["usage_bytes"]
        return shown

    def _use(self, id: str) -> None:
        """Count a search or an attachment as activity, which puts off expiry."""
        vector_store = self._store.vector_stores.get(id)
        self._refuse_if_expired(vector_store)
        self._store.vector_stores.update(vector_store | {"last_active_at": self._faults.now()})

    def _queue(self, id: str, attachment: Attachment, batch_id: str | None) -> None:
        file_id = attachment.file_id
        _refuse_unless_searchable(self._store.files.get(file_id)["filename"])
        attached: Json = {
            "id": file_id,
            "object": "vector_store.file",
            "usage_bytes": 0,
            "created_at": self._faults.now(),
            "vector_store_id": id,
            "status": "in_progress",
            "last_error": None,
            "chunking_strategy": {"type": "static", "static": attachment.chunk_sizes},
        }
        if attachment.attributes:
            attached["attributes"] = attachment.attributes
        if batch_id:
            attached["batch_id"] = batch_id
        self._store.attached_files(id).add(attached)
        self._store.passages(id).remove(file_id)

        jobs = self._store.indexing_jobs(id)
        fails = self._faults.take("failed_indexing") is not None
        if not fails and self._faults.take("stuck_indexing"):
            jobs.discard(file_id)
        else:
            jobs.add({"id": file_id, "queued_at": time.time(), "fails": fails})

    def _progress(self, id: str, batch_id: str | None = None) -> Json:
        totals = self._store.file_totals(id, batch_id)
        counts = {status: totals.by_status[status] for status in STATUSES}
        return {
            "status": "in_progress" if counts["in_progress"] else "completed",
            "file_counts": counts | {"total": totals.by_status.total()},
            "usage_bytes": totals.usage_bytes,
        }

    def _has_expired(self, vector_store: Json) -> bool:
        expires_at = _expires_at(vector_store)
        return expires_at is not None and expires_at <= self._faults.now()

    def _refuse_if_expired(self, vector_store: Json) -> None:
        if self._has_expired(vector_store):
            raise ApiError(400, None, f"Vector store {vector_store['id']} is expired.", openai=True)


def _expires_at(vector_store: Json) -> int | None:
    # Release 0.1.0 stored any object here.
    days = (vector_store["expires_after"] or {}).get("days")
    if not isinstance(days, int):
        return None
    return int(vector_store["last_active_at"]) + days * DAY


def _refuse_unless_searchable(filename: str) -> None:
    extension = PurePosixPath(filename).suffix
    if extension not in EXTENSIONS:
        problem = f"Files with extensions [{extension}] are not supported for retrieval."
        message = f"{problem} Use {' '.join(EXTENSIONS)}."
        raise ApiError(400, "unsupported_file", message, "file_id", openai=True)


def _by_keyword(passages: Passages, query: str, limit: int) -> list[int]:
    words = list(dict.fromkeys(re.findall(r"[^\W_]+", query.lower())))
    telling = [word for word in words if word not in STOP_WORDS] or words
    if not telling:
        return []
    return passages.with_words(telling[:MAX_QUERY_WORDS], limit)


def _fuse(rankings: list[list[int]]) -> list[tuple[int, float]]:
    """Passage ids with scores from 0 to 1, best first."""
    scores: dict[int, float] = defaultdict(float)
    for ranking in rankings:
        for rank, passage_id in enumerate(ranking):
            scores[passage_id] += FUSION / (FUSION + rank) / len(rankings)
    return sorted(scores.items(), key=lambda entry: entry[1], reverse=True)
