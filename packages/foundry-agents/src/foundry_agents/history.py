"""What can be read back: conversations, requests for approval, the audit trail and usage.

`--json` prints these fields under the same names. Times are in ISO 8601, in UTC.
"""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from .results import PendingCall

Feedback = Literal["up", "down"]
AuditEvent = Literal["requested", "approved", "denied", "failed", "ran"]
CallState = Literal["waiting", "decided", "running", "done", "failed", "unknown", "denied"]
TurnStatus = Literal["running", "completed", "failed", "stopped", "needs_approval"]

DAY = 24 * 3600


class Value(BaseModel):
    """Its schema is built on first use, so that an app starts quickly."""

    model_config = ConfigDict(defer_build=True)


class ApprovalRequest(Value):
    """Calls that wait. It has all that a person needs to decide, and no more."""

    conversation: str
    agent: str
    caller: str | None
    caller_name: str | None
    calls: list[PendingCall]
    requested: str
    expires: str | None


ApprovalListener = Callable[[ApprovalRequest], Awaitable[None] | None]


class ConversationSummary(Value):
    """One line of a person's history. `feedback` is the latest that they gave."""

    id: str
    agent: str
    title: str
    updated: str
    feedback: Feedback | None
    caller: str | None


class Failure(Value):
    """Why there is no answer, in words for an end user."""

    code: str
    message: str


class FileReference(Value):
    """A file that an agent made."""

    name: str
    id: str


class ApprovalCall(Value):
    """A call that needed approval, as it stands now."""

    id: str
    kind: str
    name: str
    arguments: Any
    by: str | None
    state: CallState
    decided_by: str | None
    reason: str | None


class Turn(Value):
    """A question and its answer. The answer after a decision has an empty question."""

    question: str
    attachments: list[str]
    agent: str
    time: str
    release: int | None
    status: TurnStatus
    text: str
    citations: list[dict[str, str]]
    files: list[FileReference]
    calls: list[ApprovalCall]
    error: Failure | None
    feedback: Feedback | None


class Transcript(Value):
    """A conversation as its owner may see it. It has no tool's output."""

    id: str
    agent: str
    caller: str | None
    caller_groups: list[str]
    turns: list[Turn]
    is_running: bool


class AuditEntry(Value):
    """One step of a call that needed approval. `by` decided it, and `caller` asked."""

    time: str
    event: AuditEvent
    conversation: str
    caller: str | None
    by: str | None
    name: str
    arguments: Any
    agent: str
    call: str
    reason: str | None


class UsageRow(Value):
    """The tokens of one caller, agent and model on one day."""

    day: str
    caller: str | None
    agent: str
    model: str
    input_tokens: int = 0
    output_tokens: int = 0


class Forgotten(Value):
    """What `forget` erased, and what it `kept` because an approved call is running there."""

    conversations: list[str]
    kept: list[str]


def iso_time(seconds: float) -> str:
    """A Unix time as these values have it."""
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def iso_day(seconds: float) -> str:
    """The day of a Unix time."""
    return iso_time(seconds)[:10]
