"""Every kind of tool takes part in releases."""

import dataclasses
import json
import shutil

import pytest

from foundry_agents import Foundry, RunError
from foundry_agents.client.api import Api
from foundry_agents.project import Project
from foundry_agents.releases import binding
from foundry_agents.releases.objects import file_ids
from support.teams import ask, ask_new_app, clone, listed, uploaded_texts, uploads, writes

TOTAL = "What is the total of visits?"


@pytest.fixture
def shop(wired):
    wired.agent("analyst", "tools: [code_interpreter: data]")
    wired.write("data/visits.csv", "city,visits\nOslo,700\nRome,41\n")
    wired.write("data/zones.csv", "zone\nNorth\n")
    return wired


def add_visits(project, count):
    project.write("data/visits.csv", f"city,visits\nOslo,700\nRome,{count}\n")


@pytest.mark.slow
def test_data_files_are_released_and_rolled_back_with_no_store(shop, agents):
    assert listed(shop.json("apply")) == [
        "create document data/visits.csv",
        "create document data/zones.csv",
        "create agent shop-analyst",
    ]
    assert ask(shop, "analyst", TOTAL).release == 1
    add_visits(shop, 52)
    writes(agents)
    assert listed(shop.json("apply")) == ["update document data/visits.csv"]
    assert uploads(writes(agents)) == 1
    assert agents.emulator.store.vector_stores.count() == 0

    app = clone(shop, "app")
    shutil.rmtree(app.root / "data")
    assert "752" in ask_new_app(app, "analyst", question=TOTAL).text
    shop.cli("rollback")
    assert "741" in ask_new_app(app, "analyst", question=TOTAL).text
    shop.cli("apply", "--keep", "1")
    assert len(uploaded_texts(agents)) == 2


@pytest.mark.slow
def test_a_release_that_lost_a_data_file_is_not_served_again(shop, agents, http):
    shop.cli("apply")
    add_visits(shop, 52)
    shop.cli("apply")
    state = agents.emulator.store
    (lost,) = [file for file in state.files.all() if b"Rome,41" in state.content(file["id"])]
    http.delete(f"/openai/v1/files/{lost['id']}")
    error = shop.json("rollback", status=1)["last_error"]
    assert error["code"] == "release_damaged"
    assert "A data file of analyst" in error["message"]
    assert "752" in ask_new_app(shop, "analyst", question=TOTAL).text


@pytest.mark.slow
def test_a_field_that_foundry_drops_makes_no_release(shop, agents, monkeypatch):
    add_version = Api.add_version

    async def dropping(api, name, definition, *more):
        kept = json.loads(json.dumps(definition).replace('"required": false, ', ""))
        assert kept != definition or "structured_inputs" not in definition
        return await add_version(api, name, kept, *more)

    monkeypatch.setattr(Api, "add_version", dropping)
    shop.cli("apply")
    assert shop.json("plan")["changes"] == []
    assert shop.json("apply")["release"] == ask(shop, "analyst", TOTAL).release == 1
    shop.agent("other")
    assert listed(shop.json("apply")) == ["create agent shop-other"]
    assert agents.emulator.store.versions("shop-analyst").count() == 1


@pytest.mark.slow
def test_a_sandbox_keeps_the_data_files_that_its_agents_use(shop, agents):
    shop.cli("apply")
    shop.agent("second", "tools: [code_interpreter: data]")
    add_visits(shop, 52)
    writes(agents)
    assert "752" in ask(shop, "analyst", TOTAL).text
    assert uploads(writes(agents)) == 1

    add_visits(shop, 63)
    assert "763" in ask(shop, "second", TOTAL).text
    teammate = clone(shop, "teammate")
    teammate.write("data/zones.csv", "zone\nSouth\n")
    teammate.cli("apply", "--keep", "1")
    add_visits(shop, 52)
    assert "752" in ask(shop, "analyst", TOTAL).text
    state = agents.emulator.store
    for agent in state.agents.all():
        used = file_ids(state.versions(agent["name"]).newest()["definition"])
        assert all(state.files.find(id) for id in used)


@pytest.mark.anyio
async def test_an_opt_in_agent_is_left_out_and_that_is_no_error(shop):
    shop.agent("researcher", "tools: [{web_search: [example.org], opt_in: $USE_WEB}]")
    shop.agent("front", "tools: [agent: researcher]")
    async with Foundry(shop.root) as foundry:
        releases = foundry.releases
        releases.connection = dataclasses.replace(foundry.connection, target="azure")
        report = await releases.apply()
        assert [(each.agent, each.optional) for each in report.left_out] == [
            ("front", True),
            ("researcher", True),
        ]
        assert (await releases.history())[0].agents == ["analyst"]
        assert not (await releases.apply(["researcher"])).left_out[0].optional


@pytest.mark.slow
def test_the_samples_pass_their_checks_from_the_release_alone(samples):
    samples.cli("apply")
    report = samples.json("smoke_test", "--released")
    assert {check["status"] for check in report["checks"]} == {"passed"}
    assert samples.json("clean")["changes"] == samples.json("plan")["changes"] == []


def test_on_the_private_emulator_an_app_needs_no_apply_and_follows_one(project):
    project.agent("a", "tools: []")
    before = project.json("ask", "a", "Hi", "--released")
    assert (before["status"], before["release"]) == ("completed", None)
    project.cli("apply")
    project.agent("a", "tools: []", body="A draft.")
    project.agent("b", "tools: []")
    assert project.json("ask", "a", "Hi", "--released")["release"] == 1
    refused = project.json("ask", "b", "Hi", "--released", status=1)
    assert refused["last_error"]["code"] == "not_released"


def test_a_missing_function_is_found_at_once_beside_an_mcp_server(project):
    project.write("mcp.json", {"servers": {"shelf": {"url": "http://127.0.0.1:1/mcp"}}})
    project.agent("a", "tools: [mcp: shelf]")
    loaded = Project(project.root)

    def bind(name, strict):
        tool = {"type": "function", "name": name, "strict": strict}
        definition = {"model": "m", "tools": [tool]}
        return binding.bind(loaded, "a", loaded.agent_file("a"), None, definition)

    assert bind("shelf_count", strict=False).name == "a"
    with pytest.raises(RunError, match="no function refund"):
        bind("refund", strict=True)
