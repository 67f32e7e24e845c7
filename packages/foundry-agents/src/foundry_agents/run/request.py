"""One question or decision: what its agents, delegates and pipeline steps all share."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ..client.connection import Connection
from ..errors import ProjectError, RunError
from ..events import Listener
from ..history import ApprovalListener, UsageRow
from ..masking import Masker
from ..project.agent import Agent
from ..releases.resolver import Resolver
from ..results import Caller
from .conversation import Conversation
from .tracing import Tracer
from .usage import Meter

REPAIR_SECONDS = 5


@dataclass
class Request:
    """Only the fields with a default change."""

    connection: Connection
    conversation: Conversation
    tracer: Tracer
    listener: Listener
    caller: Caller | None
    released: bool
    model: str | None
    passages: bool
    save: Path | None
    timeout: float
    deadline: float  # on the event loop's clock
    tasks: set[asyncio.Task[Any]]  # work that goes on if the caller leaves
    meter: Meter
    on_approval: ApprovalListener | None
    uncounted: list[UsageRow] = field(default_factory=list)  # tokens that the meter lacks so far
    is_decision: bool = False  # so nobody has asked anything new
    has_new_wait: bool = False
    has_answered: bool = False  # a model has, so there is no starting over
    overdue_since: float | None = None  # when the first repair past the deadline began

    @property
    def seconds_left(self) -> float:
        """Until the deadline, and below 0 after it."""
        return self.deadline - asyncio.get_running_loop().time()

    @cached_property
    def resolver(self) -> Resolver:
        """Finds each agent's version, all in one release."""
        return Resolver(self.connection, released=self.released, model=self.model)

    @cached_property
    def masker(self) -> Masker:
        """Knows the secrets that must not leave the process."""
        masker = self.connection.settings.masker
        return masker.including(self.caller.token) if self.caller and self.caller.token else masker

    def load(self, agents: Sequence[str | Agent]) -> list[str | Agent]:
        """Find every error of the working copy's agents before anything is sent."""
        if not all(isinstance(agent, str | Agent) for agent in agents):
            raise ProjectError("Give an agent by its name, as text.")
        if self.released:
            return list(agents)
        connection = self.connection
        with self.masker.errors():
            loaded = iter(connection.project.agents(a for a in agents if isinstance(a, str)))
            ready = [next(loaded) if isinstance(agent, str) else agent for agent in agents]
            for agent in connection.project.with_delegates(ready):
                agent.check_settings(connection.settings, connection.on_azure)
        return list(ready)

    async def count_usage(self) -> None:
        """Hand the meter the tokens that it lacks."""
        rows = self.uncounted.copy()
        self.uncounted.clear()
        async with self.best_effort():
            await self.meter.count(self.caller, rows)

    @asynccontextmanager
    async def time_limit(self) -> AsyncIterator[None]:
        """Stop the block at the deadline, with a RunError."""
        try:
            async with asyncio.timeout_at(self.deadline):
                yield
        except TimeoutError:
            raise RunError("timeout", f"No answer within {self.timeout:g} seconds.") from None

    @asynccontextmanager
    async def best_effort(self) -> AsyncIterator[None]:
        """For a repair. The service may be the reason for the failure, so it gets one short try.

        Past the deadline, all the repairs of a request share that time. It counts from the first
        of them, since a function that blocks may return long after the deadline.
        """
        start = self.overdue_since or asyncio.get_running_loop().time()
        if start >= self.deadline:
            self.overdue_since = start
        with suppress(RunError, TimeoutError):
            async with asyncio.timeout_at(start + REPAIR_SECONDS):
                yield
