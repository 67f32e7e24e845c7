"""What the state store holds of a conversation. These forms are stored, so keep them readable.

A call that needs approval goes through these states. Each step is one conditional write.

    waiting -> decided -> running -> done, failed or unknown
            -> denied

Foundry never holds an open call while a person thinks. A call that waits is answered at once with
a note that says so, and its outcome is added later, as the same call made again.
"""

import hashlib
import math
import secrets
import time
from collections.abc import Iterable, Iterator
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_json

from ..errors import RunError
from ..history import ApprovalRequest, CallState, Feedback, TurnStatus, iso_time
from ..json_values import json_value
from ..masking import Masker
from ..results import Caller, MadeFile, PendingCall, ToolCall

# What the model is told of a call that has no output of its own.
DECLINED = "A person declined this call, so it did not run. Do not try it again unless asked to."
MOVED_ON = "This call was not approved, so it did not run."
INTERRUPTED = '{"error": "The call was interrupted, and its outcome is unknown."}'
NOT_RUN = '{"error": "The run was interrupted before this call, so it did not run."}'

ACCOUNTS: dict[CallState, str] = {
    "waiting": "waits for a decision",
    "decided": "was approved, and has not started",
    "running": "was approved and has started, but its outcome is unknown so far",
    "done": "was approved, and has run",
    "failed": "was approved and has run, but it failed",
    "unknown": "was approved and has started, but its outcome is unknown",
    "denied": "was not approved, and did not run",
}


class Stored(BaseModel):
    """A stored value. Keys that a later release adds survive a write by this one."""

    model_config = ConfigDict(defer_build=True, extra="allow")


class Requester(Stored):
    """A caller, without their token."""

    id: str
    name: str | None
    groups: list[str]

    @classmethod
    def of(cls, caller: Caller) -> Self:
        """What may be stored of a caller."""
        return cls(id=caller.id, name=caller.name, groups=list(caller.groups))

    def as_caller(self) -> Caller:
        """The caller as they were when they asked."""
        return Caller(self.id, self.name, tuple(self.groups))


class Call(Stored):
    """A function call of the model's."""

    id: str
    kind: str
    name: str
    arguments: str  # JSON, as the model wrote it
    state: CallState = "decided"
    needs_approval: bool = False
    by: str | None = None  # the group that decides, if that is not the requester
    expires: float | None = None
    needs_token: bool = False  # so it runs only while the requester is there
    delegated: bool = False  # its agent waits for approval in turn
    round: int = 1  # it is asked for anew if its agent's rules become stricter
    asked_at: float = Field(default_factory=time.time)
    approved_by: str | None = None
    denied_by: str | None = None  # nobody, if it expired or was left behind
    reason: str | None = None  # why it was denied
    approved_at: float = 0
    ended_at: float = 0
    output: str | None = None  # as the model gets it, and only until it has
    audited: list[str] = []  # the steps that the audit trail is known to have

    @property
    def is_open(self) -> bool:
        """Whether it has no outcome yet."""
        return self.state in ("waiting", "decided", "running")

    @property
    def decided_by(self) -> str | None:
        """Who had the last word. A call that was approved can still be withdrawn, or expire."""
        return self.denied_by if self.state == "denied" else self.approved_by

    @property
    def waiting_note(self) -> str:
        """What the model is told while it waits."""
        note = "This call has not run. It needs a person's approval."
        if self.by:
            note += f" It is waiting for {self.by}."
        return to_json({"status": note}).decode()

    def as_made(self) -> ToolCall:
        """The call as a result has it, before it has an output."""
        return ToolCall(self.kind, self.name, json_value(self.arguments), id=self.id)

    def as_pending(self, masker: Masker) -> PendingCall:
        """The call as a person is shown it."""
        arguments = masker.value(json_value(self.arguments))
        return PendingCall(self.id, self.kind, self.name, arguments, self.by)

    def asked_again(self, by: str | None, expires: float | None) -> "Call":
        """The same call, waiting for a new decision."""
        return Call(
            **self.model_dump(include={"id", "kind", "name", "arguments", "needs_token"}),
            state="waiting",
            needs_approval=True,
            by=by,
            expires=expires,
            round=self.round + 1,
        )

    def await_delegate(self) -> None:
        """Its agent waits for approval in turn, so it runs again after that decision."""
        self.state = "decided"
        self.delegated = True

    def end(self, state: CallState, output: str) -> None:
        """Give it its outcome."""
        self.state = state
        self.output = output
        self.ended_at = time.time()

    def deny(self, message: str, reason: str | None) -> None:
        """End it without running it."""
        self.reason = reason
        told = {"error": message, "reason": reason} if reason else {"error": message}
        self.end("denied", to_json(told).decode())


