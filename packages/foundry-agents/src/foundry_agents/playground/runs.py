"""A turn at work. Its task belongs to the server, so a reload of the page does not end it."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from ..errors import FoundryError, ProjectError
from ..events import (
    AgentFinished,
    AgentStarted,
    Event,
    Indexing,
    Listener,
    Retry,
    TextDelta,
    ToolFinished,
    ToolStarted,
    ignore,
)
from ..releases.resolver import Resolver
from ..results import Outcome, Result, ToolCall
from ..session import Foundry
from .history import History
from .overview import definition_of
from .turns import Approval, Call, Failure, Source, Status, Step, Turn

SAVE_SECONDS = 0.25  # between saves while only words or progress arrive
GOES_ON = "A decision cannot be stopped. Its outcome will show here."
NOT_SAVED = "This is not saved in the history"

Work = Callable[[Listener], Awaitable[Outcome]]

logger = logging.getLogger(__name__)


class Run:
    """Starts `work` with `foundry` open, writes its events into the turn, and keeps that saved."""

    def __init__(self, turn: Turn, history: History, foundry: Foundry, work: Work) -> None:
        self.turn = turn
        self._history = history
        self._foundry = foundry
        self._step = turn.steps[0]
        self._ending: Status = "stopped"
        self._is_stopping = False
        self._is_text_void = False
        self._began = time.perf_counter()
        self._next_save: asyncio.TimerHandle | None = None
        self._lock = ExitStack()
        self._lock.enter_context(history.running(turn))
        self.task = asyncio.create_task(self._do(work))
        # No `finally` would run in a task that is cancelled before it starts.
        self.task.add_done_callback(lambda _: self._end())

    async def stop(self) -> None:
        """Stop a question, and wait until its conversation can be used again."""
        if self.turn.decides:
            if GOES_ON not in self._step.notes:
                self._step.notes.append(GOES_ON)
            return
        if not self._is_stopping:  # a second cancellation would interrupt the repair
            self._is_stopping = True
            self.task.cancel()
        await asyncio.wait([self.task])

    async def _do(self, work: Work) -> None:
        try:
            async with self._foundry:
                if not self.turn.setup.released:
                    self._describe_working_copy()
                self._ending = (await work(self._listen)).status
                if self.turn.setup.released:
                    await self._describe_release()
        except Exception as error:  # whatever it is, the page must not wait for ever
            if not isinstance(error, FoundryError | OSError):
                logger.exception("A run failed.")
            reason = self._foundry.settings.masker.error(str(error))
            # The user knows an attachment by its name, not by where we keep it.
            reason = reason.replace(f"{self._history.attachments_folder(self.turn)}{os.sep}", "")
            self.turn.error = Failure(code="This could not be run", message=reason)
            self._ending = "failed" if self.turn.has_begun else "refused"

    def _end(self) -> None:
        with self._lock:
            self.turn.end(self._ending)
            self._save()

    def _describe_working_copy(self) -> None:
        """The files may be edited at any time, so they are read just before the run reads them."""
        for step in self.turn.steps:
            with suppress(ProjectError):  # the run reports it
                agent = self._foundry.project.agent(step.agent)
                step.definition = definition_of(agent, self._foundry.settings.masker)

    async def _describe_release(self) -> None:
        """The run has just looked the release up, so this needs no request."""
        connection = self._foundry.connection
        resolver = Resolver(connection, released=True, model=None)
        for step in self.turn.steps:
            if not step.model:
                continue
            with suppress(FoundryError):
                async with connection.toolbox() as toolbox:
                    served = await resolver.serve(step.agent, toolbox, ignore)
                if served.release == step.release:
                    step.definition = definition_of(served.agent, connection.settings.masker)

    def _save(self) -> None:
        """A history that cannot be written must not end a run in the middle of a change."""
        if self._next_save:
            self._next_save.cancel()
            self._next_save = None
        if self.turn.error and self.turn.error.code == NOT_SAVED:
            self.turn.error = None
        try:
            self._history.save(self.turn)
        except (ProjectError, OSError) as error:
            self.turn.error = Failure(code=NOT_SAVED, message=str(error))

    def _listen(self, event: Event) -> None:
        """Of a delegate, only the calls are kept."""
        match event:
            case AgentStarted(parent=None):
                self._begin_step(event)
            case Indexing():
                self._step.progress = f"{event.text}: {event.progress[0]} of {event.progress[1]}"
            case TextDelta(parent=None):
                self._add_text(event.text)
            case Retry():
                self._step.notes.append(event.text)
                self._is_text_void = event.parent is None
            case ToolStarted() | ToolFinished():
                self._note_call(event)
            case AgentFinished(parent=None):
                self._finish_step(event.result)

        if not isinstance(event, TextDelta | Indexing):
            self._save()
        elif not self._next_save:
            self._next_save = asyncio.get_running_loop().call_later(SAVE_SECONDS, self._save)

    def _now(self) -> float:
        return round(time.perf_counter() - self._began, 3)

    def _begin_step(self, event: AgentStarted) -> None:
        turn = self.turn
        turn.conversation = event.conversation_id
        if all(step.status != "waiting" for step in turn.steps):  # in a pipeline from elsewhere
            turn.steps.append(Step(agent=event.agent))
        self._step = next(step for step in turn.steps if step.status == "waiting")
        self._step.status = "running"
        if self._step is not turn.steps[0]:
            self._step.started = self._now()

    def _add_text(self, text: str) -> None:
        """The words of an attempt that broke off stay until the next has some of its own."""
        if self._is_text_void:
            self._step.text = ""
            self._is_text_void = False
        self._step.text += text
        self._step.progress = ""

    def _note_call(self, event: ToolStarted | ToolFinished) -> None:
        step = self._step
        given = event.call
        call = next((call for call in step.calls if call.id == given.id), None)
        if not call:
            call = Call(id=given.id, kind=given.kind, name=given.name, parent=event.parent)
            call.started = self._now()
            step.calls.append(call)
        step.progress = ""
        call.arguments = _as_json(given.arguments)
        if isinstance(event, ToolFinished):
            call.status = self._status_of(given)
            call.output = given.output
            call.raised_at = given.raised_at
            call.seconds = given.seconds

    def _status_of(self, call: ToolCall) -> Status:
        if call.denied:
            return "denied"
        if call.delegate and call.delegate.pending:
            return "needs_approval"
        if not call.failed:
            return "completed"
        return "stopped" if self._is_stopping else "failed"

    def _finish_step(self, result: Result) -> None:
        step = self._step
        step.end(result.status)
        step.seconds = self._now() - step.started
        step.input_tokens = result.usage.input_tokens
        step.output_tokens = result.usage.output_tokens
        step.model = result.model
        step.release = result.release
        step.output = _as_json(result.output)
        step.citations = [Source(**cited) for cited in _as_json(result.citations)]
        step.pending = [Approval(**call) for call in _as_json(result.pending)]
        step.files = [Path(file.path).name for file in result.files if file.path]
        error = result.last_error
        if not error:
            step.text = result.text
            return
        step.error = Failure(code=error.code, message=error.message, hint=result.hint)
        if error.code == "not_found":
            self.turn.conversation = None  # it is gone, so the next question must not try it


def _as_json(value: object) -> Any:
    return to_jsonable_python(value, inf_nan_mode="null")
