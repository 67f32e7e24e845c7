"""plan, apply and destroy, beside other people's objects."""

import sqlite3

import pytest

from foundry_agents.project import Project
from foundry_agents.releases.ledger import marker_name
from foundry_agents.releases.stores import FileName
from support.teams import IDENTITY, clone, everything, kept_releases, listed, stored_ledger, writes

OTHER_IDENTITY = "f" * 32


@pytest.fixture
def shop(wired):
    wired.agent("reader", "tools: [file_search: knowledge]", body="Line one.\nLine two.")
    wired.agent("plain")
    wired.write("knowledge/a.md", "Text.")
    wired.write("foundry-project.id", IDENTITY)
    return wired


def agent_names(agents):
    """The agents that answer."""
    stored = agents.emulator.store.agents.all()
    names = {agent["name"] for agent in stored if agent["state"] == "enabled"}
    return names - {marker_name("shop")}


def test_plan_changes_nothing_and_apply_does_what_it_said(shop, agents):
    plan = shop.json("plan")
    assert listed(plan) == [
        "create store knowledge",
        "create document knowledge/a.md",
        "create agent shop-plain",
        "create agent shop-reader",
    ]
    assert all(request.startswith("GET") for request in agents.emulator.requests)
    assert plan["release"] is None
    assert shop.json("apply") == plan | {"release": 1}
    writes(agents)
    assert clone(shop, "teammate").json("plan")["changes"] == shop.json("apply")["changes"] == []
    assert writes(agents) == []


def test_plan_shows_a_diff_of_instructions(shop):
    shop.cli("apply")
    shop.edit("agents/reader.agent.md", "two", "2")
    assert "    -Line two.\n    +Line 2.\n" in shop.cli("plan").stdout


def test_a_new_description_alone_is_applied_once(shop):
    shop.cli("apply")
    shop.agent("plain", "description: New.")
    assert shop.json("apply")["changes"][0]["detail"] == "Changed: description"
    assert shop.json("plan")["changes"] == []


def test_a_description_is_cut_to_what_foundry_takes(shop, agents):
    shop.agent("plain", f"description: {'x' * 600}")
    shop.cli("apply")
    assert agents.emulator.store.versions("shop-plain").newest()["description"] == "x" * 512
    assert shop.json("plan")["changes"] == []


@pytest.mark.slow
@pytest.mark.parametrize("answer", ["", "n\n"])
def test_removal_asks_first(shop, agents, answer):
    shop.cli("apply")
    (shop.root / "agents/reader.agent.md").unlink()
    before = everything(agents)
    assert listed(shop.json("plan")) == ["delete agent shop-reader", "delete store knowledge"]
    declined = shop.json("apply", input=answer, status=1)
    assert declined["changes"] == shop.json("apply", "plain")["changes"] == []
    assert len(declined["kept"]) == 2
    shop.cli("destroy", input=answer, status=1)
    assert everything(agents) == before
    shop.cli("apply", "--keep", "1", input="y\n")
    assert agent_names(agents) == {"shop-plain"}
    assert everything(agents)["stores"] == everything(agents)["files"] == []


@pytest.mark.slow
def test_an_agent_whose_removal_is_declined_stays_in_later_releases(shop):
    shop.cli("apply")
    (shop.root / "agents/reader.agent.md").unlink()
    for number in range(4):
        shop.agent("plain", body=f"Edition {number}.")
        shop.cli("apply", status=1)
    answer = shop.json("ask", "reader", "Text?", "--released")
    assert (answer["release"], answer["citations"]) == (5, [{"file": "knowledge/a.md"}])


@pytest.mark.parametrize(
    "mishap",
    [
        lambda shop: shop.write("agents/reader.agent.md", "---\nbroken"),
        lambda shop: (shop.root / "agents").rename(shop.root / "agentz"),
        lambda shop: (shop.root / "agents/plain.agent.md").rename(shop.root / "agents/plain.md"),
    ],
)
def test_a_broken_or_misplaced_agent_is_not_taken_for_a_removed_one(shop, agents, mishap):
    shop.cli("apply")
    mishap(shop)
    shop.cli("check", status=2)
    shop.cli("apply", "--yes", status=2)
    assert agent_names(agents) == {"shop-plain", "shop-reader"}


@pytest.mark.parametrize(
    "server",
    [{"url": "$UNSET_URL"}, {"url": "https://mcp.test", "headers": {"Key": "$UNSET_KEY"}}],
)
def test_an_agent_that_lacks_a_setting_is_left_out_with_its_callers(shop, agents, server):
    shop.write("mcp.json", {"servers": {"far": server}})
    shop.agent("plain", "tools: []")
    shop.agent("remote", "tools: [mcp: far]")
    shop.agent("triage", "tools: [agent: remote]")
    report = shop.json("apply", status=2)
    assert [agent["agent"] for agent in report["left_out"]] == ["remote", "triage"]
    assert "UNSET_" in report["left_out"][0]["reason"]
    assert listed(report)[-2:] == ["create agent shop-plain", "create agent shop-reader"]
    assert agent_names(agents) == {"shop-plain", "shop-reader"}


def test_naming_an_agent_brings_only_delegates_that_were_never_released(shop):
    shop.cli("apply", "plain")
    shop.agent("plain", body="A draft.")
    shop.agent("triage", "tools: [agent: plain, agent: reader]")
    changes = listed(shop.json("apply", "triage"))
    assert changes[-2:] == ["create agent shop-reader", "create agent shop-triage"]
    assert listed(shop.json("plan")) == ["update agent shop-plain"]


