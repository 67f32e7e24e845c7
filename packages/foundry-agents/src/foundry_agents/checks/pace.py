"""How many runs of cases go at once, so that none waits for the quota until it gives up."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ..events import Event, Listener, Retry


class Pace:
    """A limit on runs that halves when the service throttles, and creeps back as they end."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._limit = float(most)
        self._queue = asyncio.Lock()  # runs start in the order in which they came
        # A run is a future that is done when it ends.
        self._running: set[asyncio.Future[None]] = set()
        self._throttled: set[asyncio.Future[None]] = set()

    @asynccontextmanager
    async def run(self, listener: Listener) -> AsyncIterator[Listener]:
        """Wait until a run may start. It has to tell its events to the listener that it gets."""
        async with self._queue:
            # A new run would take the quota that the throttled ones wait for.
            while self._throttled or len(self._running) + 1 > self._limit:
                await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
        run = asyncio.get_running_loop().create_future()
        self._running.add(run)

        def hear(event: Event) -> object:
            if isinstance(event, Retry) and event.throttled:
                if not self._throttled:  # runs that are throttled together count once
                    self._limit = max(1, self._limit / 2)
                self._throttled.add(run)
            return listener(event)

        try:
            yield hear
        finally:
            if not self._throttled:
                self._limit = min(self._most, self._limit + 1 / self._limit)
            self._running.remove(run)
            self._throttled.discard(run)
            run.set_result(None)
