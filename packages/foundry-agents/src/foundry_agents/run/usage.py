"""Count tokens in the state store, and hold each caller to the daily limit.

A caller has one counter a day. Questions with no caller have no limit and must not wait for the
store, so a process adds theirs up, and writes them as a new document every few seconds.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from pydantic import BaseModel, ConfigDict

from ..client.connection import Connection
from ..client.store import Blob
from ..errors import RunError
from ..history import DAY, UsageRow, iso_day
from ..results import Caller
from .record import fingerprint

PREFIX = "usage/"
NOBODY = "nobody-"
FLUSH_SECONDS = 5
REMEMBERED_WRITES = 50
REMEMBERED_COUNTERS = 1000

logger = logging.getLogger(__name__)

# Counters as this process last saw them. One that is out of date only costs a second try.
_seen: dict[tuple[str, str], Blob | None] = {}


class Counter(BaseModel):
    """The tokens of one caller on one day, or of some questions that had none."""

    model_config = ConfigDict(defer_build=True, extra="allow")

    rows: list[UsageRow] = []
    writes: list[str] = []  # the ids of the last writes, by which a writer knows its own
    conversations: list[str] = []  # with no record, so that `forget` can find them
    written_at: float = 0

    def add(self, rows: Iterable[UsageRow]) -> None:
        """Add each row to the one for the same day, agent and model."""
        for row in rows:
            key = (row.day, row.agent, row.model)
            same = next((own for own in self.rows if (own.day, own.agent, own.model) == key), None)
            if same:
                same.input_tokens += row.input_tokens
                same.output_tokens += row.output_tokens
            else:
                self.rows.append(row.model_copy())


@dataclass
class _Batch:
    """A caller's rows that wait for a write to end, and then share the next one."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    rows: list[UsageRow] = field(default_factory=list)


class Meter:
    """The counting of one open Foundry."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._unwritten = Counter()
        self._batches: WeakValueDictionary[str, _Batch] = WeakValueDictionary()
        self._timer: asyncio.Task[None] | None = None
        self._is_closing = asyncio.Event()

    async def check_limit(self, caller: Caller | None) -> None:
        """Raise `over_limit` if the caller has used up the day's tokens."""
        limit = self._connection.project.daily_tokens_per_caller
        if not caller or limit is None:
            return
        rows = _counter(await self._read(_name_for(caller))).rows
        if sum(row.input_tokens + row.output_tokens for row in rows) >= limit:
            tomorrow = iso_day(time.time() + DAY)
            message = f"Today's limit of {limit:,} tokens is used up. It resets on {tomorrow}"
            raise RunError("over_limit", f"{message} at 00:00 UTC.")

    async def count(self, caller: Caller | None, rows: list[UsageRow]) -> None:
        """Count what a run has used."""
        if not rows or not self._connection.store_url:
            return
        if not caller:
            self._unwritten.add(rows)
            self._flush_soon()
            return
        name = _name_for(caller)
        batch = self._batches.setdefault(name, _Batch())
        batch.rows += rows
        async with batch.lock:
            rows, batch.rows = batch.rows, []
            if rows:
                await self._add(name, rows)

    def note_unrecorded(self, conversation: str) -> None:
        """Keep the id of a conversation that nothing else in the store leads to."""
        if self._connection.store_url:
            self._unwritten.conversations.append(conversation)
            self._flush_soon()

    async def close(self) -> None:
        """Write what is left."""
        self._is_closing.set()
        if self._timer:
            await self._timer

    async def _add(self, name: str, rows: list[UsageRow]) -> None:
        store = self._connection.require_store()
        write_id = secrets.token_hex(6)
        blob = _seen.get((store.url, name))
        while write_id not in (counter := _counter(blob)).writes:
            counter.add(rows)
            counter.writes = [*counter.writes, write_id][-REMEMBERED_WRITES:]
            value = counter.model_dump(mode="json")
            written = await store.write(name, value, replaces=blob, is_entry=True)
            blob = self._remember(name, written) if written else await self._read(name)

    def _flush_soon(self) -> None:
        if not self._timer or self._timer.done():
            self._timer = asyncio.create_task(self._flush())

    async def _flush(self) -> None:
        store = self._connection.require_store()
        while self._unwritten.rows or self._unwritten.conversations:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_closing.wait(), FLUSH_SECONDS)
            self._unwritten.written_at = time.time()
            counter = self._unwritten.model_dump(mode="json")
            self._unwritten = Counter()
            name = f"{PREFIX}{iso_day(time.time())}/{NOBODY}{secrets.token_hex(8)}"
            try:
                async with asyncio.timeout(FLUSH_SECONDS):
                    await store.write(name, counter, replaces=None, is_entry=True)
            except (RunError, TimeoutError) as error:
                logger.warning("Some usage was not counted. %s", error)

    async def _read(self, name: str) -> Blob | None:
        return self._remember(name, await self._connection.require_store().read(name))

    def _remember(self, name: str, blob: Blob | None) -> Blob | None:
        if len(_seen) > REMEMBERED_COUNTERS:
            _seen.clear()
        _seen[self._connection.require_store().url, name] = blob
        return blob


def _name_for(caller: Caller) -> str:
    return f"{PREFIX}{iso_day(time.time())}/{fingerprint(caller)}"


def _counter(blob: Blob | None) -> Counter:
    return Counter.model_validate(blob.value) if blob else Counter()