class PipelineState(Stored):
    """Where a pipeline stands during one of its steps."""

    question: str
    answers: list[str]
    later_agents: list[str]
    keep_going: bool


class Approval(Stored):
    """The calls of one response, which wait because one of them needs a person's decision."""

    agent: str
    released: bool
    conversation: str  # for a delegate, its own
    calls: list[Call]
    caller: Requester | None = None
    parent: str | None = None  # the call that delegated
    pipeline: PipelineState | None = None
    may_have_changed: bool = False  # before the wait
    since: float = Field(default_factory=time.time)
    closed: bool = False  # the model has been told every outcome

    @property
    def id(self) -> str:
        """That of its first call."""
        return self.calls[0].id

    def as_request(self, calls: list[Call], masker: Masker) -> ApprovalRequest:
        """Some of its calls, or of its delegates' calls, as an inbox has them."""
        expiries = [call.expires for call in calls if call.expires]
        return ApprovalRequest(
            conversation=self.conversation,
            agent=self.agent,
            caller=self.caller.id if self.caller else None,
            caller_name=self.caller.name if self.caller else None,
            calls=[call.as_pending(masker) for call in calls],
            requested=iso_time(self.since),
            expires=iso_time(min(expiries)) if expiries else None,
        )


class StoredTurn(Stored):
    """A question and its answer. Foundry keeps none that fails or is still running."""

    id: str = Field(default_factory=lambda: secrets.token_hex(6))
    began: float = Field(default_factory=time.time)
    agent: str = ""
    question: str = ""
    attachments: list[str] = []  # their names
    status: TurnStatus = "running"
    release: int | None = None
    text: str = ""
    citations: list[dict[str, str]] = []
    files: list[MadeFile] = []
    approval: str | None = None  # the id of the one that it ended in
    error: str | None = None  # its code
    may_have_changed: bool = False
    feedback: Feedback | None = None


class Lock(Stored):
    """The request that is using the conversation. It cannot outlast its time limit."""

    holder: str
    until: float
    can_be_taken: bool = False  # it is for a decision, and has started nothing yet

    @classmethod
    def abandoned(cls) -> Self:
        """A lock that has expired, which tells the next request to repair the conversation."""
        return cls(holder="", until=0)

    @property
    def has_expired(self) -> bool:
        """Whether its holder is gone. It may have left calls without an output."""
        return self.until <= time.time()


class HostedThread(Stored):
    """How the client of a hosted agent can go on with the conversation."""

    responses: list[str] = []  # the last that succeeded, and the failures since
    calls: dict[str, str] = {}  # the id of each that waits, by the id of its approval request


