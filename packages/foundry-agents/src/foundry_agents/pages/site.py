"""What the servers of both pages do alike: static files, the guard, refusals and JSON."""

import mimetypes
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

Model = TypeVar("Model", bound=BaseModel)

# On Windows these come from the registry, where other programs leave wrong ones.
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; object-src 'none'; "
        "frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def page_routes(folder: Path) -> list[Mount]:
    """Serve a page's own folder at /, and the files that both pages use at /shared."""
    for extension, media_type in MEDIA_TYPES.items():
        mimetypes.add_type(media_type, extension)
    shared = StaticFiles(directory=Path(__file__).parent / "static")
    own = StaticFiles(directory=folder, html=True)
    return [Mount("/shared", GZipMiddleware(shared)), Mount("/", GZipMiddleware(own))]


class Guard:
    """Middleware. It refuses what `admit` raises HTTPException for, and adds `HEADERS` to all."""

    def __init__(self, app: ASGIApp, admit: Callable[[Scope], None]) -> None:
        self._app = app
        self._admit = admit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        app = self._app
        if scope["type"] != "lifespan":
            try:
                self._admit(scope)
            except HTTPException as error:
                app = refusal(error.status_code, error.detail)
        await app(scope, receive, send_with_headers)


def refusal(status: int, message: str) -> Response:
    """A refusal, in the form that the pages show."""
    return JSONResponse({"error": message}, status)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail)
    return refusal(400, "The request was cut short.")


EXCEPTION_HANDLERS = dict.fromkeys([HTTPException, ClientDisconnect], _refuse)


def parse(model: type[Model], text: str | bytes) -> Model:
    """The JSON of a request. A page sends no other, unless it is older than its server."""
    try:
        return model.model_validate_json(text)
    except ValidationError:
        raise HTTPException(400, "This request cannot be read. Reload the page.") from None


def json_response(body: object) -> Response:
    """Unlike JSONResponse, it takes models and dataclasses."""
    return Response(to_json(body), media_type="application/json")


def lines_response(values: AsyncIterator[object]) -> Response:
    """A stream with a JSON value on each line. None is an empty line, which keeps it open."""
    lines = (b"\n" if value is None else to_json(value) + b"\n" async for value in values)
    return StreamingResponse(lines, media_type="application/x-ndjson")
