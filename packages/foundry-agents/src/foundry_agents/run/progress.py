"""What a run has come to so far. The listener and the tracer hear of each step as it happens."""

import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ..errors import RunError
from ..events import AgentFinished, AgentStarted, Event, TextDelta, ToolFinished, ToolStarted
from ..hints import hint
from ..history import UsageRow, iso_day
from ..results import Citation, LastError, MadeFile, Result, ToolCall, Usage
from .record import Call, StoredTurn
from .request import Request


class Progress:
    """All that leaves a run goes through here, with its secrets masked.

    Attributes:
        parent: For a delegate, the id of the call that delegated.
        turn: The run as the conversation's history has it.
        responses: The ids of its responses, failed ones included.
        words: The answer so far.
    """

    def __init__(self, request: Request, agent: str, parent: str | None = None) -> None:
        self.request = request
        self.parent = parent
        id = None if parent else request.conversation.id or None
        self.result = Result(target=request.connection.target, agent=agent, conversation_id=id)
        self.turn = StoredTurn(agent=agent)
        self.responses: list[str] = []
        self.words: list[str] = []
        self._started_at = time.perf_counter()
        self._is_announced = False
        self._running: dict[str, tuple[ToolCall, str, int]] = {}  # with span type and start time

    def tell(self, event: Event) -> None:
        """Pass on an event as this agent's."""
        self.request.listener(replace(event, agent=self.result.agent, parent=self.parent))

    def say(self, text: str) -> None:
        """Pass on more of the answer."""
        if text:
            self.words.append(text)
            self.tell(TextDelta(text=text))

    def note_response(self, id: str) -> None:
        """Have a response repaired if the run fails, and deleted with the conversation."""
        self.responses.append(id)
        self.request.conversation.responses.append(id)

    def count(self, usage: Usage) -> None:
        """Add the tokens of a response."""
        self.result.usage += usage
        caller = self.request.caller
        row = UsageRow(
            day=iso_day(time.time()),
            caller=caller.id if caller else None,
            agent=self.result.agent,
            model=self.result.model,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
        )
        self.request.uncounted.append(row)

    def announce(self) -> None:
        """Say that the agent has started, once."""
        if not self._is_announced:
            self._is_announced = True
            self.tell(AgentStarted(conversation_id=self.result.conversation_id))

    def running(self, id: str) -> ToolCall | None:
        """The call with this id, if it has started and not finished."""
        return self._running[id][0] if id in self._running else None

    def start(self, call: ToolCall, span_type: str = "function") -> ToolCall:
        """Note that a call begins. Returns it as it is shown."""
        call = replace(call, arguments=self.request.masker.value(call.arguments))
        self._running[call.id] = (call, span_type, time.time_ns())
        self.result.tool_calls.append(call)
        self.tell(ToolStarted(call=call))
        return call

    def finish(self, call: ToolCall, output: Any, failed: bool = False) -> None:
        """Note a call's output."""
        _, span_type, started = self._running.pop(call.id)
        call.output, call.masked = self.request.masker.result(output)
        call.failed = failed
        call.seconds = round((time.time_ns() - started) / 1e9, 3)
        self.request.tracer.tool(call, span_type, started)
        self.tell(ToolFinished(call=call))

    def recall(self, call: Call, output: Any) -> None:
        """Show a call that has its outcome already, and does not run here."""
        shown = self.start(call.as_made())
        shown.denied = call.state == "denied"
        self.finish(shown, output, failed=call.state != "done")

    def abandon_calls(self) -> None:
        """Fail the calls that will get no output."""
        for call, _, _ in list(self._running.values()):
            reason = "The run ended before this call had a result, so its outcome is unknown."
            self.finish(call, {"error": reason}, failed=True)

    def complete(
        self,
        text: str,
        output: Any = None,
        citations: Iterable[Citation] = (),
        files: Iterable[MadeFile] = (),
    ) -> None:
        """Make the result that of a run that has its answer."""
        result = self.result
        result.status = "completed"
        result.text = text
        result.output = output
        result.citations = list(citations)
        result.files = list(files)

    def fail(self, error: RunError) -> None:
        """Make the result that of a run that failed."""
        result = self.result
        message = self.request.masker.error(error.message)
        if result.may_have_changed and error.code == "timeout":
            message += " The outcome is unknown."
        result.status = "failed"
        result.text = ""
        result.output = None
        result.last_error = LastError(error.code, message)
        result.hint = hint(error, may_have_changed=result.may_have_changed)

    def files(self) -> list[MadeFile]:
        """The files that the agent and its delegates made."""
        return [file for result in [self.result, *self._delegates()] for file in result.files]

    def update_turn(self, error: RunError | None = None, is_stopped: bool = False) -> None:
        """Bring the turn up to date, for the next write of the conversation's record."""
        result = self.result
        turn = self.turn
        turn.status = "stopped" if is_stopped else result.status
        if error:
            turn.status = "failed"
            turn.error = error.code
        turn.text = "" if turn.error == "content_filter" else result.text or "".join(self.words)
        turn.release = self._release()
        turn.citations = [vars(citation) for citation in self._citations()]
        turn.files = [replace(file, path=None) for file in self.files()]
        turn.may_have_changed = result.may_have_changed

    def conclude(self) -> Result:
        """Complete the result with what the delegates did, and say that the agent has finished."""
        result = self.result
        result.files = self.files()
        result.citations = self._citations()
        result.release = self._release()
        for theirs in self._delegates():
            result.usage += theirs.usage
        result.seconds = round(time.perf_counter() - self._started_at, 3)
        self.announce()
        self.tell(AgentFinished(result=result))
        return result

    def _citations(self) -> list[Citation]:
        results = [self.result, *self._delegates()]
        return list(dict.fromkeys(citation for one in results for citation in one.citations))

    def _release(self) -> int | None:
        """None if an edited delegate answered."""
        releases = {theirs.release for theirs in self._delegates() if theirs.model}
        return self.result.release if releases <= {self.result.release} else None

    def _delegates(self) -> list[Result]:
        return [call.delegate for call in self.result.tool_calls if call.delegate]
