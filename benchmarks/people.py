"""A person's history and a manager's inbox, among few and among many conversations."""

import asyncio
import re
import statistics
import time
from base64 import b64encode
from collections.abc import Awaitable, Callable, Iterator, Sized
from dataclasses import replace
from pathlib import Path

from foundry_agents import Caller, hosting
from foundry_agents.testing import Agents, Call
from foundry_emulator.store import Blob, Store

from .harness import Bench, Row

ADA = Caller("ada")
MIA = Caller("mia", groups=["managers"])
OWN = 20
SIZES = (1_000, 100_000)
PREFIXES = ("conversations/", "callers/", "inbox/caller-", "inbox/group-")
# The ids of conversations, callers and groups have 50 or more hexadecimal digits.
END_OF_ID = re.compile(r"(?<=[0-9a-f]{42})[0-9a-f]{8}(?![0-9a-f])")
AGENT = """---
tools: [{function: "orders:place", approval: {by: managers}}]
---
Place orders.
"""


def write_buyer(root: Path) -> None:
    """An agent whose one function waits for a manager."""
    (root / "agents/buyer.agent.md").write_text(AGENT)
    (root / "orders.py").write_text('def place() -> str:\n    return "Placed."\n')


def lists(bench: Bench) -> Iterator[Row]:
    """The others are copies of real records, each with its own owner, group and waiting call."""
    root = bench.empty_project("lists")
    write_buyer(root)
    harness = Agents(root, bench.scratch / "lists-state")
    harness.script(*[Call("place")] * OWN)

    async def measure() -> list[list[float]]:
        async with harness.session() as foundry:
            for _ in range(OWN):
                await foundry.ask("buyer", "Place an order.", caller=ADA)
            store = harness.emulator.store
            models = [blobs(store, prefix)[0] for prefix in PREFIXES]
            times = []
            for start, end in zip((OWN, *SIZES), SIZES, strict=False):
                add_copies(store, models, range(start, end))
                history = await _milliseconds(lambda: hosting.list_conversations(foundry, ADA))
                inbox = await _milliseconds(lambda: hosting.inbox(foundry, MIA))
                times.append([history, inbox])
            return times

    with harness.server:
        few, many = asyncio.run(measure())
    for what, among_few, among_many in zip(("history", "inbox"), few, many, strict=True):
        name = f"A person's {what} among 100,000 conversations, against 1,000"
        yield Row(name, among_many, "ms", among_few, at_most=1.2)


def blobs(store: Store, prefix: str) -> list[Blob]:
    """The blobs whose names have the prefix."""
    return [blob for blob in store.blobs.list(prefix, "", "") if isinstance(blob, Blob)]


def add_copies(store: Store, models: list[Blob], numbers: range) -> None:
    """Copy some blobs once for each number, with other ids.

    It writes to the emulator's database itself, since 100,000 questions would take an hour.
    """
    names = [END_OF_ID.split(blob.name) for blob in models]
    texts = [END_OF_ID.split(store.blobs.read(blob.name, 0, blob.size).decode()) for blob in models]
    with store.transaction():
        for number in numbers:
            end = f"{number:08x}"
            for blob, name, text in zip(models, names, texts, strict=True):
                content = end.join(text).encode()
                # A small document is in its own metadata too, so that a listing has it.
                metadata = dict.fromkeys(blob.metadata, b64encode(content).decode())
                store.blobs.put(replace(blob, name=end.join(name), metadata=metadata), content)


async def _milliseconds(listing: Callable[[], Awaitable[Sized]]) -> float:
    times = []
    for _ in range(31):
        started = time.perf_counter()
        if len(await listing()) != OWN:
            raise RuntimeError("The list is not this person's.")
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000
