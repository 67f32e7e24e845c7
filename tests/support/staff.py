"""A project in which staff order things, and managers approve the large orders."""

from foundry_agents import Caller
from foundry_agents.testing import Call

TOOLS = """
import pathlib
from foundry_agents import Caller

def order(total: int, caller: Caller) -> str:
    with pathlib.Path(__file__).with_name("ran").open("a") as log:
        log.write(f"{total} for {caller.id}\\n")
    return "Order 77 is placed."

def cancel() -> str:
    return "Cancelled."

def is_large(total: int) -> bool:
    return total > 100
"""
ADA = Caller("ada", name="Ada", groups=["staff"], token="ada-token-1234567890")
BOB = Caller("bob", groups=["staff"])
MIA = Caller("mia", groups=["Managers"])
LARGE = Call("order", {"total": 900})
RULE = "{when: 'tools.shop:is_large', by: managers}"


def write_shop(wired):
    wired.write("tools/shop.py", TOOLS)
    wired.write("tools/ran", "")
    wired.agent(
        "buyer",
        "for: [staff]",
        "tools:",
        f"  - {{function: 'tools.shop:order', approval: {RULE}}}",
        "  - {function: 'tools.shop:cancel', approval: always}",
        "  - code_interpreter",
    )
    wired.agent("front", "tools: [agent: buyer]")
    wired.agent("plain", "tools: []")
    wired.ran = lambda: wired.read("tools/ran").splitlines()
    return wired


async def request(foundry, agents, *later, agent="buyer", caller=ADA):
    delegation = [Call("ask_buyer", {"question": "Order it"})] if agent == "front" else []
    model = agents.script(*delegation, LARGE, *later)
    result = await foundry.ask(agent, "My private plan: order it", caller=caller)
    assert [(call.name, call.by) for call in result.pending] == [("order", "managers")]
    return result.conversation_id, model


async def events(foundry):
    return [(entry.event, entry.caller, entry.by) for entry in await foundry.records.audit()]


async def everything_stored(foundry):
    store = foundry.connection.store
    return {name: str((await store.read(name)).value) for name in await store.names("")}
