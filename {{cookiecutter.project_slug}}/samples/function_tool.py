"""A Python function as a tool. See agents/umbrella.agent.md and tools/weather.py."""

import asyncio

from foundry_agents import Foundry


async def main() -> None:
    async with Foundry() as foundry:
        result = await foundry.ask("umbrella", "Do I need an umbrella in New York today?")
    result.raise_for_status()
    for call in result.tool_calls:
        print(f"{call.name}({call.arguments}) returned {call.output}")
    print(f"[{result.target}] {result.text}")


asyncio.run(main())
