"""A person's decision: who may make it, whether it comes first, and what they are told.

The requester decides their own calls, and may withdraw any. A member of a call's group decides it
unless they asked for it, and learns nothing else of the conversation.
"""

import asyncio
import logging
import time
from collections.abc import Collection
from dataclasses import dataclass, replace

from ..errors import RunError
from ..events import ignore
from ..results import Caller, Outcome, PipelineResult, Result
from . import pipeline
from .progress import Progress
from .record import DECLINED, Approval, Call, Record, account_of, decided_already, fingerprint
from .request import Request
from .run import Run

POLL_SECONDS = 0.5
WITHDRAWN = "The person who asked for it withdrew it."
ASKED_AGAIN = "The agent's rules have changed, so this waits for another decision."

logger = logging.getLogger(__name__)


@dataclass
class Decision:
    """A person's yes or no.

    Attributes:
        shown: The ids of the calls that they mean, if they said.
        agent: The only agent whose calls they may mean, if there is one.
        by_requester: False if they decide as a member of a group, on someone else's request.
        has_counted: Whether it came first.
    """

    approve: bool
    caller: Caller | None
    reason: str | None = None
    shown: Collection[str] | None = None
    agent: str | None = None
    by_requester: bool = True
    has_counted: bool = False

    def covers(self, call: Call) -> bool:
        """A requester never approves a call that is a group's to decide, but may withdraw it."""
        if not call.needs_approval:
            return False
        if self.by_requester:
            withdraws = not self.approve and self.names(call)
            return not call.by or withdraws
        return bool(call.by and self.caller and self.caller.is_in(call.by))

    def may_see(self, call: Call) -> bool:
        """Whether they may learn what became of a call."""
        return self.by_requester or self.covers(call)

    def names(self, call: Call) -> bool:
        """A decision that names no calls means all of them."""
        return self.shown is None or call.id in self.shown

    def can_decide(self, call: Call) -> bool:
        """A call that is approved, and waits for the requester's token, can still be withdrawn."""
        if call.state == "decided" and call.needs_token:
            withdraws = self.by_requester and not self.approve and self.names(call)
            return withdraws and self.covers(call)
        return self.covers(call) and call.state == "waiting"

    def apply_to(self, call: Call) -> None:
        """Move the call on."""
        who = self.caller.id if self.caller else None
        if self.approve:
            call.state = "decided"
            call.approved_at = time.time()
            call.approved_by = who
            return
        call.denied_by = who
        if call.by and self.by_requester:
            call.deny(DECLINED, self.reason or WITHDRAWN)
        else:
            call.deny(DECLINED, self.reason)


async def decide(request: Request, decision: Decision, whole: bool) -> Result | PipelineResult:
    """Approve or deny. Unless `whole`, someone who is not the requester sees only their calls."""
    async with request.conversation.queue():
        try:
            async with request.time_limit():
                approval = await _find(request, decision)
        except RunError as error:
            progress = Progress(request, decision.agent or "")
            progress.fail(error)
            return progress.conclude()
        if decision.by_requester:
            return await _go_on(request, approval, decision)

        theirs = replace(request, caller=approval.caller.as_caller() if approval.caller else None)
        if whole:
            return await _go_on(theirs, approval, decision)
        progress = Progress(request, approval.agent)
        result = await _go_on(replace(theirs, listener=ignore, save=None), approval, decision)
        _tell_decider(progress, approval, decision, result)
        return progress.conclude()


async def _find(request: Request, decision: Decision) -> Approval:
    """The approval that a decision is about. Raises unless this person has a say in it."""
    conversation = request.conversation
    request.connection.require_store()
    await conversation.read()
    record = conversation.record
    caller = decision.caller
    groups = {call.by for approval in record.approvals for call in approval.calls if call.by}
    if caller and not record.is_from(caller) and any(map(caller.is_in, groups)):
        decision.by_requester = False
        return _choose(record, decision)
    if groups and record.owner != (fingerprint(caller) if caller else None):
        raise RunError("not_allowed", "This caller may not decide these calls.")

    conversation.check_owner(caller)
    if not record.open_approvals():
        await conversation.look_for_older_waits()
    approval = _choose(conversation.record, decision)
    await conversation.adopt(caller)  # the calls run as that caller
    return approval