class Record(Stored):
    """A conversation, with the conversations of its delegates."""

    format: Literal[3] = 3
    owner: str | None = None  # the SHA-256 of the caller's id
    caller: Requester | None = None  # the owner, as they were when they last asked
    agent: str = ""  # the one that was asked last
    updated: float = 0
    turns: list[StoredTurn] = []
    tables: list[str] = []  # the ids of the attached files
    responses: list[str] = []
    delegates: list[str] = []  # the ids of their conversations
    approvals: list[Approval] = []
    links: list[str] = []  # the blobs that lead here from a client's own ids
    hosted: HostedThread = Field(default_factory=HostedThread)
    lock: Lock | None = None
    is_past_first_run: bool = False  # which is the only one that may run without the lock
    is_deleted: bool = False  # whoever finds it so finishes erasing it

    def is_from(self, caller: Caller) -> bool:
        """Whether this may be its owner, who must not pass for another by a change of case."""
        own = self.caller.id.strip().casefold() if self.caller else None
        return self.owner == fingerprint(caller) or own == caller.id.strip().casefold()

    def approval(self, id: str) -> Approval:
        """The approval with this id."""
        return next(approval for approval in self.approvals if approval.id == id)

    def add(self, approval: Approval) -> None:
        """Add an approval, unless it is here already."""
        if all(other.id != approval.id for other in self.approvals):
            self.approvals.append(approval)

    def call(self, id: str) -> Call:
        """The call with this id."""
        return next(call for one in self.approvals for call in one.calls if call.id == id)

    def open_approvals(self, parent: str | None = None) -> list[Approval]:
        """The agent's own or, for a call that delegated, those of the delegate."""
        return [one for one in self.approvals if one.parent == parent and not one.closed]

    def family(self, approval: Approval) -> Iterator[Approval]:
        """The approval, and all that its delegates have asked for."""
        approval = self.approval(approval.id)  # as it stands in this record
        yield approval
        delegations = {call.id for call in approval.calls if call.delegated}
        for other in self.approvals:
            if other.parent in delegations:
                yield from self.family(other)

    def calls(self, approval: Approval, *states: CallState) -> list[Call]:
        """The family's calls, or those in some states. Calls that only delegate are left out."""
        calls = [call for one in self.family(approval) for call in one.calls if not call.delegated]
        return [call for call in calls if not states or call.state in states]

    def needs_token(self, approval: Approval) -> bool:
        """Whether a call that is ready to run needs the requester's token."""
        return any(call.needs_token for call in self.calls(approval, "decided"))

    def cancel(self, approval: Approval, reason: str) -> list[Call]:
        """Deny every call of the family that has not started, and return those."""
        calls = [call for one in self.family(approval) for call in one.calls]
        cancelled = [call for call in calls if call.state in ("waiting", "decided")]
        for call in cancelled:
            call.deny(MOVED_ON, reason)
        return cancelled

    def awaits_requester(self, approval: Approval) -> bool:
        """Whether one of the family's calls waits for the person who asked."""
        return any(not call.by for call in self.calls(approval, "waiting"))

    def awaits_only_requester(self, approval: Approval) -> bool:
        """Whether a call that a group has approved is held up by the requester's own alone."""
        deciders = {call.by for call in self.calls(approval, "waiting")}
        return deciders == {None} and any(call.by for call in self.calls(approval, "decided"))

    def move_on(self) -> None:
        """A new question denies the calls that wait for the requester. Those for a group stay."""
        for approval in filter(self.awaits_requester, self.open_approvals()):
            for call in self.calls(approval, "waiting"):
                if not call.by:
                    call.deny(MOVED_ON, "The user moved on.")
            if not any(call.by and call.is_open for call in self.calls(approval)):
                self.cancel(approval, "The user moved on.")

    def close(self, approval: Approval) -> None:
        """The family's outputs are in the conversation now, so only the states stay here."""
        for one in self.family(approval):
            one.closed = True
            one.pipeline = None
            for call in one.calls:
                call.output = None

    def as_of_now(self) -> Self:
        """A copy, in which the requests that have waited too long are cancelled."""
        record = self.model_validate(self.model_dump())  # several times as fast as a deep copy
        for approval in record.open_approvals():
            calls = record.calls(approval, "waiting", "decided")
            expiry = min((call.expires for call in calls if call.expires), default=math.inf)
            if expiry <= time.time():
                for call in record.cancel(approval, "It expired."):
                    call.ended_at = expiry
        return record

    def has_running(self, turn: StoredTurn) -> bool:
        """Whether this turn is here, and not yet as it ended."""
        return any(known.id == turn.id and known.status == "running" for known in self.turns)

    def put_turn(self, turn: StoredTurn) -> None:
        """Add a turn, or bring it up to date."""
        for index, known in enumerate(self.turns):
            if known.id == turn.id:
                self.turns[index] = turn.model_copy(update={"feedback": known.feedback})
                return
        self.turns.append(turn.model_copy())
        self.agent = turn.agent
        self.updated = turn.began


def account_of(calls: Iterable[Call]) -> str:
    """What has become of those of the calls that needed approval."""
    sentences = []
    for call in calls:
        if call.needs_approval:
            sentences.append(f"{call.name} {ACCOUNTS[call.state]}.")
            if call.state == "decided" and call.needs_token:
                sentences.append("It runs when the person who asked returns, signed in.")
            if call.reason:
                sentences.append(call.reason)
    return " ".join(sentences)


def decided_already(calls: Iterable[Call]) -> RunError:
    """The error of a decision that comes second. It says what came of the first."""
    return RunError("nothing_pending", f"This decision did nothing. {account_of(calls)}".strip())


def fingerprint(caller: Caller) -> str:
    """An id may be long, or an e-mail address, and everyone in the project can read metadata."""
    return hashlib.sha256(caller.id.encode()).hexdigest()
