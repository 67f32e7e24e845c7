"""Answer one request of Microsoft's agent server."""

import asyncio
import logging
import tempfile
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from azure.ai.agentserver.responses import ResponseContext

from ..client.api import hosted_call_id
from ..errors import RunError
from ..events import Listener, Retry, TextDelta
from ..history import Failure
from ..hosting import Reply, reply_to
from ..json_values import Json
from ..results import HostedCaller
from ..run.listeners import events_of
from ..session import Foundry
from .protocol import Output, read_input
from .threads import Refusal, Thread, Threads

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Handler:
    """One agent's handler. `default_user` asks where no platform says who does."""

    foundry: Foundry
    agent: str
    default_user: str | None
    users: dict[str, str | None] = field(default_factory=dict)  # as Foundry named them, by response

    async def respond(
        self, request: Any, context: ResponseContext, cancelled: asyncio.Event
    ) -> AsyncIterator[Any]:
        """The events of the response. A failure is a failed response, in words for the user."""
        self.users[context.response_id] = context.platform_context.user_id_key
        output = Output(context.response_id, request)
        asked = _Request(self, request.get("previous_response_id"), context, cancelled)
        for event in output.start():
            yield event
        async with aclosing(events_of(asked.answer, set())) as happenings:
            async for happening in happenings:
                # A client that does not stream needs only the end. A delegate talks to the agent.
                if not request.get("stream") or happening.parent:
                    continue
                if isinstance(happening, TextDelta):
                    for event in output.say(happening.text):
                        yield event
                elif isinstance(happening, Retry):
                    for event in output.take_back():
                        yield event
        if not asked.reply:  # Microsoft's server ends a response that was cancelled
            return
        for event in output.items(asked.reply):
            yield event
        await asked.remember(asked.reply, output.calls)
        yield output.end(asked.reply)


class _Request:
    """One request, from finding its thread to storing it."""

    def __init__(
        self,
        handler: Handler,
        previous_response: str | None,
        context: ResponseContext,
        cancelled: asyncio.Event,
    ) -> None:
        self.reply: Reply | None = None
        self._foundry = handler.foundry
        self._agent = handler.agent
        self._previous_response = previous_response
        self._context = context
        self._cancelled = cancelled
        self._user = context.platform_context.user_id_key or handler.default_user or ""
        self._threads = Threads(self._foundry, self._agent, self._user)
        self._thread = Thread()

    async def answer(self, listener: Listener) -> None:
        """Set `reply`, unless the client cancels first."""
        hosted_call_id.set(self._context.platform_context.call_id)
        async with asyncio.TaskGroup() as group:
            asking = group.create_task(self._ask(listener))
            watching = group.create_task(self._cancelled.wait())
            await asyncio.wait([asking, watching], return_when=asyncio.FIRST_COMPLETED)
            asking.cancel()
            watching.cancel()
        if not asking.cancelled():
            self.reply = asking.result()

    async def remember(self, reply: Reply, calls: dict[str, str]) -> None:
        """Let a later request go on from this one. If that fails, the answer is still given."""
        context = self._context
        id = reply.conversation_id or self._thread.conversation
        is_gone = reply.error and reply.error.code == "not_found" and not self._previous_response
        try:
            if is_gone and context.conversation_id:
                await self._threads.unlink(context.conversation_id)
            elif id:
                await self._threads.save(
                    id, reply, calls, context.response_id, context.conversation_id
                )
        except RunError as error:
            logger.error("The response cannot be continued. %s", error)

    async def _ask(self, listener: Listener) -> Reply:
        context = self._context
        if not self._user:
            return _failed("not_allowed", "Foundry did not say who is asking.")
        items = cast(list[Json], await context.get_input_items(resolve_references=False))
        with tempfile.TemporaryDirectory() as folder:
            try:
                self._thread = await self._threads.find(
                    context.conversation_id, self._previous_response
                )
                message, files = read_input(items, self._thread, Path(folder))
            except Refusal as refusal:
                return _failed(refusal.code, refusal.message)
            except RunError as error:  # of the store, whose words are not for the user
                logger.error("%s", error)
                return Reply.failure(error.code)
            caller = HostedCaller(self._user)
            return await reply_to(self._foundry, self._agent, message, caller, listener, files)


def _failed(code: str, message: str) -> Reply:
    return Reply(status="failed", error=Failure(code=code, message=message))
