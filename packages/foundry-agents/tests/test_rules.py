"""Who may ask an agent, and which calls wait: in a file, and in a release."""

import dataclasses

import pytest
from mcp.server import MCPServer
from pydantic import TypeAdapter
from pydantic_core import to_json

from foundry_agents import Caller, Foundry, ProjectError, RunError
from foundry_agents.events import ignore
from foundry_agents.project import Project
from foundry_agents.releases.resolver import Resolver, forget_releases
from foundry_agents.tools import approval
from foundry_emulator import Server

pytestmark = pytest.mark.anyio

ADA = Caller("ada", groups=["Staff"])
BOB = Caller("bob", groups=["buyers"])
ORDERS = """
import asyncio
from datetime import date
from foundry_agents import Caller

def order(amount: int, day: date | None = None, items: list[str] = ["pen"]): ...
def large(amount: float) -> bool: return amount > 100
def odd(amount: int) -> bool: return amount % 2 == 1
async def outsider(caller: Caller) -> bool: return not caller.is_in("staff")
def weekend(day: date | None) -> bool: return day is not None and day.weekday() > 4
def many(items: list[str]) -> bool: return len(items) > 1
def broken() -> bool: raise KeyError
def forgetful(amount: int): pass
async def slow() -> bool: return await asyncio.sleep(5, False)
def misspelt(amuont: int) -> bool: ...
def mistyped(amount: str) -> bool: ...
LIMIT = 3
"""


@pytest.fixture
def shop(wired):
    wired.write("orders.py", ORDERS)
    return wired


def buyer(project, rule="never", *front):
    project.agent("buyer", f"tools: [{{function: 'orders:order', approval: {rule}}}]", *front)


def rule_of(agent):
    return agent.tools[0].functions()[0].approval


async def released(project):
    """The agent and its listing, as an app that has just started gets them."""
    forget_releases()
    async with Foundry(project.root) as foundry, foundry.connection.toolbox() as toolbox:
        resolver = Resolver(foundry.connection, released=True, model=None)
        served = await resolver.serve("buyer", toolbox, ignore)
        return served.agent, (await resolver.agents(ignore))[0]


async def releases(project, action="apply"):
    async with Foundry(project.root) as foundry:
        return await getattr(foundry.releases, action)()


def test_a_callers_token_is_in_no_dump():
    caller = Caller("ada", "Ada", "staff", token="hush")
    dumps = [
        caller,
        dataclasses.asdict(caller),
        to_json(caller),
        TypeAdapter(Caller).dump_json(caller),
    ]
    assert "hush" not in repr(dumps)
    assert (caller.token, caller.groups) == ("hush", ("staff",))


@pytest.mark.parametrize(
    "line", ["for: staff", "For: [x, STAFF]", "for: x, staff", "for:\n- staff"]
)
def test_for_as_people_type_it(shop, line):
    buyer(shop, "never", line)
    agent = Project(shop.root).agent("buyer")
    assert [agent.is_for(caller) for caller in (ADA, BOB, None)] == [True, False, False]


@pytest.mark.parametrize("value", ["", "[]", "''", "[' ']", "','", "false", "{a: b}"])
def test_a_for_that_names_no_group_is_refused(shop, value):
    buyer(shop, "never", f"for: {value}")
    with pytest.raises(ProjectError, match=r"buyer\.agent\.md:3: for"):
        Project(shop.root).agent("buyer")


def test_a_for_below_the_front_matter_is_refused(shop):
    shop.agent("buyer", "tools: []", body="for: [staff]\nHelp.")
    with pytest.raises(ProjectError, match="looks like front matter"):
        Project(shop.root).agent("buyer")


@pytest.mark.parametrize(
    ("when", "arguments", "caller", "waits"),
    [
        ("large", {"amount": 100}, None, False),
        ("large", {"amount": 101}, None, True),
        ("large", {"amount": "a few"}, None, True),
        ("large", "no object", None, True),
        ("outsider", {"amount": 1}, ADA, False),
        ("outsider", {"amount": 1}, BOB, True),
        ("outsider", {"amount": 1}, None, True),
        ("weekend", {"amount": 1, "day": "2027-01-04"}, None, False),
        ("weekend", {"amount": 1, "day": "2027-01-09"}, None, True),
        ("many", {"amount": 1, "items": None}, None, False),
        ("broken", {"amount": 1}, None, True),
        ("forgetful", {"amount": 1}, None, True),
    ],
)
async def test_a_call_runs_only_on_a_clear_no(shop, when, arguments, caller, waits):
    buyer(shop, f"{{when: 'orders:{when}'}}")
    assert await rule_of(Project(shop.root).agent("buyer")).applies(arguments, caller) is waits


