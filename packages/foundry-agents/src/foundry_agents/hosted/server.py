"""Serve one agent as a hosted agent does: `GET /readiness` and `POST /responses`."""

import asyncio
import logging
import re
import socket
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ..client.credentials import HOSTING_ENVIRONMENT
from ..errors import ProjectError
from ..hosting import hosted_foundry
from ..session import Foundry
from ..settings import is_loopback

LOCAL_USER = "local-user"


def serve(agent: str, *, port: int | None = None, local: bool = False) -> None:
    """Answer from the served release until stopped. The port is $PORT or 8088, unless given."""
    if not find_spec("azure.ai.agentserver"):
        command = f"agents serve --hosted {agent}" + (" --local" if local else "")
        raise ProjectError(
            f"This needs Microsoft's agent server. Run `uv run --extra hosted {command}`."
        )
    foundry = hosted_foundry(local=local)
    foundry.project.agent_file(agent)  # a mistyped name fails now, and not at the first question
    logging.getLogger("azure.ai.agentserver").addFilter(_is_worth_logging)
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(foundry, agent, port))


async def _serve(foundry: Foundry, agent: str, port: int | None) -> None:
    from azure.ai.agentserver import responses

    from .handler import Handler

    is_deployed = bool(foundry.settings.get(HOSTING_ENVIRONMENT))
    async with foundry:
        connection = foundry.connection
        connection.require_store()
        store: Any = _Responses(responses.InMemoryResponseProvider)
        # Its own telemetry records what people write. Ours follows docs/tracing.md.
        app = responses.ResponsesAgentServerHost(store=store, configure_observability=None)
        handler = Handler(foundry, agent, None if is_deployed else LOCAL_USER)
        app.response_handler(handler.respond)
        app.add_middleware(_OnlyOwnResponses, handler.users)
        host = "0.0.0.0" if is_deployed else "127.0.0.1"
        if not is_deployed:
            app.add_middleware(_OnlyThisMachine)
        port = _free_port(host, app.config.port if port is None else port)
        print(
            f"{agent} answers at http://{host}:{port}/responses ({connection.target}).", flush=True
        )
        await app.run_async(host, port)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """The server warns at each start of a feature that is off, and logs a traceback for a 400."""
    return not str(record.msg).startswith(("Responses resilience", "Failed to parse/validate"))


def _free_port(host: str, port: int) -> int:
    try:
        with socket.create_server((host, port)) as listener:
            return int(listener.getsockname()[1])
    except OSError:
        raise ProjectError(f"Port {port} cannot be used. Choose another with --port.") from None


class _Responses:
    """Where Microsoft's server keeps its copy of each response: in memory, apart for each user.

    Its default is Foundry's storage, which only that user's own requests can reach, so `forget`
    could never erase it. Its store in memory would show one user's history to another.
    """

    def __init__(self, new_store: Callable[[], Any]) -> None:
        self._stores: defaultdict[str | None, Any] = defaultdict(new_store)

    def __getattr__(self, name: str) -> Any:
        getattr(self._stores[None], name)  # the server probes for optional methods

        def method(*arguments: Any, context: Any = None, **options: Any) -> Any:
            store = self._stores[context.user_id_key if context else None]
            return getattr(store, name)(*arguments, context=context, **options)

        return method


class _OnlyOwnResponses:
    """Microsoft's server would replay a background stream to anyone who has its id."""

    def __init__(self, app: ASGIApp, users: dict[str, str | None]) -> None:
        self._app = app
        self._users = users

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        named = re.match(r"/responses/([^/]+)", scope.get("path", ""))
        if named and self._users.get(named[1], "") != Headers(scope=scope).get("x-agent-user-id"):
            error = {"code": "not_found", "message": "This session has no such response."}
            answer = JSONResponse({"error": error}, 404)
        await answer(scope, receive, send)


class _OnlyThisMachine:
    """Locally nobody signs in, so a page in a browser must not be able to ask."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            if "origin" in headers or not is_loopback(f"http://{headers.get('host')}"):
                error = {"code": "forbidden", "message": "Only programs on this machine may ask."}
                answer = JSONResponse({"error": error}, 403)
        await answer(scope, receive, send)
