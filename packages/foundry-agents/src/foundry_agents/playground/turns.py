"""What a playground saw of a run. This form is stored, and secrets are masked before they get in.

It says nothing of what became of the calls that waited. Only the state store knows that.
"""

import time
from collections.abc import Sequence
from typing import Annotated, Any, Literal
from uuid import uuid4

from pydantic import BaseModel, Field, StringConstraints

from ..json_values import Json
from ..results import Caller
from ..settings import is_loopback

Status = Literal[
    "waiting",  # a step that has not begun
    "running",
    "needs_approval",
    "approved",
    "denied",
    "completed",
    "failed",
    "stopped",
    "skipped",
    "refused",  # an error in the project or the question, found before anything ran
    "unknown",
]
Trimmed = Annotated[str, StringConstraints(strip_whitespace=True)]


def new_id() -> str:
    """An id that no other start of the playground will give out."""
    return uuid4().hex


class Setup(BaseModel):
    """How a question is run. Turns share a conversation only while this stays the same."""

    agents: list[str] = Field(min_length=1)
    caller: Trimmed = ""
    groups: list[str] = []
    released: bool = False

    def as_caller(self, token: str) -> Caller | None:
        """Who asks, if anyone. The token is no part of the setup, so that it is never stored."""
        if not self.caller:
            return None
        return Caller(self.caller, groups=tuple(self.groups), token=token or None)


class Failure(BaseModel):
    """Why a step or a turn failed, and what to do about it."""

    code: str
    message: str
    hint: str = ""


class Call(BaseModel):
    """A tool call of an agent, or of its delegate if it has a `parent`."""

    id: str
    kind: str
    name: str
    parent: str | None = None
    status: Status = "running"
    arguments: Any = None
    output: Any = None
    raised_at: str = ""
    started: float = 0  # seconds into the turn
    seconds: float = 0

    @property
    def passages(self) -> list[Json]:
        """What a file search found, each with `file`, `text` and `score`."""
        return self.output if self.kind == "file_search" and isinstance(self.output, list) else []


class Approval(BaseModel):
    """A call at which a step stopped. The last three fields are read from the state store."""

    id: str
    kind: str
    name: str
    arguments: Any = None
    by: str | None = None
    state: str | None = None
    decided_by: str | None = None
    reason: str | None = None


class Source(BaseModel):
    """A cited document, or a cited page if it has a `url`."""

    file: str
    url: str = ""
    title: str = ""


class Step(BaseModel):
    """One agent's part of a turn."""

    agent: str
    status: Status = "waiting"
    progress: str = ""
    notes: list[str] = []
    calls: list[Call] = []
    pending: list[Approval] = []
    text: str = ""
    output: Any = None
    citations: list[Source] = []
    files: list[str] = []
    error: Failure | None = None
    model: str = ""
    release: int | None = None
    definition: Json | None = None  # the instructions and tools that the agent had then
    input_tokens: int = 0
    output_tokens: int = 0
    started: float = 0  # seconds into the turn
    seconds: float | None = None

    def end(self, status: Status) -> None:
        """End the step, with whatever in it still runs."""
        self.status = status
        self.progress = ""
        for call in self.calls:
            if call.status == "running":
                call.status = status


class Turn(BaseModel):
    """A question or a decision, and what came of it. The page lists a `thread` as one conversation.

    A thread has a conversation in Foundry for each setup that was tried in it.
    """

    id: str = Field(default_factory=new_id)
    thread: str
    created: float = Field(default_factory=time.time)
    updated: float = 0
    question: str = ""  # empty for a decision
    decides: list[str] = []  # for a decision, the ids of its calls
    decisions: list[bool] = []  # only in 0.2.0's turns, which went on after a decision
    setup: Setup
    attachments: list[str] = []
    endpoint: str = ""
    conversation: str | None = None  # Foundry's id
    starts_afresh: bool = False  # its agents do not see the thread's earlier turns
    is_from_store: bool = False  # it ran outside the playground, so its calls were not seen
    status: Status = "running"
    steps: list[Step]
    error: Failure | None = None

    @property
    def pending(self) -> list[Approval]:
        """The calls at which it stopped."""
        return [call for step in self.steps for call in step.pending]

    @property
    def is_offline(self) -> bool:
        """Whether it ran on an emulator."""
        return self.endpoint == "local" or is_loopback(self.endpoint)

    @property
    def has_begun(self) -> bool:
        """Whether it got as far as an agent."""
        return self.steps[0].status not in ("waiting", "skipped")

    def end(self, status: Status) -> None:
        """End the turn. Steps that have not begun are skipped, unless a decision may start them."""
        self.status = status
        for step in self.steps:
            if step.status == "running":
                step.end(status)
            elif step.status == "waiting" and status != "needs_approval":
                step.status = "skipped"


def last_questions(turns: Sequence[Turn]) -> list[Turn]:
    """Those of a thread's questions that share a conversation with its last one."""
    shared: list[Turn] = []
    for turn in turns:
        if turn.status == "refused" or not turn.question:
            continue
        if turn.starts_afresh:
            shared = []
        shared.append(turn)
    return shared


def joined(questions: Sequence[str]) -> str:
    """Questions that had no answer between them, as one. A repeated one counts once."""
    return "\n\n".join(dict.fromkeys(questions))