async def test_a_rule_has_a_time_limit(shop, monkeypatch):
    monkeypatch.setattr(approval, "RULE_SECONDS", 0.01)
    buyer(shop, "{when: 'orders:slow'}")
    assert await rule_of(Project(shop.root).agent("buyer")).applies({"amount": 1}, None)


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("{when: 'orders:misspelt'}", "Did you mean 'amount'?"),
        ("{when: 'orders:mistyped'}", "another type than order"),
        ("{when: 'orders:LIMIT'}", "is not a function"),
        ("{when: 'orders:absent'}", "absent"),
        ("{when: }", "when:"),
        ("{by: }", "name one group"),
        ("{by: [a, b]}", "name one group"),
        ("{bye: a}", "Did you mean 'by'?"),
        ("{when: never, by: a}", "nothing for `by`"),
        ("{days: 2}", "`days` needs `by`"),
        ("sometimes", "'always' or 'never'"),
        ("", "'always' or 'never'"),
    ],
)
def test_check_finds_a_rule_that_cannot_work(shop, rule, said):
    buyer(shop, rule)
    shown = " ".join(shop.cli("check", status=2).output.split())
    assert "buyer.agent.md:2" in shown
    assert said in shown


async def test_a_rule_for_an_mcp_server(shop):
    server = MCPServer("bank")

    @server.tool()
    def pay(amount: int = 500) -> None: ...

    @server.tool()
    def close(account: str) -> None: ...

    with Server(server.streamable_http_app(stateless_http=True)) as bank:
        shop.write("mcp.json", {"servers": {"bank": {"url": f"{bank.url}/mcp"}}})
        shop.agent("buyer", "tools: [{mcp: bank, approval: {when: 'orders:large', by: heads}}]")
        tools = Project(shop.root).agent("buyer").tools
        async with Foundry(shop.root) as foundry, foundry.connection.toolbox() as toolbox:
            closing, paying = [function.approval for function in await toolbox.functions(tools, "")]
    calls = [{"amount": 5}, {"amount": 101}, {}, {"amount": "5"}]
    assert [await paying.applies(call, None) for call in calls] == [False, True, True, True]
    assert await closing.applies({"account": "a"}, None)
    assert closing.by == "heads"


@pytest.mark.parametrize(
    ("release", "own", "waits", "by", "days"),
    [
        ("{when: 'orders:large', by: a, days: 2}", "never", [101, 102], "a", 2),
        ("never", "{when: 'orders:large', by: a}", [101, 102], "a", 7),
        ("{when: 'orders:large'}", "{when: 'orders:odd'}", [1, 101, 102], None, 7),
        ("{when: 'orders:large', by: a}", "always", [1, 2, 101, 102], "a", 7),
        ("{by: a}", "{by: b, days: 1}", [1, 2, 101, 102], "a", 1),
    ],
)
async def test_a_call_waits_if_the_release_or_the_apps_file_says_so(
    shop, release, own, waits, by, days
):
    buyer(shop, release)
    await releases(shop)
    buyer(shop, own)
    rule = rule_of((await released(shop))[0])
    assert [n for n in (1, 2, 101, 102) if await rule.applies({"amount": n}, None)] == waits
    assert (rule.by, rule.days) == (by, days)


async def test_a_released_rule_must_be_the_projects_own_code(shop):
    shop.write("vendor/rules.py", "def lax() -> bool: return False")
    buyer(shop, "{when: 'vendor.rules:lax'}")
    await releases(shop)
    buyer(shop)
    with pytest.raises(RunError, match="none of the project's modules"):
        await released(shop)


async def test_both_the_release_and_the_apps_file_must_allow_a_caller(shop):
    buyer(shop, "never", "for: staff", "max_output_tokens: 50")
    await releases(shop)
    both = Caller("eve", groups=["staff", "buyers"])
    for own, allowed in [("name: Buyer", [ADA, both]), ("for: buyers", [both])]:
        buyer(shop, "never", own)
        for agent in await released(shop):
            assert list(filter(agent.is_for, [ADA, BOB, both, None])) == allowed
    assert (await released(shop))[0].max_output_tokens == 50


def test_plan_shows_a_change_of_for(shop):
    buyer(shop, "never", "for: [staff, buyers]")
    shop.cli("apply")
    buyer(shop)
    (change,) = shop.json("plan")["changes"]
    assert change["detail"] == "Changed: for (from staff or buyers to anyone)"


async def test_a_pinned_version_is_no_way_around_newer_rules(shop, http):
    buyer(shop)
    await releases(shop)
    buyer(shop, "{by: managers}", "for: staff", "temperature: 1")
    await releases(shop)
    buyer(shop)
    rules = [{"type": "FixedRatio", "agent_version": "1", "traffic_percentage": 100}]
    pin = {"agent_endpoint": {"version_selector": {"version_selection_rules": rules}}}
    http.patch("/agents/shop-buyer", json=pin).raise_for_status()
    agent, _ = await released(shop)
    assert (agent.is_for(BOB), rule_of(agent).by) == (False, "managers")


@pytest.mark.parametrize(
    "line",
    [
        "daily-tokens-per-caller = 0",
        'daily-tokens-per-caller = "9"',
        "daily_tokens_per_caller = 9",
        'chat-agents = "buyer"',
    ],
)
def test_a_slip_does_not_lift_a_limit(shop, line):
    shop.write("pyproject.toml", f'[project]\nname = "shop"\n[tool.foundry]\n{line}\n')
    with pytest.raises(ProjectError, match=r"\[tool.foundry\]"):
        Project(shop.root)
