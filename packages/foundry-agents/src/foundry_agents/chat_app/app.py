"""The chat app as an ASGI app, and the server that runs it."""

import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route

from ..errors import FoundryError, ProjectError, RunError
from ..hosting import Reply, hosted_foundry
from ..pages.site import EXCEPTION_HANDLERS, Guard, page_routes, refusal
from .ag_ui import AgUi
from .api import Api
from .runs import Runs
from .sign_in import SignIn

LOOPBACK = "127.0.0.1"
MAX_BODY_BYTES = 5_000_000  # an AG-UI client sends the whole conversation each time
IDLE_SECONDS = 240  # longer than App Service's front end keeps a connection
UNAVAILABLE = "The service cannot be reached at the moment. Try again in a while."

logger = logging.getLogger(__name__)


class ChatApp(Starlette):
    """Any number of these may serve one project, since all that lasts is in the state store.

    Args:
        root: The project's folder. None takes the one around the working directory.
        local: Use the emulator, whatever the settings say.
    """

    def __init__(self, root: Path | None = None, local: bool = False) -> None:
        self.foundry = hosted_foundry(root, local=local)
        self.sign_in = SignIn.from_environment()
        self.runs = Runs(self.foundry)
        super().__init__(
            routes=[
                Mount("/api", routes=Api(self.foundry, self.runs, self.sign_in).routes()),
                Route("/ag-ui/{agent}", AgUi(self.foundry, self.runs).answer, methods=["POST"]),
                *page_routes(Path(__file__).parent / "static"),
            ],
            middleware=[Middleware(Guard, admit=self.sign_in.admit)],
            exception_handlers={**EXCEPTION_HANDLERS, FoundryError: self._refuse},
            lifespan=self._lifespan,
            max_body_size=MAX_BODY_BYTES,
        )

    @asynccontextmanager
    async def _lifespan(self, app: Starlette) -> AsyncIterator[None]:
        async with self.foundry:
            yield
            await self.runs.stop_all()

    async def _refuse(self, request: Request, error: Exception) -> Response:
        """The person gets fixed words, and the details go to the log."""
        reply = Reply.failure(error.code if isinstance(error, RunError) else "misconfigured")
        if reply.http_status >= 500:
            logger.error("%s", self.foundry.settings.masker.error(str(error)))
        if reply.error and reply.http_status != 502:
            return refusal(reply.http_status, reply.error.message)
        return refusal(502, UNAVAILABLE)


class _Server(uvicorn.Server):
    """It opens the app itself, as uvicorn's lifespan makes a traceback of a wrong setting."""

    def __init__(self, app: ChatApp, on_started: Callable[[], None]) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            loop="asyncio",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)
        self._app = app
        self._on_started = on_started
        self._opened = AsyncExitStack()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await self._opened.enter_async_context(self._app.router.lifespan_context(self._app))
        await super().startup(sockets)
        self._on_started()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Stop the runs first, so that each stream ends by saying so."""
        await self._app.runs.stop_all()
        await super().shutdown(sockets)
        if not self.force_exit:  # by a second Ctrl-C
            await self._opened.aclose()


def serve(app: ChatApp, host: str, port: int, on_listening: Callable[[str], None]) -> None:
    """Serve until a signal ends it. `on_listening` gets the address."""
    if host != LOOPBACK and not app.sign_in.is_deployed:
        raise ProjectError(
            f"Outside App Service anyone can say who they are, so the app listens only on "
            f"{LOOPBACK}. Leave out --host."
        )
    try:
        listener = socket.create_server((host, port), backlog=2048)
    except OSError as error:
        raise ProjectError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another with --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url = f"http://{host}:{listener.getsockname()[1]}"
    with listener:
        _Server(app, lambda: on_listening(url)).run([listener])
