"""What the page may ask of the server."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from pydantic import BaseModel
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .. import hosting
from ..errors import RunError
from ..history import Feedback
from ..hosting import Message
from ..json_values import Json
from ..pages.citations import offline_page
from ..pages.site import json_response, lines_response, parse
from ..replies import MAX_QUESTION, MAX_REASON
from ..run import files
from ..run.listeners import stop
from ..session import Foundry
from ..tools.documents import PLAIN_TEXT, TEXT
from . import views
from .runs import Run, Runs
from .sign_in import SignIn

MAX_FORM_BYTES = files.MAX_BYTES + 2_000_000
MAX_SHOWN_BYTES = 500_000  # of a cited document; a larger one is a download
NO_DOCUMENT = "The version of this document that the answer used is not available here."
NO_PAGE = "Offline, this source has no page. The playground shows its text."
LIMITS = {
    "question": MAX_QUESTION,
    "reason": MAX_REASON,
    "bytes": files.MAX_BYTES,
    "picture_bytes": files.MAX_IMAGE_BYTES,
    "files": files.MAX_FILES,
    "types": files.FOR_THE_MODEL,
    "table_types": files.TABLES,
}


class Rating(BaseModel):
    """A thumb, or none."""

    feedback: Feedback | None


class Api:
    """Each route parses its request, calls `hosting` as `request.user`, and answers in JSON."""

    def __init__(self, foundry: Foundry, runs: Runs, sign_in: SignIn) -> None:
        self._foundry = foundry
        self._runs = runs
        self._sign_in = sign_in

    def routes(self) -> list[Route]:
        """The routes, with their paths under /api."""
        turn = "/conversations/{id}/turns/{turn:int}"
        return [
            Route("/state", self._state),
            Route("/agents/{agent}", self._send, methods=["POST"], max_body_size=MAX_FORM_BYTES),
            Route("/conversations/{id}", self._read),
            Route("/conversations/{id}", self._delete, methods=["DELETE"]),
            Route("/conversations/{id}/stop", self._stop, methods=["POST"]),
            Route("/conversations/{id}/files/{file}", self._download),
            Route(f"{turn}/feedback", self._rate, methods=["PUT"]),
            Route(f"{turn}/citations/{{citation:int}}", self._citation),
            Route(f"{turn}/citations/{{citation:int}}/file", self._cited_file),
        ]

    async def _state(self, request: Request) -> Response:
        foundry, caller = self._foundry, request.user
        agents, conversations, inbox, own = await asyncio.gather(
            self._runs.offered(caller),
            hosting.list_conversations(foundry, caller),
            hosting.inbox(foundry, caller),
            hosting.own_requests(foundry, caller),
        )
        # A manager also decides for agents that they are not offered.
        known = await foundry.agents() if inbox else agents
        return json_response(
            {
                "title": foundry.project.slug,
                "me": {"id": caller.id, "name": caller.name, "groups": caller.groups},
                "pretends": not self._sign_in.is_deployed,
                "has_tokens": self._sign_in.has_tokens,
                "limits": LIMITS,
                "agents": [views.agent(agent) for agent in agents],
                "conversations": conversations,
                "inbox": [views.request(waiting, known) for waiting in inbox],
                "requests": [views.request(waiting, known) for waiting in own],
            }
        )

    async def _send(self, request: Request) -> Response:
        """A question comes together with its files, so any instance can take it."""
        agent = request.path_params["agent"]
        async with request.form(max_files=files.MAX_FILES, max_fields=1) as form:
            message = parse(Message, str(form.get("message")))
            if message.question:
                await self._runs.check_offered(agent, request.user)
            uploads = [file for file in form.getlist("file") if isinstance(file, UploadFile)]
            if uploads:
                run = await self._start_with_files(request, message, uploads)
            else:
                run = self._runs.start(agent, message, request.user)
        return lines_response(self._progress(run))

    async def _start_with_files(
        self, request: Request, message: Message, uploads: list[UploadFile]
    ) -> Run:
        folder = Path(tempfile.mkdtemp(prefix="chat-"))

        def save() -> list[Path]:
            return [files.save(folder, one.filename or "", one.file.read()) for one in uploads]

        try:
            paths = await asyncio.to_thread(save)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        run = self._runs.start(request.path_params["agent"], message, request.user, paths)
        run.task.add_done_callback(lambda _: shutil.rmtree(folder, ignore_errors=True))
        return run

    async def _progress(self, run: Run) -> AsyncIterator[Json | None]:
        async for has_changed in self._runs.changes(run):
            yield views.progress(run) if has_changed else None
        yield views.progress(run)

    async def _read(self, request: Request) -> Response:
        id = request.path_params["id"]
        transcript = await hosting.read_conversation(self._foundry, id, request.user)
        for run in self._runs.questions(id, request.user):
            if run.text and transcript.turns and transcript.turns[-1].status == "running":
                transcript.turns[-1].text = run.text  # the store gets it only at the end
        is_offline = self._foundry.connection.target == "local"
        return json_response(await asyncio.to_thread(views.conversation, transcript, is_offline))

    async def _delete(self, request: Request) -> Response:
        await self._stop(request)
        await hosting.delete_conversation(self._foundry, request.path_params["id"], request.user)
        return json_response({})

    async def _stop(self, request: Request) -> Response:
        """The question may be another instance's. The page then tries again."""
        runs = self._runs.questions(request.path_params["id"], request.user)
        await stop([run.task for run in runs])
        return json_response({"stopped": bool(runs)})

    async def _rate(self, request: Request) -> Response:
        place = request.path_params
        feedback = parse(Rating, await request.body()).feedback
        await hosting.rate(self._foundry, place["id"], request.user, feedback, place["turn"])
        return json_response({})

    async def _download(self, request: Request) -> Response:
        place = request.path_params
        try:
            made = await hosting.download(self._foundry, place["id"], place["file"], request.user)
        except RunError as error:
            if error.status not in (400, 404, 410):
                raise
            raise HTTPException(404, "This file is no longer there. Ask for it again.") from None
        return _file(*made)

    async def _citation(self, request: Request) -> Response:
        name, content, answer = await self._cited(request)
        if PurePosixPath(name).suffix not in PLAIN_TEXT or len(content) > MAX_SHOWN_BYTES:
            return json_response({"parts": [], "download": name})
        return json_response(await asyncio.to_thread(views.document, content.decode(), answer))

    async def _cited_file(self, request: Request) -> Response:
        name, content, _ = await self._cited(request)
        return _file(name, content)

    async def _cited(self, request: Request) -> tuple[str, bytes, str]:
        """A cited document's name, its content as it was uploaded, and the answer that cites it."""
        place = request.path_params
        turn, document = await hosting.read_citation(self._foundry, caller=request.user, **place)
        url = turn.citations[place["citation"]].get("url")
        masker = self._foundry.settings.masker
        if url and self._foundry.connection.target == "local":
            text = await asyncio.to_thread(offline_page, self._foundry, url)
            if not text:
                raise HTTPException(404, NO_PAGE)
            return "page.txt", masker.text(text).encode(), turn.text
        if not document:
            raise HTTPException(404, NO_DOCUMENT)
        name = PurePosixPath(document.path).stem + document.extension
        content = await asyncio.to_thread(document.content)
        if document.extension in TEXT:
            content = (await asyncio.to_thread(masker.text, content.decode())).encode()
        return name, content, turn.text


def _file(name: str, content: bytes) -> Response:
    """Always a download, so that no browser runs what is in it."""
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}"}
    return Response(content, headers=headers, media_type="application/octet-stream")
