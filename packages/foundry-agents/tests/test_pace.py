"""How many runs go at once while the service throttles."""

import asyncio

import pytest

from foundry_agents.checks.pace import Pace
from foundry_agents.concurrency import for_each
from foundry_agents.events import Retry, ignore

pytestmark = pytest.mark.anyio

THROTTLED = Retry(text="Slow down.", seconds=0, throttled=True)


async def run_all(count, throttled):
    """The runs in the order of their starts, and how many were then going. All take as long."""
    pace, running, starts = Pace(8), set(), {}

    async def run(number):
        async with pace.run(ignore) as tell:
            running.add(number)
            starts[number] = len(running)
            for _ in range(50):
                await asyncio.sleep(0)
            if number in throttled:
                tell(THROTTLED)
                for _ in range(50):
                    await asyncio.sleep(0)
            running.remove(number)

    await for_each(range(count), run, 8)
    return list(starts), list(starts.values())


async def test_each_spell_of_throttling_halves_the_runs_down_to_one():
    order, going = await run_all(16, throttled=range(16))
    assert going == [*range(1, 9), 1, 2, 3, 4, 1, 2, 1, 1]
    assert order == list(range(16))


async def test_the_number_creeps_back():
    order, going = await run_all(60, throttled=range(8))
    assert (max(going[8:16]), max(going[-8:])) == (4, 8)
    assert order == list(range(60))
