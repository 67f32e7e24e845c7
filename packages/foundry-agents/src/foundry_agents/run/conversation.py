"""A conversation's record in the state store: whose it is, who is using it, what belongs to it.

Every change is one conditional write. A request holds the record's lock from before it asks the
model until it leaves, and at most until its time limit. A lock that has expired tells the next
request that calls may be open in Foundry, and that request answers them first.

A first question with no caller, table or approval writes no record, so it needs no store. It has
no lock either, so the conversation's metadata has its time limit.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path, PurePath
from typing import TypeVar
from weakref import WeakValueDictionary

from ..client.api import Api, unless_gone
from ..client.store import Blob, Store
from ..concurrency import for_each, together
from ..errors import RunError
from ..history import DAY, ConversationSummary
from ..json_values import Json
from ..results import Caller
from . import listings, migration
from .files import Attachment
from .items import Items, response_of
from .record import INTERRUPTED, Lock, Record, Requester, StoredTurn, fingerprint

T = TypeVar("T")
Change = Callable[[Record], object]

# A conversation's metadata says what has to be known where there is no record.
AGENT_KEY = "foundry_agents_agent"
OWNER_KEY = "foundry_agents_caller"
FIRST_RUN_KEY = "foundry_agents_first_run_until"

RECORDS = "conversations/"  # in the state store
LONGEST_LOCK = DAY

logger = logging.getLogger(__name__)

_queues: WeakValueDictionary[tuple[str, int], asyncio.Lock] = WeakValueDictionary()


class Conversation:
    """One request's view of a conversation.

    Attributes:
        id: Empty until it is created.
        record: As this request last read or wrote it.
        turn: This request's turn. Every write has it as it then is.
        responses: The ids of this request's responses, which every write has too.
        uploaded: The tables that this request has uploaded.
        was_asked: This request has asked the model, and no open call stood in the way.
        has_open_calls: Foundry may hold calls without an output, which are this request's to
            answer. If it leaves them, it leaves an expired lock too.
    """

    def __init__(self, api: Api, id: str | None, timeout: float) -> None:
        self.id = id or ""
        self.is_new = not id
        self.record = Record()
        self.turn: StoredTurn | None = None
        self.responses: list[str] = []
        self.uploaded: set[Path] = set()
        self.was_asked = False
        self.has_open_calls = False
        self._api = api
        self._timeout = timeout

        self._blob: Blob | None = None  # its value is the record as it is stored
        self._updating = asyncio.Lock()
        self._notes: list[Change] = []  # they go along with the next write
        self._links: list[str] = []  # so do these, whose blobs are written after it
        self._line: ConversationSummary | None = None  # as this request wrote it, since it read
        self._audited: set[str] = set()

        self._holder = secrets.token_hex(8)
        self._until = time.time() + min(timeout, LONGEST_LOCK)
        self._may_hold_lock = False
        self._is_queued = False
        self._repairing = asyncio.Lock()

    @property
    def is_recorded(self) -> bool:
        """Whether the store has its record."""
        return self._blob is not None

    @property
    def _store(self) -> Store:
        return self._api.connection.require_store()

    # Creating and reading

    async def create(self, caller: Caller | None, agent: str) -> None:
        """Start the conversation. It belongs to the caller, if there is one."""
        if caller:
            self._api.connection.require_store()
            self.record.owner = fingerprint(caller)
        self.id = await self._create_in_foundry(caller, {AGENT_KEY: agent})

    async def create_for_delegate(self, caller: Caller | None) -> str:
        """Start a delegate's conversation, and return its id."""
        id = await self._create_in_foundry(caller, {})
        if self._blob:
            await self.keep_delegate(id)
        return id

    async def read(self) -> None:
        """Fetch the record. Without one, only Foundry can tell whose the conversation is."""
        store = self._api.connection.store
        blob = await store.read(RECORDS + self.id) if store else None
        if blob:
            return self._accept(blob)
        found = await self._api.get(f"/conversations/{self.id}")
        metadata = found.get("metadata") or {}
        self.record = Record(
            owner=metadata.get(OWNER_KEY),
            agent=metadata.get(AGENT_KEY, ""),
            updated=found["created_at"],
        )
        if self.record.owner:
            self._api.connection.require_store()
        if store:
            masker = self._api.connection.settings.masker
            self.record.turns = await Items(self._api, self.id).turns()
            for turn in self.record.turns:
                turn.question = masker.text(turn.question)
                turn.text = masker.text(turn.text)
                turn.agent = self.record.agent
                turn.began = found["created_at"]
        await migration.convert(self._api, self.id, metadata, self.update, self._timeout)

    async def look_for_older_waits(self) -> None:
        """During an upgrade, an instance with older code may have used the conversation since."""
        metadata = await self._metadata()
        await migration.convert(self._api, self.id, metadata, self.update, self._timeout)

    async def _create_in_foundry(self, caller: Caller | None, metadata: dict[str, str]) -> str:
        metadata = metadata | {FIRST_RUN_KEY: f"{self._until:.3f}"}
        if caller:
            metadata[OWNER_KEY] = fingerprint(caller)
        return str((await self._api.post("/conversations", metadata=metadata))["id"])

    async def _metadata(self) -> dict[str, str]:
        return dict((await self._api.get(f"/conversations/{self.id}")).get("metadata") or {})

    def _accept(self, blob: Blob) -> None:
        stored = Record.model_validate(blob.value)
        self._blob = Blob(stored, blob.etag)
        self._line = None
        self.record = stored.as_of_now()

    # Whose it is

    def is_owned_by(self, caller: Caller) -> bool:
        """False also if it has no owner."""
        return self.record.owner == fingerprint(caller)

    def check_owner(self, caller: Caller | None) -> None:
        """Refuse anyone but the caller that the conversation belongs to."""
        _check_owner(self.record.owner, caller)

    async def adopt(self, caller: Caller | None) -> None:
        """Give a conversation with no owner to its first caller."""
        if caller and self.is_owned_by(caller) and not self.record.caller:
            self.note(partial(migration.name_owner, caller))
        if not caller or self.record.owner:
            return
        self._api.connection.require_store()
        metadata = await self._metadata()
        _check_owner(metadata.get(OWNER_KEY), caller)  # older code names an owner only there
        metadata[OWNER_KEY] = fingerprint(caller)
        await self._api.post(f"/conversations/{self.id}", metadata=metadata)

        def take(record: Record) -> None:
            _check_owner(record.owner, caller)
            record.owner = fingerprint(caller)
            record.caller = Requester.of(caller)

        await self.update(take)

    # What belongs to it, and is erased with it

    async def attach(self, table: Attachment) -> None:
        """Upload a table, which stays with the conversation."""
        self._api.connection.require_store()
        name = PurePath(table.name)  # the service is only known to take an extension in lower case
        id = await self._api.upload(name.stem + name.suffix.lower(), table.content)
        self.uploaded.add(table.path)
        await self.save(lambda record: _add(record.tables, id))

    async def keep_delegate(self, id: str) -> None:
        """Have a delegate's conversation deleted together with this one."""
        if self._api.connection.store and id not in self.record.delegates:
            await self.update(lambda record: _add(record.delegates, id))

    def link(self, caller: Caller, link: str) -> None:
        """From the next write on, this name of the caller's leads here."""
        self._links.append(listings.link_name(caller, link))

    async def delete(self) -> None:
        """Remove the conversation and all that hangs on it. After a failure, it can be repeated."""

        def withdraw(record: Record) -> None:
            if not self.take_lock(record, for_decision=True) and any(
                record.calls(approval, "running") for approval in record.open_approvals()
            ):
                raise busy()  # the audit trail would never learn its outcome
            for approval in record.open_approvals():
                record.cancel(approval, "Its conversation was deleted.")
            record.lock = None
            record.is_deleted = True

        if self._blob and not self.record.is_deleted:
            await unless_gone(self.update(withdraw))
        await self._erase(self.record)

    async def _erase(self, record: Record) -> None:
        """The record goes last, as it leads to the rest."""
        await self.write_audit()
        await for_each(record.delegates, lambda id: Items(self._api, id).delete_all())
        await for_each(record.tables, lambda id: self._api.delete(f"/files/{id}"))
        await Items(self._api, self.id).delete_all([*record.responses, *self.responses])
        if self._blob or record.owner:
            names = listings.inbox_names(self.id, record, ever=True)
            names |= {listings.history_of(owner) + self.id for owner in (record.owner, None)}
            await for_each(names, self._store.delete)
            await for_each(record.links, self._erase_link)
            await self._store.delete(RECORDS + self.id)

    async def _erase_link(self, name: str) -> None:
        """The caller may have given the name to another conversation since."""
        link = await self._store.read(name)
        if link and link.value == self.id:
            await self._store.delete(name)

    # Writing

    async def update(self, change: Callable[[Record], T]) -> T:
        """Change the record with a conditional write, and return what `change` returns.

        If anyone wrote first, `change` is called again on their record. That writer may be an
        earlier attempt of this very write, so a change must do no harm when it is made twice.
        """
        store = self._store
        async with self._updating:
            while True:
                record = self.record.as_of_now()
                notes = list(self._notes)
                for note in notes:
                    note(record)
                value = change(record)
                _add(record.responses, *self.responses)
                _add(record.links, *self._links)
                if self.turn:
                    record.put_turn(self.turn)
                if not self.record.is_deleted and await self._write(record):
                    del self._notes[: len(notes)]
                    break
                found = await store.read(RECORDS + self.id)
                if not found or self.record.is_deleted:
                    await self._erase(record)  # with what this request has added
                    raise RunError("not_found", "The conversation has been deleted.", 404)
                self._accept(found)
            await for_each(self._links, lambda name: store.put_entry(name, self.id))
            self._links.clear()
        try:
            await self.write_audit()
        except RunError as error:  # the next write tries again, and no call runs until one has
            logger.warning("%s", error)
        return value

    def note(self, change: Change) -> None:
        """Have a change go along with the next write that succeeds."""
        self._notes.append(change)

    async def save(self, change: Change) -> None:
        """Write a change that must not get lost. If this write fails, the next one has it."""
        self.note(change)
        await self.update(lambda record: None)

    async def save_expiry(self) -> None:
        """Write the record, if a request has expired since it was last written."""
        if self._blob and self._blob.value.approvals != self.record.approvals:
            await self.update(lambda record: None)

    async def write_audit(self) -> None:
        """Add what the audit trail lacks of this conversation."""
        masker = self._api.connection.settings.masker
        for name, entry in listings.audit_entries(self.id, self.record, masker).items():
            if name in self._audited:
                continue
            try:
                await self._store.write(name, entry, replaces=None, is_entry=True)
            except RunError as error:
                reason = f"The audit trail cannot be written: {error.message}"
                raise RunError("audit_failed", reason) from error
            self._audited.add(name)
            self.note(partial(listings.note_audited, name))

    async def _write_line(self, record: Record) -> None:
        """List the conversation in its owner's history, unless this request has listed it so."""
        line = listings.summary(self.id, record)
        if line != self._line:
            await self._store.put_entry(listings.history_of(record.owner) + self.id, line)
            self._line = line

    async def _write(self, record: Record) -> bool:
        """A name that leads to a record is written before it, and deleted after it.

        The line in the history goes at the same time, since a question would wait for it.
        """
        store = self._store
        stored: Record | None = self._blob.value if self._blob else None
        before = listings.inbox_names(self.id, stored) if stored else set()
        after = listings.inbox_names(self.id, record)
        await for_each(after - before, lambda name: store.put_entry(name, None))
        outdated = before - after
        if stored and stored.owner != record.owner:
            await self._write_line(record)
            outdated.add(listings.history_of(stored.owner) + self.id)
        writes: list[Awaitable[Blob | None]] = [
            store.write(RECORDS + self.id, record, replaces=self._blob)
        ]
        if not stored or not self._is_mine(record.lock):  # or else the unlock writes it
            writes.append(self._write_line(record))
        written, *_ = await together(*writes)
        if not written:
            return False
        self.record = record
        self._blob = written
        with suppress(RunError):  # whoever follows such a name finds nothing there
            await for_each(outdated, store.delete)
        return True

    # Who is using it

    @asynccontextmanager
    async def queue(self) -> AsyncIterator[None]:
        """Wait behind this process's other requests. Those of other processes meet the lock."""
        if self._is_queued:  # a pipeline goes on after a decision
            yield
            return
        async with _queues.setdefault((self.id, id(asyncio.get_running_loop())), asyncio.Lock()):
            self._is_queued = True
            try:
                yield
            finally:
                self._is_queued = False

    async def lock(self, caller: Caller | None, turn: StoredTurn) -> None:
        """Take the conversation for a question."""
        if self.turn and not self._blob:  # a pipeline's step, in case a later one writes a record
            self.record.put_turn(self.turn)
        self.turn = None

        def take(record: Record) -> None:
            _check_owner(record.owner, caller)
            if not self.take_lock(record):
                raise busy()
            record.caller = Requester.of(caller) if caller else None
            record.put_turn(turn)

        is_first_run = self.is_new and not self._blob
        if caller or (self._api.connection.store and not is_first_run):
            await self.update(take)
        self.turn = turn

    def take_lock(self, record: Record, *, for_decision: bool = False) -> bool:
        """As part of a change, take the lock unless another request needs it."""
        lock = record.lock
        if lock and not self._is_mine(lock):
            if not lock.has_expired and not (for_decision and lock.can_be_taken):
                return False
            self.has_open_calls = True
            for approval in record.open_approvals():
                for call in record.calls(approval, "running"):
                    call.end("unknown", INTERRUPTED)
        if not self._is_mine(lock) and not self.turn:
            for turn in record.turns:
                if turn.status == "running":
                    turn.status = "stopped"
        record.lock = Lock(holder=self._holder, until=self._until, can_be_taken=for_decision)
        self._may_hold_lock = True
        return True

    def keep_lock(self, record: Record) -> bool:
        """As part of a change, keep a repeated decision from taking over. False if one has."""
        if not record.lock or not self._is_mine(record.lock):
            return False
        record.lock.can_be_taken = False
        return True

    @property
    def has_lost_lock(self) -> bool:
        """Whether this request has found that another took over."""
        return self._may_hold_lock and not self._is_mine(self.record.lock)

    async def extend_lock(self, seconds: float) -> None:
        """Hold the conversation for a repair, which may come after the time limit."""
        if self._api.connection.store and self._until < time.time() + seconds:
            self._until = time.time() + seconds
            if not await self.update(self.take_lock):
                raise busy()

    async def unlock(self, change: Change | None = None, *, failed: bool = False) -> None:
        """Let the next request in, with a last change.

        The items lead to a good run's responses, but not always to those of one that failed.
        """
        must_note = failed and self.was_asked and self._api.connection.store
        has_stored_turn = self.turn and self.record.has_running(self.turn)
        if not (change or self._notes or self._may_hold_lock or must_note or has_stored_turn):
            return

        def release(record: Record) -> None:
            if change:
                change(record)
            if self.was_asked:
                record.is_past_first_run = True
            if not record.lock or self._is_mine(record.lock):
                record.lock = Lock.abandoned() if self.has_open_calls else None

        await self.update(release)
        self._may_hold_lock = False

    def _is_mine(self, lock: Lock | None) -> bool:
        return lock is not None and lock.holder == self._holder

    # After a request that was killed

    async def repair_if_abandoned(self) -> None:
        """Answer the calls that the last holder of the lock left open."""
        async with self._repairing:  # several delegates may go on at once
            if self.has_open_calls:
                await self._repair()
                self.has_open_calls = False

    async def unblock(self, call: Json) -> None:
        """Answer the open call of a run that took no lock, once its time limit has passed."""
        if time.time() < await self._time_limit_of(call):
            self.was_asked = False
            raise busy()
        await self._repair()

    async def _time_limit_of(self, call: Json) -> float:
        first_run = (await self._metadata()).get(FIRST_RUN_KEY)
        if first_run and self._api.connection.store:  # every later run takes the lock
            return 0 if self.record.is_past_first_run else float(first_run)
        id = response_of(call)
        response = await self._api.find(f"/responses/{id}") if id else None
        return response["created_at"] + self._timeout if response else 0

    async def _repair(self) -> None:
        approvals = [approval for approval in self.record.approvals if not approval.closed]
        waiting = {call.id: call.waiting_note for approval in approvals for call in approval.calls}
        for id in {self.id, *(approval.conversation for approval in approvals)}:
            await Items(self._api, id).repair(waiting, INTERRUPTED)


def busy() -> RunError:
    """The error of a request that meets another process's."""
    return RunError("conversation_busy", "Another request is using the conversation.")


def _check_owner(owner: str | None, caller: Caller | None) -> None:
    if owner and (not caller or fingerprint(caller) != owner):
        advice = "Give the caller that it was made for, with --caller or `caller=`."
        raise RunError("wrong_caller", f"The conversation is another caller's. {advice}")


def _add(ids: list[str], *more: str) -> None:
    ids += [id for id in more if id not in ids]
