"""Vector stores, their files, and searching them."""

from typing import Literal

from pydantic import Field
from starlette.requests import Request

from ..emulator import Emulator
from ..errors import invalid
from ..store import Json
from ..vector_stores import Attachment
from ..wire import Body, Metadata, new_id, page, read
from . import Routes

MAX_BATCH = 500


class Sizes(Body):
    """The length of a passage, and how much of it the next one repeats."""

    max_chunk_size_tokens: int = Field(default=800, ge=100, le=4096)
    chunk_overlap_tokens: int = Field(default=400, ge=0)


class Chunking(Body):
    """How a file is cut into passages."""

    type: Literal["auto", "static"] = "auto"
    static: Sizes = Field(default_factory=Sizes)


class Indexing(Body):
    """What any request that attaches files may say about them."""

    chunking_strategy: Chunking = Field(default_factory=Chunking)
    attributes: dict[str, str | float | bool] | None = Field(default=None, max_length=16)

    def attachment(self, file_id: str) -> Attachment:
        """A file to be indexed in this way."""
        sizes = self.chunking_strategy.static
        if sizes.chunk_overlap_tokens * 2 > sizes.max_chunk_size_tokens:
            raise invalid("The overlap may be at most half of the chunk size.", "chunking_strategy")
        return Attachment(file_id, sizes.model_dump(), self.attributes)


class NewFile(Indexing):
    """A request to attach one file."""

    file_id: str


class NewBatch(Indexing):
    """A request to attach several files: all alike by `file_ids`, or each its way by `files`."""

    file_ids: list[str] = Field(default_factory=list, max_length=MAX_BATCH)
    files: list[NewFile] = Field(default_factory=list, max_length=MAX_BATCH)


class Expiry(Body):
    """How long a vector store lasts without being used."""

    anchor: Literal["last_active_at"]
    days: int = Field(ge=1, le=365)


class Changes(Body):
    """What can be changed in a vector store."""

    clearable = ("expires_after",)

    name: str | None = None
    metadata: Metadata = Field(default_factory=dict)
    expires_after: Expiry | None = None


class NewStore(Changes, Indexing):
    """A request to make a vector store."""

    file_ids: list[str] = Field(default_factory=list, max_length=MAX_BATCH)


class Search(Body):
    """A request to search a vector store without a model."""

    query: str | list[str]
    max_num_results: int = Field(default=10, ge=1, le=50)


async def _create(emulator: Emulator, request: Request) -> Json:
    given = await read(request, NewStore)
    with emulator.store.transaction():
        id = emulator.vector_stores.create(given.model_dump(include=set(Changes.model_fields)))
        emulator.vector_stores.attach(id, [given.attachment(file) for file in given.file_ids])
    return emulator.vector_stores.describe(id)


async def _get(emulator: Emulator, request: Request, id: str) -> Json:
    await emulator.vector_stores.indexer.on_poll(id)
    return emulator.vector_stores.describe(id)


async def _list(emulator: Emulator, request: Request) -> Json:
    for vector_store in page(emulator.store.vector_stores, request)["data"]:
        await emulator.vector_stores.indexer.catch_up(vector_store["id"])
    with emulator.store.transaction():
        found = page(emulator.store.vector_stores, request)
        shown = [emulator.vector_stores.describe(entry["id"]) for entry in found["data"]]
    return found | {"data": shown}


async def _update(emulator: Emulator, request: Request, id: str) -> Json:
    changes = await read(request, Changes)
    with emulator.store.transaction():
        emulator.vector_stores.update(id, changes.model_dump(exclude_unset=True))
    return emulator.vector_stores.describe(id)


async def _delete(emulator: Emulator, request: Request, id: str) -> Json:
    with emulator.store.transaction():
        emulator.vector_stores.delete(id)
    return {"id": id, "object": "vector_store.deleted", "deleted": True}


async def _search(emulator: Emulator, request: Request, id: str) -> Json:
    given = await read(request, Search)
    queries = [given.query] if isinstance(given.query, str) else given.query
    found = await emulator.vector_stores.search(id, " ".join(queries), given.max_num_results)
    for result in found:
        result["content"] = [{"type": "text", "text": result.pop("text")}]
    return {
        "object": "vector_store.search_results.page",
        "search_query": queries,
        "data": found,
        "has_more": False,
    }


async def _attach(emulator: Emulator, request: Request, id: str) -> Json:
    given = await read(request, NewFile)
    emulator.faults.count_attach_request(id)
    with emulator.store.transaction():
        emulator.vector_stores.attach(id, [given.attachment(given.file_id)])
        return emulator.store.attached_files(id).get(given.file_id)


async def _list_files(
    emulator: Emulator, request: Request, id: str, batch_id: str | None = None
) -> Json:
    emulator.store.vector_stores.get(id)
    await emulator.vector_stores.indexer.on_poll(id)
    status = request.query_params.get("filter")
    return page(emulator.store.attached_files(id), request, status=status, batch_id=batch_id)


async def _get_file(emulator: Emulator, request: Request, id: str, file_id: str) -> Json:
    await emulator.vector_stores.indexer.on_poll(id)
    return emulator.store.attached_files(id).get(file_id)


async def _detach(emulator: Emulator, request: Request, id: str, file_id: str) -> Json:
    with emulator.store.transaction():
        emulator.vector_stores.detach(id, file_id)
    return {"id": file_id, "object": "vector_store.file.deleted", "deleted": True}


async def _attach_batch(emulator: Emulator, request: Request, id: str) -> Json:
    given = await read(request, NewBatch)
    if bool(given.file_ids) == bool(given.files):
        raise invalid("Give either file_ids or files.", "file_ids")
    emulator.faults.count_attach_request(id)
    attachments = [given.attachment(file_id) for file_id in given.file_ids]
    attachments += [file.attachment(file.file_id) for file in given.files]
    batch_id = new_id("vsfb_", 32)
    batch = {
        "id": batch_id,
        "object": "vector_store.file_batch",
        "created_at": emulator.faults.now(),
        "vector_store_id": id,
    }
    with emulator.store.transaction():
        emulator.vector_stores.attach(id, attachments, batch_id)
        emulator.store.batches(id).add(batch)
    return emulator.vector_stores.describe_batch(id, batch_id)


async def _get_batch(emulator: Emulator, request: Request, id: str, batch_id: str) -> Json:
    await emulator.vector_stores.indexer.on_poll(id)
    return emulator.vector_stores.describe_batch(id, batch_id)


ROUTES: Routes = {
    "POST /vector_stores": _create,
    "GET /vector_stores": _list,
    "GET /vector_stores/{id}": _get,
    "POST /vector_stores/{id}": _update,
    "DELETE /vector_stores/{id}": _delete,
    "POST /vector_stores/{id}/search": _search,
    "POST /vector_stores/{id}/files": _attach,
    "GET /vector_stores/{id}/files": _list_files,
    "GET /vector_stores/{id}/files/{file_id}": _get_file,
    "DELETE /vector_stores/{id}/files/{file_id}": _detach,
    "POST /vector_stores/{id}/file_batches": _attach_batch,
    "GET /vector_stores/{id}/file_batches/{batch_id}": _get_batch,
    "GET /vector_stores/{id}/file_batches/{batch_id}/files": _list_files,
}
