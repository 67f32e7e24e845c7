"""What became of the calls that waited. Anyone may decide them anywhere, so the store is asked."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import datetime
from pathlib import Path

from ..errors import FoundryError, ProjectError, RunError
from ..history import Turn as StoredTurn
from ..session import Foundry
from .turns import Approval, Failure, Source, Status, Step, Turn

READ_SECONDS = 10
CALL_STATUSES: dict[str, Status] = {
    "done": "completed",
    "failed": "failed",
    "running": "unknown",
    "unknown": "unknown",
}


class Approvals:
    """Reads the state store. Signing in is slow, so one Foundry serves until a setting changes."""

    def __init__(self, root: Path, local: bool) -> None:
        self._root = root
        self._local = local
        self._foundry: Foundry | None = None
        self._settings: object = None
        self._stack = AsyncExitStack()
        self._lock = asyncio.Lock()

    async def waiting(self) -> set[str]:
        """The conversations in which a call waits. There are none if the store cannot be read."""
        with suppress(FoundryError):
            async with self._open() as foundry:
                return {request.conversation for request in await foundry.records.approvals()}
        return set()

    async def brought_up_to_date(self, turns: Sequence[Turn]) -> list[Turn]:
        """A thread's turns with their calls' states now, and with what followed elsewhere."""
        current = [turn.model_copy(deep=True) for turn in turns]
        waited = {turn.conversation: turn for turn in turns if turn.pending and turn.conversation}
        for id, asked in waited.items():
            own = [turn for turn in current if turn.conversation == id]
            try:
                stored = await self._read(id, asked.endpoint)
            except FoundryError as error:
                _settle_as_unknown(own, str(error))
                continue
            others = [_as_turn(one, number, asked) for number, one in _unseen(stored, own)]
            for turn in [*own, *others]:
                _take_states(turn, stored)
            current += others
        return sorted(current, key=lambda turn: turn.created)

    async def close(self) -> None:
        """Close the connection."""
        self._foundry = None
        await self._stack.aclose()

    async def _read(self, conversation: str, endpoint: str) -> list[StoredTurn]:
        async with self._open() as foundry:
            if foundry.settings.endpoint() != endpoint:
                raise ProjectError(f"It ran on another target: {endpoint}.")
            return (await foundry.records.read(conversation)).turns

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[Foundry]:
        async with self._lock:
            foundry = Foundry(self._root, local=self._local)
            settings = foundry.settings.values
            if not self._foundry or settings != self._settings:
                await self.close()
                self._foundry = await self._stack.enter_async_context(foundry)
                self._settings = settings
            try:
                async with asyncio.timeout(READ_SECONDS):
                    yield self._foundry
            except TimeoutError:
                raise RunError("timeout", "The state store does not answer.") from None


def _unseen(stored: list[StoredTurn], own: list[Turn]) -> Iterator[tuple[int, StoredTurn]]:
    """The stored turns after the first approval, which began while no playground was at work."""
    asked = {call.id for turn in own for call in turn.pending}
    has_waited = False
    for number, one in enumerate(stored):
        if asked & {call.id for call in one.calls}:
            has_waited = True
        elif has_waited and not any(_was_running(turn, _seconds(one.time)) for turn in own):
            yield number, one


def _was_running(turn: Turn, moment: float) -> bool:
    has_started = turn.created <= moment + 0.001  # the store rounds down to milliseconds
    return has_started and (turn.status == "running" or moment <= turn.updated)


def _as_turn(stored: StoredTurn, number: int, like: Turn) -> Turn:
    step = Step(
        agent=stored.agent,
        status=stored.status,
        text=stored.text,
        release=stored.release,
        citations=[Source(**citation) for citation in stored.citations],
        error=Failure(**stored.error.model_dump()) if stored.error else None,
        pending=[Approval(**call.model_dump()) for call in stored.calls],
    )
    if step.pending:
        step.status = "needs_approval"
    return Turn(
        id=f"{like.conversation}-{number}",
        thread=like.thread,
        created=_seconds(stored.time),
        question=stored.question,
        setup=like.setup,
        endpoint=like.endpoint,
        conversation=like.conversation,
        is_from_store=True,
        status=step.status,
        steps=[step],
    )


def _take_states(turn: Turn, stored: list[StoredTurn]) -> None:
    calls = {call.id: call for one in stored for call in one.calls}
    for step in turn.steps:
        step.pending = [
            Approval(**calls[call.id].model_dump()) if call.id in calls else call
            for call in step.pending
        ]
        for call in step.calls:
            if call.status == "stopped" and call.id in calls:  # an approved call goes on alone
                call.status = CALL_STATUSES.get(calls[call.id].state, "stopped")
    states = {call.state for call in turn.pending}
    if None in states:
        _settle_as_unknown([turn], "The state store has no record of these calls.")
    elif states == {"denied"}:
        _settle(turn, "denied")
    elif states and "waiting" not in states:
        _settle(turn, "approved")


def _settle_as_unknown(turns: list[Turn], reason: str) -> None:
    for turn in turns:
        if turn.pending:
            _settle(turn, "unknown")
            turn.error = Failure(code="What became of this cannot be read", message=reason)


def _settle(turn: Turn, status: Status) -> None:
    turn.status = status
    for step in turn.steps:
        if step.status == "needs_approval":
            step.status = status
        for call in step.calls:
            if call.status == "needs_approval":
                call.status = status


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()
