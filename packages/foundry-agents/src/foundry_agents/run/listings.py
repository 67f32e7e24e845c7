"""The small documents that follow from a conversation's record: history, inboxes, the audit trail.

Each list is one prefix in the state store, so it costs the same however many others there are.
The record is the truth. Each document has one name, so any request can write those that are
missing, and none is listed twice. An entry of the audit trail is never changed or deleted.
"""

import hashlib
import json
from collections.abc import Iterator

from ..history import AuditEntry, AuditEvent, ConversationSummary, iso_day, iso_time
from ..json_values import json_value
from ..masking import Masker
from ..results import Caller
from .record import Call, Record

AUDIT = "audit/"
HISTORY = "callers/"
INBOX = "inbox/"
LINKS = "links/"
MAX_TITLE = 80


def history_of(owner: str | None) -> str:
    """The prefix of the conversations of an owner, given as in a record."""
    return f"{HISTORY}{owner or 'nobody'}/"


def requests_of(owner: str | None) -> str:
    """The prefix of the calls that wait in an owner's conversations."""
    return f"{INBOX}caller-{owner or 'nobody'}/"


def inbox_of(group: str) -> str:
    """The prefix of the calls that wait for a group."""
    digest = hashlib.sha256(group.casefold().encode(errors="backslashreplace")).hexdigest()
    return f"{INBOX}group-{digest}/"


def link_name(caller: Caller, link: str) -> str:
    """What leads from an app's own name for a conversation. Each caller's names are apart."""
    key = json.dumps([caller.id, link])
    return LINKS + hashlib.sha256(key.encode()).hexdigest()


def inbox_names(id: str, record: Record, *, ever: bool = False) -> set[str]:
    """The names that lead to the calls that wait in a conversation, or that ever did."""
    names = set()
    for approval in record.approvals:
        for call in approval.calls:
            waits = call.state == "waiting" and not approval.closed
            if waits or (ever and call.needs_approval):
                names.add(f"{requests_of(record.owner)}{id}/{call.id}")
                if call.by:
                    names.add(f"{inbox_of(call.by)}{id}/{call.id}")
    return names


def summary(id: str, record: Record) -> ConversationSummary:
    """A conversation's line in its owner's history."""
    turns = record.turns
    first = next((turn.question for turn in turns if turn.question), "")
    return ConversationSummary(
        id=id,
        agent=record.agent,
        title=" ".join(first[: 4 * MAX_TITLE].split())[:MAX_TITLE],
        updated=iso_time(record.updated),
        feedback=next((turn.feedback for turn in reversed(turns) if turn.feedback), None),
        caller=record.caller.id if record.caller else None,
    )


def audit_entries(id: str, record: Record, masker: Masker) -> dict[str, AuditEntry]:
    """One for each step of a call that needs approval: those not known to be written, by name."""
    entries = {}
    for approval in record.approvals:
        for call in approval.calls:
            for event, time, by, reason in _steps(call):
                step = f"{event}-{call.round}"
                if step not in call.audited:
                    entries[f"{AUDIT}{iso_day(time)}/{id}/{call.id}/{step}"] = AuditEntry(
                        time=iso_time(time),
                        event=event,
                        conversation=id,
                        caller=approval.caller.id if approval.caller else None,
                        by=by,
                        name=call.name,
                        arguments=masker.value(json_value(call.arguments)),
                        agent=approval.agent,
                        call=call.id,
                        reason=reason,
                    )
    return entries


def note_audited(name: str, record: Record) -> None:
    """Spare later requests from writing an entry again."""
    *_, id, step = name.split("/")
    call = record.call(id)
    if step not in call.audited:
        call.audited.append(step)


def _steps(call: Call) -> Iterator[tuple[AuditEvent, float, str | None, str | None]]:
    """Each event so far, with its time, who decided, and the reason."""
    if not call.needs_approval:
        return
    yield "requested", call.asked_at, None, None
    if call.approved_at:
        yield "approved", call.approved_at, call.approved_by, None
    if call.state == "denied":
        yield "denied", call.ended_at, call.denied_by, call.reason
    elif call.state == "done":
        yield "ran", call.ended_at, call.approved_by, None
    elif call.state == "failed":
        yield "failed", call.ended_at, call.approved_by, None
    elif call.state == "unknown":
        yield "failed", call.ended_at, call.approved_by, "It started, and its outcome is unknown."
