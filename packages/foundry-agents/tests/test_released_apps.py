"""Deployed apps serve the release, with code that may be older or newer than it."""

import asyncio
import json
import shutil

import pytest

from foundry_agents import Foundry
from foundry_agents.events import ignore
from foundry_agents.releases import manager, resolver
from foundry_agents.releases.ledger import ledger_path, marker_name
from foundry_agents.testing import Call
from support.teams import (
    QUESTION,
    ask,
    ask_new_app,
    by_name,
    clone,
    edit,
    edition,
    in_store,
    make_shop,
    writes,
)

BOOK = 'def book(city: str) -> str:\n    """Book a trip."""\n    return f"booked {city}"\n'
CALL = Call("book", {"city": "Oslo"})


@pytest.fixture
def shop(wired, agents, monkeypatch):
    # In life the app is another process, which hears nothing of an apply.
    monkeypatch.setattr(manager, "forget_releases", lambda: None)
    make_shop(wired, agents)
    wired.write("tools/trips.py", BOOK)
    wired.agent("booker", "tools: [function: tools.trips:book]")
    wired.cli("apply")
    writes(agents)
    return wired


def test_a_warm_app_asks_for_nothing_but_the_conversation_and_the_answer(shop, agents):
    ask(shop, released=True)
    assert writes(agents) == []
    agents.emulator.store_requests.clear()
    assert ask(shop, released=True).text == edition(1)
    assert not [line for line in agents.emulator.store_requests if "releases" in line]
    assert [line.rpartition("/")[2] for line in agents.emulator.requests] == [
        "conversations",
        "responses",
    ]


@pytest.mark.slow
@pytest.mark.anyio
async def test_many_first_questions_share_one_look_at_the_release(shop, agents):
    async with Foundry(shop.root, released=True) as foundry:
        results = await asyncio.gather(*(foundry.ask("plain", QUESTION) for _ in range(40)))
    assert {result.release for result in results} == {1}
    assert sum(line.startswith("GET") for line in agents.emulator.requests) == 2


def test_an_app_needs_no_documents_and_no_agent_file(shop):
    app = clone(shop, "app")
    shutil.rmtree(app.root / "knowledge")
    (app.root / "agents/reader.agent.md").unlink()
    assert ask(app, released=True).text == edition(1)


@pytest.mark.slow
def test_an_app_follows_a_rollback_within_a_minute(shop, monkeypatch):
    edit(shop, 2)
    shop.cli("apply")
    assert ask(shop, released=True).text == edition(2)
    shop.cli("rollback")
    assert resolver.CACHE_SECONDS < 60
    monkeypatch.setattr(resolver, "CACHE_SECONDS", 0)
    result = ask(shop, released=True)
    assert (result.text, result.release) == (edition(1), 1)


@pytest.mark.slow
def test_an_app_whose_version_was_cleaned_up_recovers_at_once(shop):
    ask(shop, released=True)
    for number in (2, 3, 4, 5):
        edit(shop, number)
        shop.cli("apply")
    result = ask(shop, released=True)
    assert (result.text, result.release) == (edition(5), 5)


@pytest.mark.slow
def test_a_new_agent_is_served_at_once(shop):
    shop.agent("new", body="New.")
    error = ask(shop, "new", released=True).last_error
    assert (error.code, "Release 1 has no agent new" in error.message) == ("not_released", True)
    shop.cli("apply")
    assert ask(shop, "new", released=True).text == "New."


@pytest.mark.slow
def test_another_model_changes_nothing_for_others_and_goes_with_its_release(shop, agents, http):
    agents.emulator.deployments = {*agents.emulator.deployments, "big"}
    before = agents.emulator.store.versions("shop-reader").all()
    result = ask_new_app(shop, model="big")
    assert (result.model, result.text, result.release) == ("big", edition(1), 1)
    assert len(writes(agents)) == 1
    assert ask_new_app(shop, model="big").model == "big"
    assert writes(agents) == []
    assert agents.emulator.store.versions("shop-reader").all() == before
    assert by_name(http) == edition(1)

    edit(shop, 2)
    shop.cli("apply", "--keep", "1")
    assert not any("-model-" in agent["name"] for agent in agents.emulator.store.agents.all())
    assert ask(shop, released=True, model="big").text == edition(2)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("", "tools.trips"),
        ("def book(town: str) -> str: ...", "no parameter 'city'"),
        ("def book(city: str, day: int) -> str: ...", "also needs 'day'"),
    ],
)
def test_an_app_that_lacks_a_function_says_so_before_the_model_is_asked(shop, agents, code, said):
    app = clone(shop, "app")
    app.write("tools/trips.py", code)
    app.agent("booker", "tools: []")
    error = ask(app, "booker", released=True).last_error
    assert error.code == "code_mismatch"
    assert said in error.message
    assert not any("/responses" in line for line in agents.emulator.requests)


