"""Read and erase what the state store holds of people: `foundry.records`.

Nothing here asks who wants to know. An app gives its users the functions in `hosting`.
"""

import time
from collections.abc import Callable, Iterable
from typing import Any, Literal, get_args

from .client.api import Api, unless_gone
from .client.connection import Connection
from .concurrency import for_each
from .errors import ProjectError, RunError
from .history import (
    DAY,
    ApprovalCall,
    ApprovalRequest,
    AuditEntry,
    AuditEvent,
    ConversationSummary,
    Feedback,
    FileReference,
    Forgotten,
    Transcript,
    Turn,
    TurnStatus,
    UsageRow,
    iso_day,
    iso_time,
)
from .masking import Masker
from .replies import failure
from .results import Caller
from .run import listings, usage
from .run.arguments import check_caller, check_conversation
from .run.conversation import RECORDS, Conversation
from .run.record import Call, Record, StoredTurn, fingerprint
from .run.usage import Counter

MAX_DAYS = 3650


class Records:
    """Conversations, requests for approval, the audit trail and usage."""

    def __init__(self, connection: Connection, timeout: float) -> None:
        self._api = Api(connection)
        self._store = connection.require_store()
        self._masker = connection.settings.masker
        self._timeout = timeout

    async def approvals(self, caller: Caller | None = None) -> list[ApprovalRequest]:
        """All that waits, or what this person may decide. The oldest comes first."""
        if not caller:
            return await self._requests([listings.INBOX], lambda record, call: True)
        check_caller(caller)
        own = [r for r in await self.requests_of(caller) if any(not c.by for c in r.calls)]
        for request in own:
            request.calls = [call for call in request.calls if not call.by]
        return sorted([*own, *await self.inbox(caller)], key=lambda request: request.requested)

    async def inbox(self, caller: Caller) -> list[ApprovalRequest]:
        """Other people's requests that this person may decide."""

        def is_theirs(record: Record, call: Call) -> bool:
            return bool(call.by and caller.is_in(call.by)) and not record.is_from(caller)

        return await self._requests(map(listings.inbox_of, caller.groups), is_theirs)

    async def requests_of(self, caller: Caller) -> list[ApprovalRequest]:
        """This person's own requests that wait, for them or for anyone else."""
        owner = fingerprint(caller)
        prefix = listings.requests_of(owner)
        return await self._requests([prefix], lambda record, call: record.owner == owner)

    async def conversations(self, caller_id: str | None = None) -> list[ConversationSummary]:
        """Everyone's conversations, or one person's. The latest comes first."""
        entries = await self._store.entries(_history_of(caller_id))
        summaries = [ConversationSummary.model_validate(entry) for entry in entries.values()]
        return sorted(summaries, key=lambda summary: summary.updated, reverse=True)

    async def read(self, id: str) -> Transcript:
        """A conversation's questions and answers."""
        return self.transcript(await self.open(id))

    async def audit(self, days: int | None = None) -> list[AuditEntry]:
        """The trail, or that of the last days. The oldest comes first."""
        entries = map(AuditEntry.model_validate, await self._recent(listings.AUDIT, days))
        steps = get_args(AuditEvent)
        return sorted(entries, key=lambda entry: (entry.time, steps.index(entry.event)))

    async def usage(self, days: int | None = None) -> list[UsageRow]:
        """The tokens by day, caller, agent and model."""
        totals: dict[tuple[str, str], Counter] = {}
        for value in await self._recent(usage.PREFIX, days):
            for row in Counter.model_validate(value).rows:
                totals.setdefault((row.day, row.caller or ""), Counter()).add([row])
        rows = [row for counter in totals.values() for row in counter.rows]
        return sorted(rows, key=lambda row: (row.day, row.caller or "", row.agent, row.model))

    async def forget(
        self,
        caller_id: str | None = None,
        older_than_days: float | None = None,
        confirm: bool | Callable[[list[str]], bool] = True,
    ) -> Forgotten:
        """Erase a person's conversations, or those that have been idle for some days, or both.

        After a failure, it can be run again. `confirm` may be a function that is given their ids.
        """
        if caller_id is None and older_than_days is None:
            raise ProjectError("Say whom to forget, or after how many days.")
        if older_than_days is not None and not 0 <= older_than_days <= 36500:
            raise ProjectError("The number of days must be between 0 and 36,500.")
        before = time.time() - DAY * older_than_days if older_than_days is not None else None
        history = _history_of(caller_id)
        entries = await self._complete_history(history)
        listed = {
            name: entry["id"]
            for name, entry in entries.items()
            if before is None or entry["updated"] <= iso_time(before)
        }
        unrecorded = await self._unrecorded(before) if before and caller_id is None else {}
        known = {entry["id"] for entry in entries.values()}
        others = [id for ids in unrecorded.values() for id in ids if id not in known]
        ids = list(dict.fromkeys([*listed.values(), *others]))
        if ids and not (confirm(ids) if callable(confirm) else confirm):
            return Forgotten(conversations=[], kept=ids)

        found = await for_each(ids, lambda id: self._erase(id, history, before))
        outcomes = dict(zip(ids, found, strict=True))
        kept = {id for id, outcome in outcomes.items() if outcome == "kept"}
        left_over = [name for name, id in listed.items() if outcomes[id] == "gone"]
        await for_each(left_over, self._store.delete)
        await for_each([n for n in unrecorded if kept.isdisjoint(unrecorded[n])], self._drop_ids)
        erased = [id for id, outcome in outcomes.items() if outcome == "erased"]
        return Forgotten(conversations=erased, kept=sorted(kept))

    async def open(self, id: str) -> Conversation:
        """A conversation with its record read."""
        check_conversation(id)
        conversation = Conversation(self._api, id, self._timeout)
        await conversation.read()
        return conversation

    async def linked(self, caller: Caller, link: str) -> str | None:
        """The id of the conversation that this caller has given that name, if there is one."""
        blob = await self._store.read(listings.link_name(caller, link))
        return str(blob.value) if blob else None

    async def unlink(self, caller: Caller, link: str) -> None:
        """Have that name lead nowhere."""
        await self._store.delete(listings.link_name(caller, link))

    def transcript(self, conversation: Conversation) -> Transcript:
        """What its owner may see of a conversation."""
        record = conversation.record
        is_running = bool(record.lock and not record.lock.has_expired)
        return Transcript(
            id=conversation.id,
            agent=record.agent,
            caller=record.caller.id if record.caller else None,
            caller_groups=record.caller.groups if record.caller else [],
            turns=[_turn(record, turn, is_running, self._masker) for turn in record.turns],
            is_running=is_running,
        )

    async def rate(self, conversation: Conversation, turn: int, feedback: Feedback | None) -> None:
        """Set or remove the feedback on one of a conversation's turns."""
        turns = conversation.record.turns
        is_turn = isinstance(turn, int) and -len(turns) <= turn < len(turns)
        if feedback not in ("up", "down", None) or not is_turn:
            raise RunError("bad_request", "Feedback is up, down or none, on one of the turns.")
        index = turn % len(turns)

        def change(record: Record) -> None:
            record.turns[index].feedback = feedback

        await conversation.update(change)

    async def _requests(
        self, prefixes: Iterable[str], is_wanted: Callable[[Record, Call], bool]
    ) -> list[ApprovalRequest]:
        names: dict[str, list[str]] = {}
        for listed in await for_each(prefixes, self._store.names):
            for name in listed:
                names.setdefault(name.split("/")[2], []).append(name)
        requests = []
        for record in await for_each(names.items(), lambda entry: self._waiting(*entry)):
            for approval in record.open_approvals():
                calls = [c for c in record.calls(approval, "waiting") if is_wanted(record, c)]
                if calls:
                    requests.append(approval.as_request(calls, self._masker))
        return sorted(requests, key=lambda request: request.requested)

    async def _waiting(self, id: str, names: list[str]) -> Record:
        """The record that an inbox leads to. Names of calls that have ended are removed."""
        try:
            conversation = await self.open(id)
            await conversation.save_expiry()
        except RunError as error:
            if error.code != "not_found":
                raise
            await for_each(names, self._store.delete)
            return Record()
        calls = [call for approval in conversation.record.approvals for call in approval.calls]
        ended = {call.id for call in calls if not call.is_open}  # any other may come to wait again
        await for_each([n for n in names if n.split("/")[3] in ended], self._store.delete)
        return conversation.record

    async def _recent(self, prefix: str, days: int | None) -> list[Any]:
        prefixes = [prefix]
        if days is not None:
            if not isinstance(days, int) or not 1 <= days <= MAX_DAYS:  # each is a request
                raise ProjectError(f"`days` is a whole number from 1 to {MAX_DAYS:,}.")
            prefixes = [f"{prefix}{iso_day(time.time() - DAY * ago)}/" for ago in range(days)]
        listed = await for_each(prefixes, self._store.entries)
        return [value for entries in listed for value in entries.values()]

    async def _complete_history(self, prefix: str) -> dict[str, Any]:
        """The lines of history under a prefix, and those that records lack after a kill.

        A record and its line are written at the same time, so that a question waits only once.
        Either may land alone, so only a list of everyone's records has all of one person's.
        """
        store = self._store
        entries = await store.entries(prefix)
        lines = entries if prefix == listings.HISTORY else await store.names(listings.HISTORY)
        recorded = {name.removeprefix(RECORDS) for name in await store.names(RECORDS)}
        for id in recorded - {name.split("/")[2] for name in lines}:
            conversation = await unless_gone(self.open(id))
            if conversation:
                name = listings.history_of(conversation.record.owner) + id
                entries[name] = listings.summary(id, conversation.record).model_dump()
        return {name: entry for name, entry in entries.items() if name.startswith(prefix)}

    async def _unrecorded(self, before: float) -> dict[str, list[str]]:
        """The conversations that had no record, by the document of usage that names them."""
        entries = await self._store.entries(usage.PREFIX)
        counters = {name: Counter.model_validate(value) for name, value in entries.items()}
        return {
            name: counter.conversations
            for name, counter in counters.items()
            if counter.conversations and counter.written_at <= before
        }

    async def _drop_ids(self, name: str) -> None:
        blob = await self._store.read(name)
        if blob:
            value = blob.value | {"conversations": []}
            await self._store.write(name, value, replaces=blob, is_entry=True)

    async def _erase(
        self, id: str, history: str, before: float | None
    ) -> Literal["erased", "gone", "kept", "in use"]:
        try:
            conversation = await self.open(id)
            if not listings.history_of(conversation.record.owner).startswith(history):
                return "gone"  # two callers joined it at once, and it became the other's
            if before is not None and conversation.record.updated > before:
                return "in use"
            await conversation.delete()
        except RunError as error:
            if error.code not in ("not_found", "conversation_busy"):
                raise
            return "gone" if error.code == "not_found" else "kept"
        return "erased"


