"""What a chat API takes from an end user, and what it may show them. See docs/serving.md."""

import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from .history import Failure, FileReference
from .results import LastError, Outcome, PendingCall, PipelineResult, Result, Status, Usage

MAX_QUESTION = 100_000
MAX_REASON = 2000
USAGE = (
    f'Send {{"question": "..."}} of at most {MAX_QUESTION:,} characters, with "conversation" to go '
    'on. Or decide with {"conversation": "...", "approve": true, "calls": ["ID", ...]}.'
)
# The HTTP status and the words for each failure that an end user can act on.
KNOWN_FAILURES = {
    "bad_request": (400, USAGE),
    "ambiguous_decision": (400, "These calls are of several requests. Decide one at a time."),
    "invalid_payload": (400, "The service refused this request. Check the conversation's id."),
    "content_filter": (400, "The content filter stopped this question or its answer."),
    "context_length_exceeded": (400, "This conversation is too long. Start a new one."),
    "bad_attachment": (400, "A file cannot be attached. Check its type and its size."),
    "not_allowed": (403, "You are not allowed to do this."),
    "needs_group_approval": (403, "Someone else has to approve this, so ask in the chat app."),
    "over_limit": (429, "You have reached today's limit. It resets at 00:00 UTC."),
    "incomplete": (502, "The answer became too long, and was cut."),
    "untrusted_caller": (403, "A browser cannot say who is asking. Your back end must."),
    "not_found": (404, "There is no such conversation."),
    "nothing_pending": (409, "Those calls do not wait. They may have been decided already."),
    "conversation_busy": (409, "This conversation is still answering another message."),
    "rate_limit_exceeded": (429, "The agent is busy."),
    "no_capacity": (429, "The agent is busy."),
    "misconfigured": (500, "The agent is not set up correctly."),
    "no_state_store": (500, "The agent is not set up correctly."),
    "not_released": (503, "The agent has not been released yet."),
    "invalid_project": (500, "The agent is not set up correctly."),
    "code_mismatch": (503, "The agent's release needs other code than this app has."),
    "missing_function": (503, "The agent's release needs newer code than this app has."),
}
OTHER_FAILURE = (502, "The agent could not answer.")
MAY_HAVE_ACTED = "It may already have acted, so check before you repeat the request."


class Message(BaseModel):
    """A question, or a decision on the calls that wait. It cannot name a caller."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, defer_build=True)

    question: str | None = Field(default=None, pattern=r"\S", max_length=MAX_QUESTION)
    conversation: str | None = Field(default=None, pattern=r"^conv_[A-Za-z0-9_]{1,200}$")
    approve: bool | None = None
    calls: list[str] = []
    reason: str | None = Field(default=None, max_length=MAX_REASON)

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        has_text = self.question and self.question.strip()  # `\S` lets some separators through
        is_question = has_text and self.approve is None and not (self.calls or self.reason)
        is_decision = self.approve is not None and self.conversation and self.calls
        if not is_question and not (is_decision and self.question is None):
            raise ValueError(USAGE)
        return self

    @classmethod
    def parse(cls, body: bytes) -> Self | None:
        """The message in a request's body, or None if that is anything else."""
        try:
            return cls.model_validate(json.loads(body))
        except (ValueError, RecursionError):
            return None


def failure(code: str, acted: bool = False) -> Failure:
    """Why there is no answer, in fixed words. The details go to the app's log."""
    message = KNOWN_FAILURES.get(code, OTHER_FAILURE)[1]
    return Failure(code=code, message=f"{message} {MAY_HAVE_ACTED}" if acted else message)


class Reply(BaseModel):
    """The part of a result that is meant for whoever asked. No tool's output is in it."""

    model_config = ConfigDict(defer_build=True)

    status: Status
    conversation_id: str | None = None
    text: str = ""
    output: Any = None
    citations: list[dict[str, str]] = []
    pending: list[PendingCall] = []
    files: list[FileReference] = []
    release: int | None = None
    error: Failure | None = None
    usage: Usage = Field(default=Usage(), exclude=True)  # for the app, not for its user

    @property
    def http_status(self) -> int:
        """The status to send the reply with."""
        if not self.error:
            return 200
        return KNOWN_FAILURES.get(self.error.code, OTHER_FAILURE)[0]

    @classmethod
    def failure(cls, code: str, conversation_id: str | None = None, acted: bool = False) -> Self:
        """A reply that says only what kind of thing went wrong."""
        return cls(status="failed", conversation_id=conversation_id, error=failure(code, acted))

    @classmethod
    def of(cls, result: Outcome) -> Self:
        """The reply for a run's result."""
        steps = result.steps if isinstance(result, PipelineResult) else [result]
        runs = [step for step in steps if isinstance(step, Result)]
        if result.last_error:
            reply = cls._of_error(result.last_error, result)
        else:
            reply = cls(
                status=result.status,
                conversation_id=result.conversation_id,
                text=result.text,
                output=result.output,
                citations=[vars(citation) for citation in runs[-1].citations] if runs else [],
                pending=result.pending,
                files=[FileReference(name=file.name, id=file.file_id) for file in result.files],
                release=result.release,
            )
        reply.usage = sum((run.usage for run in runs), Usage())
        return reply

    @classmethod
    def _of_error(cls, error: LastError, result: Outcome) -> Self:
        if error.code == "not_found" and not result.conversation_id:  # the project is missing
            return cls.failure("misconfigured")
        # Someone else's conversation looks like one that does not exist.
        if error.code in ("wrong_caller", "not_found"):
            return cls.failure("not_found", acted=result.may_have_changed)
        reply = cls.failure(error.code, result.conversation_id, result.may_have_changed)
        if error.code == "nothing_pending":  # it says what became of the calls, and nothing else
            reply.error = Failure(code=error.code, message=error.message)
        return reply