@pytest.mark.parametrize("tools", ["[]", "[function: tools.moved:book]"])
def test_a_function_is_found_by_the_release_or_where_the_app_has_moved_it(shop, agents, tools):
    app = clone(shop, "app")
    app.agent("booker", f"tools: {tools}")
    if "moved" in tools:
        (app.root / "tools/trips.py").rename(app.root / "tools/moved.py")
    agents.script(CALL, "Done.")
    assert ask(app, "booker", released=True).tool_calls[0].output == "booked Oslo"


def test_a_function_may_have_gained_a_parameter_with_a_default(shop, agents):
    app = clone(shop, "app")
    app.edit("tools/trips.py", "city: str", "city: str, nights: int = 1")
    agents.script(CALL, "Done.")
    assert ask(app, "booker", released=True).tool_calls[0].output == "booked Oslo"


@pytest.mark.parametrize("demanded_by", ["release", "app"])
def test_an_approval_that_either_side_demands_holds(shop, agents, demanded_by):
    app = clone(shop, "app")
    careful = shop if demanded_by == "release" else app
    careful.agent("booker", "tools: [{function: tools.trips:book, approval: always}]")
    changes = shop.json("apply")["changes"]
    assert bool(changes) == (demanded_by == "release")
    agents.script(CALL)
    assert ask(app, "booker", released=True).status == "needs_approval"


@pytest.mark.parametrize("reference", ["textwrap:dedent", "tools.leaky:dedent", "vendor.lib:book"])
def test_a_release_cannot_name_code_outside_the_project(shop, reference):
    shop.write("tools/leaky.py", "from textwrap import dedent")
    shop.write("vendor/lib.py", BOOK)
    shop.agent("booker", "tools: []")

    async def rewrite(store):
        blob = await store.read(ledger_path("shop"))
        text = json.dumps(blob.value).replace("tools.trips:book", reference)
        await store.write(ledger_path("shop"), json.loads(text), replaces=blob)

    in_store(shop, rewrite)
    error = ask_new_app(shop, "booker").last_error
    assert (error.code, "the project's modules" in error.message) == ("code_mismatch", True)


@pytest.mark.slow
def test_a_delegate_is_of_the_same_release(shop, agents):
    shop.agent("triage", "tools: [agent: plain]")
    shop.cli("apply")
    (shop.root / "agents/plain.agent.md").unlink()
    model = agents.script(Call("ask_plain", {"question": "Hi"}), "Hello.", "Done.")
    result = ask_new_app(shop, "triage")
    assert result.tool_calls[0].delegate.release == 2
    assert model.prompts[1].instructions == "Plain."


@pytest.mark.anyio
async def test_one_question_keeps_its_release_when_a_newer_one_is_looked_up(shop, monkeypatch):
    monkeypatch.setattr(resolver, "CACHE_SECONDS", 0)
    async with Foundry(shop.root) as foundry, foundry.connection.toolbox() as toolbox:
        question = resolver.Resolver(foundry.connection, released=True, model=None)
        parent = await question.serve("reader", toolbox, ignore)
        shop.agent("plain", body="Changed.")
        await foundry.releases.apply()
        delegate = await question.serve("plain", toolbox, ignore)
        again = await question.serve("plain", toolbox, ignore, fresh=True)
    assert [parent.release, delegate.release, again.release] == [1, 1, 2]
    assert delegate.agent.instructions == "Plain."


def test_an_app_knows_what_the_released_api_may_change(shop, agents):
    def api(method):
        operation = {method: {"operationId": "order", "responses": {"200": {"description": "."}}}}
        servers = [{"url": "http://127.0.0.1:9"}]
        return {"openapi": "3.1.0", "servers": servers, "paths": {"/orders": operation}}

    shop.write("api.json", api("post"))
    shop.agent("orders", "tools: [{openapi: api.json, operations: [order]}]")
    shop.cli("apply")
    shop.write("api.json", api("get"))
    agents.faults.inject("server_error")
    assert "Not retried" in ask_new_app(shop, "orders").last_error.message


@pytest.mark.slow
def test_without_the_marker_an_app_serves_nothing_until_the_next_apply(shop, http):
    http.delete(f"/agents/{marker_name('shop')}")
    assert ask_new_app(shop).last_error.code == "not_released"
    assert shop.json("apply")["changes"] == []
    assert ask(shop, released=True).text == edition(1)


@pytest.mark.slow
@pytest.mark.anyio
async def test_many_first_questions_share_one_failure(shop, agents):
    agents.faults.latency = 0.2
    agents.faults.inject("unauthorized", path="GET /agents/")
    async with Foundry(shop.root, released=True) as foundry:
        results = await asyncio.gather(*(foundry.ask("plain", QUESTION) for _ in range(5)))
        assert {result.last_error.code for result in results} == {"PermissionDenied"}
        agents.faults.latency = 0
        assert (await foundry.ask("plain", QUESTION)).release == 1
