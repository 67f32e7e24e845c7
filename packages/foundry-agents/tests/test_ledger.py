"""The ledger in the state store, and the marker that says which store that is."""

import json
from urllib.parse import urljoin

import httpx2
import pytest

from foundry_agents.client import failures
from foundry_agents.client.connection import Connection
from foundry_agents.releases.ledger import ledger_path, marker_name
from foundry_agents.testing import Agents
from foundry_emulator.emulator import STORE_PATH
from support.teams import (
    ask,
    ask_new_app,
    by_name,
    clone,
    edit,
    edition,
    everything,
    in_store,
    kept_releases,
    make_shop,
    served,
    stored_ledger,
    uploaded_texts,
    writes,
)


@pytest.fixture
def shop(wired, agents):
    make_shop(wired, agents).cli("apply")
    writes(agents)
    return wired


@pytest.fixture
def elsewhere(shop, tmp_path):
    """Another emulator, with a Foundry project and a state store of its own."""
    harness = Agents(shop.root, tmp_path / "elsewhere")
    with harness.server:
        yield harness
    harness.emulator.close()


def with_store_of(emulator, project):
    url = urljoin(emulator.settings["FOUNDRY_PROJECT_ENDPOINT"], STORE_PATH)
    project.write(".env", f"{project.read('.env')}STATE_STORE_URL={url}\n")
    return project


def test_a_release_is_one_write_and_the_marker_is_written_once(shop, agents):
    agents.emulator.store_requests.clear()
    edit(shop, 2)
    shop.cli("apply")
    assert sum(line.startswith("PUT") for line in agents.emulator.store_requests) == 1
    assert not any(marker_name("shop") in line for line in writes(agents))


@pytest.mark.parametrize(
    "command",
    [["apply"], ["rollback"], ["destroy", "--yes"], ["plan"], ["ask", "plain", "Hi", "--released"]],
)
def test_a_clone_with_another_store_is_refused(shop, agents, elsewhere, command):
    other = with_store_of(elsewhere, clone(shop, "other"))
    assert other.json(*command, status=1)["last_error"]["code"] == "other_store"
    assert (writes(agents), stored_ledger(other)) == ([], None)


def test_another_foundry_project_cannot_use_this_ones_ledger(shop, agents, elsewhere):
    other = clone(shop, "other")
    other.write(".env", "".join(f"{key}={value}\n" for key, value in elsewhere.settings.items()))
    before = stored_ledger(shop)
    error = with_store_of(agents, other).json("apply", status=1)["last_error"]
    assert (error["code"], stored_ledger(shop)) == ("other_store", before)


@pytest.mark.slow
def test_a_store_moves_with_its_documents(shop, elsewhere, http):
    async def read_all(store):
        return {name: await store.read(name) for name in await store.names("")}

    documents = in_store(shop, read_all)

    async def write_all(store):
        for name, blob in documents.items():
            await store.write(name, blob.value, replaces=None)

    in_store(with_store_of(elsewhere, shop), write_all)
    edit(shop, 2)
    shop.cli("apply")
    assert (served(shop, http), kept_releases(shop)) == (edition(2), ["2*", "1"])


@pytest.mark.slow
def test_a_lost_store_is_replaced_once_the_marker_is_deleted(shop, elsewhere, http):
    with_store_of(elsewhere, shop)
    http.delete(f"/agents/{marker_name('shop')}")
    (shop.root / "agents/plain.agent.md").unlink()
    report = shop.json("apply", status=1)
    assert [change["name"] for change in report["kept"]] == ["shop-plain"]
    assert (served(shop, http), kept_releases(shop)) == (edition(1), ["1*"])


@pytest.mark.slow
def test_an_agent_of_a_lost_ledger_goes_only_with_a_yes(shop, agents, elsewhere, http):
    with_store_of(elsewhere, shop)
    http.delete(f"/agents/{marker_name('shop')}")
    agents.faults.clock_offset = 25 * 3600
    (shop.root / "agents/reader.agent.md").unlink()
    shop.cli("apply", "plain")
    shop.cli("rollback", "1")
    shop.agent("plain", body="Changed.")
    assert [change["name"] for change in shop.json("apply", status=1)["kept"]] == ["shop-reader"]
    assert by_name(http) == edition(1)
    shop.cli("apply", "--yes")
    assert by_name(http) is None


