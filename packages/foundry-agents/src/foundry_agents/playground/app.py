"""The playground as an ASGI app: who may call it, and what its page may ask."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path, PurePath

from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.datastructures import Headers, UploadFile
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.types import Scope

from foundry_emulator.server import is_own_request

from ..client.connection import load_settings
from ..errors import FoundryError
from ..pages import site
from ..pages.site import json_response, lines_response, parse
from ..parsing.files import inside
from ..project import Project
from ..run.files import MAX_BYTES as MAX_ATTACHMENT_BYTES
from .checks import draft_check, save_check
from .citations import cited_text
from .conversations import Conversations, Decision, Question
from .history import History
from .overview import Overview
from .turns import Turn
from .views import show_turn

MAX_MESSAGE_BYTES = 2_000_000


class Draft(BaseModel):
    """A check, as the user left it."""

    text: str


class Playground(Starlette):
    """Serve it on loopback, and open its address with `#` and `token` at the end.

    Args:
        root: The project's folder. None takes the one around the working directory.
        local: Use the emulator, whatever the settings say.
        released: Start with the release selected, in place of the working copy.
    """

    def __init__(self, root: Path | None, local: bool, released: bool = False) -> None:
        project = Project(root)
        load_settings(project, local)  # with unusable settings, no page should open
        self.token = secrets.token_urlsafe(24)
        self._root = project.root
        self._local = local
        self._released = released
        self._overview = Overview(project, local)
        self._history = History(project.root)
        self._conversations = Conversations(project.root, local, self._history)
        self._loop: asyncio.AbstractEventLoop | None = None

        api = [
            Route("/state", self._state),
            Route("/suggested", self._suggested_file),
            Route("/questions", self._ask, methods=["POST"]),
            Route("/threads", self._threads),
            Route("/threads/{thread}", self._thread),
            Route("/threads/{thread}", self._delete, methods=["DELETE"]),
            Route("/threads/{thread}/decisions", self._decide, methods=["POST"]),
        ]
        turn = [
            Route("/live", self._live),
            Route("/stop", self._stop, methods=["POST"]),
            Route("/steps/{step:int}/citations/{citation:int}", self._citation),
            Route("/attachment", self._attachment),
            Route("/file", self._made_file),
            Route("/check", self._draft_check),
            Route("/check", self._save_check, methods=["POST"]),
        ]
        refusals = dict.fromkeys([FoundryError, OSError, ValueError], _refuse)
        super().__init__(
            routes=[
                Mount("/api/threads/{thread}/turns/{id}", routes=turn),
                Mount("/api", routes=api),
                *site.page_routes(Path(__file__).parent / "static"),
            ],
            middleware=[Middleware(site.Guard, admit=self._admit)],
            exception_handlers={**site.EXCEPTION_HANDLERS, **refusals},
            lifespan=self._lifespan,
        )

    def finish_runs(self) -> None:
        """Call this from another thread before the server stops, so that pages see each run end."""
        if self._loop and self._loop.is_running():
            asyncio.run_coroutine_threadsafe(self._conversations.finish_runs(), self._loop).result()

    @asynccontextmanager
    async def _lifespan(self, app: Starlette) -> AsyncIterator[None]:
        self._loop = asyncio.get_running_loop()
        yield
        await self._conversations.close()

    def _admit(self, scope: Scope) -> None:
        """It acts with the user's identity. The token keeps out others on the same machine."""
        headers = Headers(scope=scope)
        if not is_own_request(headers):
            raise HTTPException(403, "Other sites may not use the playground.")
        if not scope["path"].startswith("/api/"):
            return
        if not secrets.compare_digest(headers.get("x-token", "").encode(), self.token.encode()):
            raise HTTPException(403, "Open the whole address that `agents playground` printed.")
        limit = MAX_MESSAGE_BYTES
        if scope["path"] == "/api/questions":
            limit += MAX_ATTACHMENT_BYTES
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > limit:
            raise HTTPException(413, f"A message and its files may have {limit:,} bytes.")

    async def _state(self, request: Request) -> Response:
        project = await self._overview.current()
        return json_response(
            {
                "project": project | {"max_attachment_bytes": MAX_ATTACHMENT_BYTES},
                "last_change": self._history.last_change(),
                "released": self._released,
            }
        )

    async def _suggested_file(self, request: Request) -> Response:
        suggestions = (await self._overview.current())["suggestions"]
        name = request.query_params.get("name", "")
        if not any(name in suggestion["attach"] for suggestion in suggestions):
            raise HTTPException(404, "No check attaches that file.")
        return _download(inside(self._root, name))

    async def _ask(self, request: Request) -> Response:
        async with request.form(max_part_size=MAX_MESSAGE_BYTES) as form:
            question = parse(Question, str(form.get("question")))
            parts = [part for part in form.getlist("file") if isinstance(part, UploadFile)]
            files = [(part.filename or "", await part.read()) for part in parts]
        return json_response(show_turn(self._conversations.ask(question, files)))

    async def _threads(self, request: Request) -> Response:
        return json_response(await self._conversations.threads())

    async def _thread(self, request: Request) -> Response:
        turns = await self._conversations.read(request.path_params["thread"])
        return json_response([show_turn(turn) for turn in turns])

    async def _delete(self, request: Request) -> Response:
        await self._conversations.delete(request.path_params["thread"])
        return json_response({})

    async def _decide(self, request: Request) -> Response:
        decision = parse(Decision, await request.body())
        turn = await self._conversations.decide(request.path_params["thread"], decision)
        return json_response(show_turn(turn))

    async def _live(self, request: Request) -> Response:
        changes = self._conversations.watch(self._saved_turn(request))
        return lines_response(show_turn(turn) async for turn in changes)

    async def _stop(self, request: Request) -> Response:
        await self._conversations.stop(self._saved_turn(request))
        return json_response({})

    async def _citation(self, request: Request) -> Response:
        _, turn = await self._thread_and_turn(request)
        try:
            step = turn.steps[request.path_params["step"]]
            citation = step.citations[request.path_params["citation"]]
        except IndexError:
            raise HTTPException(404, "The answer has no such citation.") from None
        return json_response(await cited_text(self._conversations.foundry(), turn, step, citation))

    async def _attachment(self, request: Request) -> Response:
        return _download_one_of(request, self._history.attachments(self._saved_turn(request)))

    async def _made_file(self, request: Request) -> Response:
        return _download_one_of(request, self._history.made_files(self._saved_turn(request)))

    async def _draft_check(self, request: Request) -> Response:
        turns, turn = await self._thread_and_turn(request)
        return json_response({"text": draft_check(Project(self._root), turns, turn)})

    async def _save_check(self, request: Request) -> Response:
        draft = parse(Draft, await request.body())
        turn = self._saved_turn(request)
        file = save_check(Project(self._root), self._history, turn.thread, draft.text)
        command = ["uv run scripts/smoke_test.py", PurePath(file).stem]
        if turn.setup.released:
            command.append("--released")
        if self._local:
            command.append("--local")
        return json_response({"file": file, "command": " ".join(command)})

    def _saved_turn(self, request: Request) -> Turn:
        return self._history.turn(request.path_params["id"])

    async def _thread_and_turn(self, request: Request) -> tuple[list[Turn], Turn]:
        """As they stand now, so the turn may be one that only the state store has."""
        turns = await self._conversations.read(request.path_params["thread"])
        for turn in turns:
            if turn.id == request.path_params["id"]:
                return turns, turn
        raise HTTPException(404, "The conversation has no such turn.")


async def _refuse(request: Request, error: Exception) -> Response:
    return site.refusal(400, str(error))


def _download_one_of(request: Request, files: list[Path]) -> Response:
    for file in files:
        if file.name == request.query_params.get("name"):
            return _download(file)
    raise HTTPException(404, "The turn has no such file.")


def _download(file: Path) -> Response:
    if not file.is_file():
        raise HTTPException(404, f"{file.name} is not there any more.")
    return FileResponse(file, filename=file.name, media_type="application/octet-stream")
