"""A pydantic model in, a validated instance out. See agents/summary.agent.md and tools/trip.py."""

import asyncio

from foundry_agents import Foundry

NOTES = """Make a trip plan from these notes.
User id: U-2093
User name: Kenji
Preferred city: Tokyo
Activity: Fold a paper lantern
Jacket needed: no"""


async def main() -> None:
    async with Foundry() as foundry:
        result = await foundry.ask("summary", NOTES)
    result.raise_for_status()
    plan = result.output  # a tools.trip.TripPlan
    print(f"[{result.target}, {result.model}] {plan!r}")
    print("Take a jacket." if plan.jacket_needed else "Leave the jacket.")


asyncio.run(main())