@pytest.mark.slow
def test_a_yes_is_also_needed_if_the_marker_outlives_the_ledger(shop, http):
    in_store(shop, lambda store: store.delete(ledger_path("shop")))
    (shop.root / "agents/reader.agent.md").unlink()
    for _ in range(2):
        assert [each["name"] for each in shop.json("apply", status=1)["kept"]] == ["shop-reader"]
    assert by_name(http) == edition(1)


@pytest.mark.slow
def test_with_no_store_only_the_working_copy_answers(shop, monkeypatch):
    unset = property(lambda _: "", lambda *_: None)  # an emulator would always get one
    monkeypatch.setattr(Connection, "store_url", unset, raising=False)
    answer = ask(shop)
    assert (answer.text, answer.release) == (edition(1), None)
    assert shop.json("clean")["changes"]
    assert ask_new_app(shop).last_error.code == "no_state_store"
    for command in ("plan", "apply", "rollback", "releases", "destroy"):
        assert shop.json(command, status=1)["last_error"]["code"] == "no_state_store"


def test_a_document_that_is_no_ledger_is_never_overwritten(shop):
    async def spoil(store):
        path = ledger_path("shop")
        await store.write(path, {"releases": 7}, replaces=await store.read(path))

    in_store(shop, spoil)
    assert "is not a ledger" in shop.cli("apply", status=1).stderr
    assert stored_ledger(shop) == {"releases": 7}


def test_a_ledger_that_was_saved_by_hand_opens_or_is_named(shop, agents):
    def save(content):
        url = f"{agents.server.url}{STORE_PATH}/{ledger_path('shop')}"
        headers = {"x-ms-blob-type": "BlockBlob", "x-ms-version": "2025-01-05"}
        httpx2.put(url, content=content, headers=headers, trust_env=False).raise_for_status()

    content = json.dumps(stored_ledger(shop)).encode("utf-8-sig")
    save(content)
    assert kept_releases(shop) == ["1*"]
    save(content[:-1])
    error = shop.json("apply", status=1)["last_error"]
    assert error["code"] == "store_damaged"
    assert "releases/shop.json in the state store is not JSON" in error["message"]


@pytest.mark.parametrize("value", ["abc", {}])
def test_a_damaged_id_of_the_store_is_named(shop, value):
    in_store(shop, lambda store: store.delete(ledger_path("shop")))
    in_store(shop, lambda store: store.put_entry("store-id.json", value))
    assert shop.json("apply", status=1)["last_error"]["code"] == "store_damaged"


@pytest.mark.slow
def test_orphans_wait_a_day(shop, agents):
    edit(shop, 2)
    agents.faults.inject("unauthorized", path="PUT /state/releases")
    shop.cli("apply", status=1)
    for hours, is_there in ((23, True), (25, False)):
        agents.faults.clock_offset = hours * 3600
        edit(shop, hours)
        shop.cli("apply")
        assert ("The code-2." in uploaded_texts(agents)) == is_there
    assert len(everything(agents)["stores"]) == 3


@pytest.mark.slow
def test_a_conflict_in_foundry_is_waited_out(shop, agents, http, monkeypatch):
    monkeypatch.setattr(failures, "SERVER_ERROR_PAUSES", [0])
    edit(shop, 2)
    for path in ("POST /agents", "DELETE /agents"):
        agents.faults.inject("conflict", path=path)
    assert shop.json("apply", "--keep", "1")["warnings"] == []
    assert served(shop, http) == edition(2)


@pytest.mark.slow
def test_the_80th_apply_costs_what_the_10th_did_and_less_than_a_request_per_agent(wired, agents):
    for number in range(40):
        wired.agent(f"a{number}", "tools: []")
    wired.cli("apply")
    logs = [agents.emulator.requests, agents.emulator.store_requests]
    costs = []
    for number in range(80):
        wired.agent(f"a{number % 40}", "tools: []", body=f"Edition {number}.")
        for log in logs:
            log.clear()
        wired.cli("apply", f"a{number % 40}")
        costs.append(sum(map(len, logs)))
        if number == 20:
            early_size = len(str(stored_ledger(wired)))
    assert max(costs[10:]) == costs[9] < 30
    assert len(str(stored_ledger(wired))) < early_size * 1.01
    state = agents.emulator.store
    assert sum(state.versions(agent["name"]).count() for agent in state.agents.all()) == 43