def _history_of(caller_id: str | None) -> str:
    if caller_id is None:
        return listings.HISTORY
    caller = Caller(caller_id)
    check_caller(caller)
    return listings.history_of(fingerprint(caller))


def _turn(record: Record, turn: StoredTurn, is_running: bool, masker: Masker) -> Turn:
    # A turn may name an approval whose write failed.
    approvals = [approval for approval in record.approvals if approval.id == turn.approval]
    calls = [call for one in approvals for call in record.calls(one) if call.needs_approval]
    status: TurnStatus = turn.status
    if status == "running" and not is_running:  # its process is gone
        status = "stopped"
    if status == "needs_approval" and all(call.state != "waiting" for call in calls):
        status = "completed"
    shown = [
        ApprovalCall(
            **vars(call.as_pending(masker)),
            state="unknown" if call.state == "running" and not is_running else call.state,
            decided_by=call.decided_by,
            reason=call.reason,
        )
        for call in calls
    ]
    return Turn(
        question=turn.question,
        attachments=turn.attachments,
        agent=turn.agent,
        time=iso_time(turn.began),
        release=turn.release,
        status=status,
        text=turn.text,
        citations=turn.citations,
        files=[FileReference(name=file.name, id=file.file_id) for file in turn.files],
        calls=shown,
        error=failure(turn.error, turn.may_have_changed) if turn.error else None,
        feedback=turn.feedback,
    )