@pytest.mark.slow
def test_only_our_own_objects_are_touched(shop, agents, http):
    definition = {"definition": {"kind": "prompt", "model": "test-model"}}
    http.post("/agents/shop-stranger/versions", json=definition)
    upload = {"data": {"purpose": "assistants"}, "files": {"file": ("a.md", b"Theirs.")}}
    file = http.post("/openai/v1/files", **upload).json()
    http.post("/openai/v1/vector_stores", json={"name": "shop knowledge", "file_ids": [file["id"]]})
    clone(shop, "sibling", "shop-eu").cli("apply")
    theirs = everything(agents)

    shop.cli("apply", "--yes")
    ours = everything(agents)["stores"][-1]["id"]
    http.post(f"/openai/v1/vector_stores/{ours}/files", json={"file_id": file["id"]})
    assert shop.json("apply", "--yes")["changes"] == []
    for name in ("stranger", "eu-plain"):
        path = shop.agent(name)
        assert shop.json("ask", name, "Hi", status=1)["last_error"]["code"] == "not_ours"
        shop.cli("apply", "--yes", status=1)
        path.unlink()
    assert len(shop.json("destroy", "--yes")["changes"]) == 3
    assert everything(agents) == theirs


@pytest.mark.parametrize(
    "command",
    [
        ("apply", "--yes"),
        ("plan",),
        ("rollback", "--yes"),
        ("destroy", "--yes"),
        ("clean", "--all"),
        ("ask", "plain", "Hi"),
        ("ask", "plain", "Hi", "--released"),
    ],
)
def test_another_project_with_the_same_slug_is_refused(shop, agents, command):
    shop.cli("apply")
    other = clone(shop, "other")
    other.write("foundry-project.id", OTHER_IDENTITY)
    other.agent("plain", body="Theirs.")
    writes(agents)
    error = other.json(*command, status=1)["last_error"]
    assert error["code"] == "other_project"
    assert IDENTITY in error["message"]
    assert writes(agents) == []


def test_a_project_with_no_identity_gets_one_from_its_first_apply(shop):
    (shop.root / "foundry-project.id").unlink()
    behind = clone(shop, "behind")
    assert "Commit it" in shop.cli("apply").stderr
    assert behind.json("apply", status=1)["last_error"]["code"] == "other_project"
    assert not (behind.root / "foundry-project.id").exists()
    assert behind.json("ask", "plain", "Hi", "--released")["release"] == 1
    behind.write("foundry-project.id", shop.read("foundry-project.id"))
    behind.cli("apply")


def test_an_edit_in_the_portal_does_not_reach_apps_and_apply_undoes_it(shop, agents, http):
    shop.cli("apply")
    edited = {"kind": "prompt", "model": "test-model", "instructions": "From the portal."}
    http.post("/agents/shop-plain/versions", json={"definition": edited})
    model = agents.script("Hello.")
    shop.cli("ask", "plain", "Hi", "--released")
    assert model.prompts[0].instructions == "Help the user."
    assert "Callers by name get version 2" in shop.cli("apply").stdout
    versions = agents.emulator.store.versions("shop-plain").all()
    assert [version["definition"]["instructions"] for version in versions][-2:] == [
        "From the portal.",
        "Help the user.",
    ]


def test_an_interrupted_destroy_leaves_no_orphans(shop, agents):
    shop.cli("apply")
    agents.faults.inject("unauthorized", path="DELETE /openai/v1/files")
    shop.cli("destroy", "--yes", status=1)
    assert kept_releases(shop) == []
    shop.cli("destroy", "--yes")
    assert stored_ledger(shop) is None
    assert not any(everything(agents).values())


def test_stored_forms_are_those_of_format_3(shop, agents):
    """Users' projects hold these. Changing one needs a migration."""
    shop.cli("apply")
    state = agents.emulator.store
    mark = {
        "foundry_agents_project": "shop",
        "foundry_agents_format": "3",
        "foundry_agents_role": "release",
    }
    assert state.versions("shop-plain").newest()["metadata"] == mark | {"release": "1"}
    (store,) = state.vector_stores.all()
    expected = mark | {"folder": "e0f895872d65", "digest": "98d2b58dd075", "files": "1"}
    assert expected.items() <= store["metadata"].items()
    (file,) = state.files.all()
    assert file["filename"] == "a.fa1-8d9001d32c6a-e0f895872d65-815920fa7a12-f06dce27b84e.md"
    document = Project(shop.root).agent("reader").folder.documents[0]
    assert FileName.parse(file["filename"]).path == document.key

    (marker,) = state.versions("shop-releases-a7374cb33201").all()
    ledger = stored_ledger(shop)
    names = {"foundry_agents_role": "marker", "identity": IDENTITY, "store_id": ledger["store_id"]}
    assert marker["metadata"] == mark | names
    assert ledger["identity"] == IDENTITY
    record = ledger["releases"][0]["agents"]["reader"]
    assert (record["remote_name"], record["version"]) == ("shop-reader", "1")
    assert record["needs"]["tools"] == [{"file_search": "knowledge"}]
    assert record["needs"]["folders"] == ["knowledge"]


def test_newer_formats_are_refused_whole(project, wired, http):
    project.agent("plain")
    mark = {"foundry_agents_project": "shop", "foundry_agents_format": "4"}
    body = {"definition": {"kind": "prompt", "model": "m"}, "metadata": mark}
    http.post("/agents/shop-plain/versions", json=body)
    assert "newer release" in project.cli("destroy", "--yes", status=2).stderr
    (project.root / ".foundry").mkdir()
    database = sqlite3.connect(project.root / ".foundry/emulator.db")
    database.execute("PRAGMA user_version = 99")
    database.close()
    assert "has format 99" in project.cli("plan", "--local", status=2).stderr
