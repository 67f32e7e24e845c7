"""The function calls of one run: whether each has to wait, and running each once.

An approved call is recorded as running before it starts, in a write that also keeps the
conversation's lock. Only the one request whose write lands runs it.
"""

import time
from collections.abc import Awaitable, Callable
from functools import partial

from pydantic_core import to_json

from ..concurrency import for_each
from ..errors import RunError
from ..history import DAY, CallState
from ..json_values import Json, json_value
from ..results import HostedCaller, Result, ToolCall
from ..tools.base import CallContext, LocalTool
from ..tools.calls import Returned, run_function
from .items import function_output
from .progress import Progress
from .record import INTERRUPTED, Approval, Call, Record, decided_already


class Calls:
    """Runs functions in this process.

    Args:
        find: Gives the agent's function of a name.
        delegate: Has another agent answer a call's question.

    Attributes:
        outputs: What the model has to be told of each call that has begun, by its id.
        waiting_delegates: The ids of the calls whose agents wait for approval.
    """

    def __init__(
        self,
        progress: Progress,
        find: Callable[[str], Awaitable[LocalTool | None]],
        delegate: Callable[[Call, ToolCall, str, str], Awaitable[Result]],
    ) -> None:
        self.outputs: dict[str, str] = {}
        self.waiting_delegates: list[str] = []
        self._request = progress.request
        self._conversation = progress.request.conversation
        self._progress = progress
        self._find = find
        self._delegate = delegate

    async def plan(self, id: str, name: str, arguments: str) -> Call:
        """A call, which waits if its rule says so."""
        function = await self._find(name)
        call = Call(id=id, kind="function", name=name, arguments=arguments or "{}")
        if not function:
            return call
        call.kind = function.kind
        call.needs_token = function.needs_token
        rule = function.approval
        if rule and await rule.applies(json_value(call.arguments), self._request.caller):
            if rule.by and isinstance(self._request.caller, HostedCaller):
                raise RunError(
                    "needs_group_approval",
                    f"The call of {name} needs approval by {rule.by}. A hosted agent cannot ask "
                    "for that, as nothing would keep its user from approving their own request.",
                )
            call.state = "waiting"
            call.needs_approval = True
            call.by = rule.by
            call.expires = time.time() + rule.days * DAY if rule.by else None
        return call

    async def run(self, calls: list[Call]) -> None:
        """Run calls that need no approval, all at the same time."""
        await for_each(calls, self._call, len(calls))

    def output_item(self, call: Call) -> Json:
        """What the model is told of a call: its output, or else that it waits."""
        return function_output(call.id, self.outputs.get(call.id, call.waiting_note))

    async def carry_out(self, approval: Approval) -> Approval:
        """Run the calls that are decided and have not started. Returns the approval afterwards."""
        record = self._conversation.record
        approval = record.approval(approval.id)
        self._progress.result.may_have_changed |= approval.may_have_changed
        # Another request may have come first, and made the calls wait again or started them.
        if record.calls(approval, "waiting"):
            return approval
        if any(call.state == "running" for call in approval.calls):
            raise decided_already(record.calls(approval))
        # A delegate that waits has its own approval, which guards its calls.
        ready = [call for call in approval.calls if call.state == "decided" and not call.delegated]
        stricter = await self._now_stricter(ready)
        if stricter:
            await self._ask_again(approval, stricter)
            return self._conversation.record.approval(approval.id)
        try:
            if ready or not any(call.is_open for call in approval.calls):
                await self._start(approval, [call.id for call in ready])
            await for_each(approval.calls, partial(self._finish, approval), len(approval.calls))
        except BaseException:
            self._conversation.note(partial(self._interrupt, approval, list(self.outputs)))
            raise
        finally:
            self.waiting_delegates.clear()  # the approval leads to theirs, so they stay
        return self._conversation.record.approval(approval.id)

    async def _now_stricter(self, calls: list[Call]) -> list[Call]:
        """The agent may have changed while they waited. These need a decision that they lack."""
        stricter = []
        for call in calls:
            now = await self.plan(call.id, call.name, call.arguments)
            if now.needs_approval and (not call.needs_approval or now.by not in (None, call.by)):
                stricter.append(call.asked_again(now.by, now.expires))
        return stricter

    async def _ask_again(self, approval: Approval, stricter: list[Call]) -> None:
        """Have those calls wait. The requester sees all their own anew."""
        own = [c for c in approval.calls if c.needs_approval and c.state == "decided" and not c.by]
        anew = {call.id: call.asked_again(None, None) for call in own}
        anew |= {call.id: call for call in stricter}

        def change(record: Record) -> None:
            if not self._conversation.keep_lock(record):
                raise decided_already(record.calls(approval))
            calls = record.approval(approval.id).calls
            for index, call in enumerate(calls):
                if call.state == "decided" and call.id in anew and call.round < anew[call.id].round:
                    calls[index] = anew[call.id]

        await self._conversation.write_audit()  # the record is about to forget the first decision
        await self._conversation.update(change)
        self._request.has_new_wait = True

    async def _start(self, approval: Approval, ids: list[str]) -> None:
        """Record that these calls run, unless they were withdrawn or a repeat has taken over."""

        def change(record: Record) -> None:
            is_withdrawn = any(not record.call(id).is_open for id in ids)
            if is_withdrawn or not self._conversation.keep_lock(record):
                raise decided_already(record.calls(approval))
            for id in ids:
                record.call(id).state = "running"

        if ids:
            await self._conversation.write_audit()
        await self._conversation.update(change)

    async def _finish(self, approval: Approval, call: Call) -> None:
        """Run a call and record its outcome. That replaces `unknown`, if it comes late."""
        if not call.is_open:  # it was denied, or an earlier request ran it
            self._progress.result.may_have_changed |= call.state != "denied"
            self._progress.recall(call, json_value(call.output))
            return
        returned = await self._call(call)
        conversation = self._conversation
        record = conversation.record
        if call.delegated and conversation.has_lost_lock:
            raise decided_already(record.calls(approval))
        if not returned:
            return await conversation.save(lambda record: record.call(call.id).await_delegate())
        output = self.outputs[call.id]
        if any(record.calls(theirs, "decided") for theirs in record.open_approvals(call.id)):
            raise RunError("interrupted", f"An approved call could not start: {output}")
        state: CallState = "failed" if returned.failed else "done"
        if returned.is_unknown:
            state = "unknown"
        await conversation.save(lambda record: record.call(call.id).end(state, output))

    def _interrupt(self, approval: Approval, begun: list[str], record: Record) -> None:
        """The request ends early. A repeat may still run the calls that it has not begun."""
        for call in record.approval(approval.id).calls:
            if call.state == "running" and call.id in begun:
                call.end("unknown", INTERRUPTED)
            elif call.state == "running" and self._conversation.keep_lock(record):
                call.state = "decided"

    async def _call(self, call: Call) -> Returned | None:
        """Run a function, and put its output in `outputs`. None if its delegate waits."""
        function = await self._find(call.name)
        shown = self._progress.start(call.as_made())
        open_context = self._request.connection.open_context
        context = CallContext(
            self._request.caller, partial(self._delegate, call, shown), open_context
        )
        settings = open_context.settings
        if function and function.may_change:
            self._progress.result.may_have_changed = True
        if call.kind == "function":
            settings.share_local_apps()
        self.outputs[call.id] = INTERRUPTED
        returned = await run_function(function, call.as_made(), context, settings)
        if shown.delegate and shown.delegate.pending:
            self.waiting_delegates.append(call.id)
            del self.outputs[call.id]
            self._progress.finish(shown, None)
            return None
        shown.raised_at = returned.raised_at
        try:
            self._progress.finish(shown, returned.output, returned.failed)
        finally:  # the call has run, even if the listener raises
            is_text = isinstance(shown.output, str)
            self.outputs[call.id] = shown.output if is_text else to_json(shown.output).decode()
        return returned
