"""The ASGI app: who may call, how much they may send, and which route answers."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from uuid import uuid4

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from . import blob_service
from .emulator import PROJECT_PATH, Emulator
from .errors import ApiError, invalid, unsupported
from .fault_injection import ON_REQUEST
from .routes import (
    Handler,
    Routes,
    agents,
    catalog,
    chat_completions,
    conversations,
    embeddings,
    files,
    responses,
    vector_stores,
)
from .server import is_own_request
from .store import Json
from .wire import json_response, with_limit

MAX_JSON_BYTES = 70 * 2**20  # room for 50 MB of attachments, in base64
MAX_UPLOAD_BYTES = 513 * 2**20
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
OPENAI = "/openai/v1"
DEPLOYMENT = "/openai/deployments/{deployment}"  # where the AzureOpenAI clients send requests
AGENT_ENDPOINT = "/agents/{agent}/endpoint/protocols/openai"
VERSIONED = (PROJECT_PATH, PROJECT_PATH + AGENT_ENDPOINT)


def create_app(emulator: Emulator) -> Starlette:
    """The HTTP face of an emulated project and its state store."""
    talking = responses.ROUTES | conversations.ROUTES
    models = chat_completions.ROUTES | embeddings.ROUTES
    documents = files.ROUTES | vector_stores.ROUTES
    tables: dict[str, Routes] = {
        PROJECT_PATH + OPENAI: talking | models | documents,
        PROJECT_PATH + AGENT_ENDPOINT: talking,
        PROJECT_PATH: agents.ROUTES | catalog.ROUTES,
        # Models are also served by the account, which some clients derive from the endpoint.
        OPENAI: models,
        DEPLOYMENT: models,
    }
    storage = partial(blob_service.answer, emulator)
    routes = [Route(blob_service.ACCOUNT_PATH + "{rest:path}", storage, methods=METHODS)]
    for prefix, table in tables.items():
        for line, handler in table.items():
            method, path = line.split()
            endpoint = _endpoint(emulator, handler, versioned=prefix in VERSIONED)
            routes.append(Route(prefix + path, endpoint, methods=[method]))
    refusal = _endpoint(emulator, _refuse, versioned=False)
    routes.append(Route("/{rest:path}", refusal, methods=METHODS))
    return Starlette(routes=routes)


async def _refuse(emulator: Emulator, request: Request, rest: str) -> Json:
    if not f"/{rest}/".startswith(f"{PROJECT_PATH}/"):
        message = f"Resource not found. The emulator's project is at {PROJECT_PATH}."
        raise ApiError(404, "404", message)
    raise unsupported(_request_line(request))


def _endpoint(
    emulator: Emulator, handler: Handler, versioned: bool
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        try:
            _check_caller(request, versioned)
            response = await _answer(emulator, handler, request)
        except ApiError as error:
            response = json_response(error.body(), error.status, error.headers)
        except (HTTPException, ClientDisconnect) as error:
            response = json_response(invalid(f"Unreadable request. {error}").body(), 400)
        request_id = str(uuid4())
        response.headers["x-request-id"] = request_id
        response.headers["apim-request-id"] = request_id
        return response

    return endpoint


def _check_caller(request: Request, versioned: bool) -> None:
    if not is_own_request(request.headers):
        raise ApiError(403, "forbidden", "The emulator refuses a foreign Host or Origin.")
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token:
        raise ApiError(401, "401", "Send a bearer token. The emulator accepts any.")
    if versioned and request.query_params.get("api-version") != "v1":
        raise invalid("This route needs the query parameter api-version=v1.", "api-version")


async def _answer(emulator: Emulator, handler: Handler, request: Request) -> Response:
    line = _request_line(request)
    emulator.requests.append(line)
    if emulator.faults.latency:
        await asyncio.sleep(emulator.faults.latency)
    fault = emulator.faults.take(*ON_REQUEST, path=line)
    if fault:
        raise fault.error()

    is_upload = line == f"POST {OPENAI}/files" or agents.has_code(request)
    limit = MAX_UPLOAD_BYTES if is_upload else MAX_JSON_BYTES
    request = with_limit(request, limit, "request_too_large")
    arguments = dict(request.path_params)
    if "agent" in arguments:
        emulator.store.agents.get(arguments.pop("agent"))
    answer = await handler(emulator, request, **arguments)
    if isinstance(answer, Response):
        return answer
    return json_response(answer)


def _request_line(request: Request) -> str:
    return f"{request.method} {request.scope['path'].removeprefix(PROJECT_PATH)}"