def _choose(record: Record, decision: Decision) -> Approval:
    approvals = [a for a in record.approvals if not a.parent and decision.agent in (None, a.agent)]
    if decision.shown is not None:
        approvals = [a for a in approvals if any(map(decision.names, record.calls(a)))]
    if not decision.by_requester:
        approvals = [a for a in approvals if any(map(decision.covers, record.calls(a)))]
    if not approvals:
        raise RunError("nothing_pending", "No such call waits, so this decision did nothing.")
    still_open = [approval for approval in approvals if not approval.closed]
    theirs = [a for a in still_open if any(map(decision.can_decide, record.calls(a)))]
    if len(theirs) > 1:
        raise RunError("ambiguous_decision", "Several requests wait here. Name the calls of one.")
    approval = (theirs or still_open or approvals)[-1]

    calls = record.calls(approval)
    own = {call.id for call in calls if decision.can_decide(call)}
    others = [call for call in calls if call.state == "waiting" and decision.names(call)]
    if others and not own and decision.by_requester and not approval.closed:
        raise RunError("not_allowed", f"Only someone else in {others[0].by} may approve this.")
    # Nobody decides a call that they were not shown, such as one that has come to wait since.
    waiting = own | {call.id for call in calls if call.state == "waiting"}
    shown = own if decision.shown is None else set(decision.shown)
    if approval.closed or (waiting and not own <= shown <= waiting):
        raise decided_already(filter(decision.may_see, calls))
    return approval


async def _go_on(
    request: Request, approval: Approval, decision: Decision
) -> Result | PipelineResult:
    """Go on with the run that waits. The request's caller is the requester."""
    request = replace(request, released=request.released or approval.released, is_decision=True)
    state = approval.pipeline
    agent, *later = request.load([approval.agent, *(state.later_agents if state else [])])
    run = Run(request, agent, pipeline=state)

    async def work() -> None:
        run.progress.announce()
        if decision.approve:  # whatever can fail comes first, and leaves the calls waiting
            await run.check_functions(approval)
        if await _record(request, approval, decision):
            await run.resume(approval)
        elif request.conversation.record.calls(approval, "waiting"):  # for someone else
            await run.show_pending(approval)
        else:  # for the requester's token
            _give_account(run.progress, request.conversation.record.calls(approval))

    return await (pipeline.resume(request, run, work, later) if state else run.execute(work))


async def _record(request: Request, approval: Approval, decision: Decision) -> bool:
    """Record the decision. True if this request now has the lock, to carry it out.

    The first decision counts. One that repeats it takes over, unless another request is alive and
    has started the calls. A question that has the lock gets half the time limit to finish.
    """
    conversation = request.conversation
    meant = [call.id for call in conversation.record.calls(approval) if decision.can_decide(call)]
    has_token = decision.by_requester and bool(decision.caller and decision.caller.token)

    def change(record: Record) -> bool | None:
        now = record.approval(approval.id)
        calls = [call for call in record.calls(now) if call.id in meant]
        if calls and all(map(decision.can_decide, calls)) and not now.closed:
            decision.has_counted = True
            for call in calls:
                decision.apply_to(call)
        if not calls:  # it may be a repeat, which has to agree with what became of its own calls
            seen = filter(decision.may_see, record.calls(now))
            calls = [call for call in seen if call.needs_approval and decision.names(call)]
        is_same = bool(calls) and (calls[-1].state != "denied") == decision.approve
        is_own = decision.has_counted and is_same
        if now.closed or not is_same or (record.calls(now, "waiting") and not is_own):
            raise decided_already(record.calls(now))
        if record.calls(now, "waiting") or (record.needs_token(now) and not has_token):
            return False
        if conversation.take_lock(record, for_decision=True):
            return True
        has_work = is_own or any(call.state == "decided" for call in calls)
        if record.calls(now, "running") or not has_work:
            raise decided_already(record.calls(now))
        return None

    give_up_at = time.monotonic() + request.timeout / 2
    while (has_lock := await conversation.update(change)) is None:
        if time.monotonic() > give_up_at:
            raise RunError(
                "conversation_busy",
                "The decision is recorded, but another request is using the conversation. The "
                "calls run when the decision is repeated, or before the next question.",
            )
        await asyncio.sleep(POLL_SECONDS)
    return has_lock


def _tell_decider(
    progress: Progress, approval: Approval, decision: Decision, whole: Outcome
) -> None:
    """Say what became of their calls. An output, an answer or an error may quote the rest."""
    conversation = progress.request.conversation
    seen = filter(decision.may_see, conversation.record.calls(approval))
    calls = [call for call in seen if call.state != "waiting"]
    result = progress.result
    result.release = whole.release
    result.may_have_changed = any(call.state not in ("decided", "denied") for call in calls)
    error = whole.last_error
    if error and error.code == "nothing_pending":
        return progress.fail(decided_already(calls))
    if error and (not calls or any(call.is_open for call in calls)):
        return progress.fail(RunError(error.code, f"{error.message} {account_of(calls)}".strip()))
    if error:  # the requester is not there to be told
        logger.warning("%s: the answer after a decision failed (%s).", conversation.id, error.code)
    progress.announce()
    for call in calls:
        if not call.is_open:
            progress.recall(call, None)
    _give_account(progress, calls)


def _give_account(progress: Progress, calls: list[Call]) -> None:
    """In place of the model's answer, say what has become of the calls."""
    progress.complete(account_of(calls) or ASKED_AGAIN)
    progress.say(progress.result.text)
