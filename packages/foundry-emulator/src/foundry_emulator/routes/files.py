"""Files: those that were uploaded, and those that code has made in a container."""

from pathlib import PurePosixPath
from urllib.parse import quote

from pydantic import Field
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import Response

from ..emulator import Emulator
from ..errors import ApiError, StorageError, invalid, not_found
from ..extract import EXTENSIONS
from ..store import Json
from ..tools.code_interpreter import Container
from ..wire import Paging, listing, new_id, validate
from . import Routes

PAGE_SIZE = 200  # about what a recorded page held, whatever limit is asked for
# OpenAI also has `user_data`, which Azure refuses.
PURPOSES = ("assistants", "batch", "fine-tune", "vision", "evals")
# For the purpose `assistants`: what can be searched, and what only code or a model can read.
UPLOADED = (
    *EXTENSIONS,
    *(".csv", ".gif", ".jpeg", ".jpg", ".pkl", ".png", ".tar", ".webp", ".xlsx", ".xml", ".zip"),
)


class FileQuery(Paging):
    """The query of a request for the list of files."""

    limit: int = Field(default=10_000, ge=1, le=10_000)
    purpose: str | None = None


async def _upload(emulator: Emulator, request: Request) -> Json:
    try:
        async with request.form() as form:
            part = form.get("file")
            purpose = form.get("purpose")
            if not isinstance(part, UploadFile) or not isinstance(purpose, str):
                message = "Send multipart form data with the parts `file` and `purpose`."
                raise invalid(message, "file")
            data = await part.read()
    except ValueError as error:
        raise invalid(f"The form is malformed: {error}") from error
    except OSError as error:  # a large upload passes through a temporary file
        raise StorageError(f"Cannot receive the file: {error.strerror}.") from error
    if purpose not in PURPOSES:
        raise invalid(f"{purpose} is not a purpose. Use {', '.join(PURPOSES)}.", "purpose")
    extension = PurePosixPath(part.filename or "").suffix
    if purpose == "assistants" and extension not in UPLOADED:
        formats = ", ".join(f'"{known[1:]}"' for known in sorted(UPLOADED))
        message = f"Invalid extension {extension[1:]}. Supported formats: {formats}"
        raise ApiError(400, None, message, "file", openai=True)
    if not data:
        raise ApiError(400, None, "File is empty.", "file", openai=True)
    id = new_id("assistant-", 22)
    file = {
        "object": "file",
        "id": id,
        "purpose": purpose,
        "filename": part.filename or "upload",
        "bytes": len(data),
        "created_at": emulator.faults.now(),
        "expires_at": None,
        "status": "processed",
        "status_details": None,
    }
    with emulator.store.transaction():
        emulator.store.put_content(id, data)
        return emulator.store.files.add(file)


async def _list(emulator: Emulator, request: Request) -> Json:
    query = validate(FileQuery, dict(request.query_params))
    found = emulator.store.files.page(
        limit=min(query.limit, PAGE_SIZE),
        order=query.order,
        after=query.after,
        before=query.before,
        where={"purpose": query.purpose},
    )
    return listing(found.objects, found.has_more)


async def _get(emulator: Emulator, request: Request, id: str) -> Json:
    return emulator.store.files.get(id)


async def _download(emulator: Emulator, request: Request, id: str) -> Response:
    emulator.store.files.get(id)  # a container's file has content too, but is not served here
    return Response(emulator.store.content(id), media_type="application/octet-stream")


async def _delete(emulator: Emulator, request: Request, id: str) -> Json:
    store = emulator.store
    with store.transaction():
        store.files.delete(id)
        store.delete_content(id)
        for vector_store in store.vector_stores.all():
            if store.attached_files(vector_store["id"]).find(id):
                emulator.vector_stores.detach(vector_store["id"], id)
    return {"object": "file", "id": id, "deleted": True}


def _container(emulator: Emulator, id: str) -> Container:
    container = Container.find(emulator.store, emulator.faults.now, id)
    if container is None:
        raise not_found(f"Container {id}")
    return container


async def _download_made_file(
    emulator: Emulator, request: Request, id: str, file_id: str
) -> Response:
    """A file's bytes. As recorded, there is no content type, and only `filename*` has its name."""
    container = _container(emulator, id)
    path = PurePosixPath(container.files.get(file_id)["name"])
    names = f"filename=\"file{quote(path.suffix)}\"; filename*=UTF-8''{quote(path.name)}"
    headers = {"Content-Disposition": f"attachment; {names}", "X-Content-Type-Options": "nosniff"}
    return Response(emulator.store.content(file_id), headers=headers)


async def _delete_container(emulator: Emulator, request: Request, id: str) -> Json:
    """As the openai package has it. No recording of Foundry's answer is known."""
    container = _container(emulator, id)
    with emulator.store.transaction():
        container.remove()
    return {"id": id, "object": "container.deleted", "deleted": True}


ROUTES: Routes = {
    "POST /files": _upload,
    "GET /files": _list,
    "GET /files/{id}": _get,
    "GET /files/{id}/content": _download,
    "DELETE /files/{id}": _delete,
    "GET /containers/{id}/files/{file_id}/content": _download_made_file,
    "DELETE /containers/{id}": _delete_container,
}
