"""/ag-ui/AGENT, as the protocol's official client sees it."""

import asyncio
import json
import os
import shutil
from pathlib import Path

import pytest

from foundry_agents.testing import Call, Commentary, Refusal
from support.chat import PausingModel, signed_in
from support.projects import need

ROOM = Call("book_room", {"room": "Attic"})
YES = {"status": "resolved", "payload": {"approved": True}}


@pytest.fixture
def person(start):
    return start()


@pytest.fixture
def official(office, person):
    need(os.environ.get("AG_UI_CLIENT"), "AG_UI_CLIENT, a folder that has @ag-ui/client")
    node = need(shutil.which("node"), "node")

    def run(name, agent, *steps):
        url = str(person().base_url.join(f"/ag-ui/{agent}"))
        given = {"url": url, "headers": signed_in(name), "threadId": "t", "steps": steps}
        script = Path(__file__).with_name("ag_ui_client.mjs")
        return json.loads(office.run(node, script, input=json.dumps(given)).stdout)

    return run


def run_input(question="Hello", **more):
    messages = [{"id": "m", "role": "user", "content": question}]
    return {"threadId": "t", "runId": "r", "messages": messages, **more}


def events(client, agent, body):
    lines = client.post(f"/ag-ui/{agent}", json=body).text.splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith("data: ")]


@pytest.mark.slow
def test_a_thread_goes_on_and_belongs_to_its_caller(official, agents):
    model = agents.script("One.", "Two.", "Bob's own.", "Three.")
    _, second = official("Ada", "plain", {"question": "First"}, {"question": "Second"})
    assert second["said"] == ["First", "One.", "Second", "Two."]
    official("Bob", "plain", {"question": "What did she say?"})
    official("Ada", "plain", {"question": "From a new window"})
    assert ["One." in str(prompt) for prompt in model.prompts] == [False, True, False, True]


@pytest.mark.slow
def test_an_approval_is_an_interrupt(office, official, agents):
    agents.script(ROOM, "Booked.")
    vague = {"status": "resolved", "payload": {"approved": "yes"}}
    steps = [{"question": "A room"}, {"answer": vague}, {"answer": YES}]
    waiting, refused, done = official("Ada", "buyer", *steps)
    assert waiting["interrupts"][0]["metadata"]["arguments"] == {"room": "Attic"}
    assert "400" in refused["error"]
    assert (done["said"][-1], done["interrupts"]) == ("Booked.", [])
    assert office.read("tools/orders") == "Ada 1 Attic\n"
    assert "4711" not in str(done)


@pytest.mark.slow
def test_an_interrupt_is_denied_or_cancelled_by_a_new_message(office, official, agents):
    model = agents.script(ROOM, "Then not.", ROOM, "Something else.")
    no = {"status": "resolved", "payload": {"approved": False, "reason": "Too small"}}
    moved_on = {"question": "Never mind", "answer": {"status": "cancelled"}}
    ask = {"question": "A room"}
    *_, last = official("Ada", "buyer", ask, {"answer": no}, ask, moved_on)
    assert last["said"][-2:] == ["Never mind", "Something else."]
    assert "Too small" in str(model.prompts[1]) and "Never mind" in str(model.prompts[3])
    assert "tools/orders" not in office.files()


@pytest.mark.slow
def test_a_managers_approval_is_not_the_clients_to_give(office, official, person, agents):
    agents.script(Call("place_order", {"item": "desk", "quantity": 1}))
    (asked,) = official("Ada", "buyer", {"question": "A desk"})
    assert asked["interrupts"] == []
    assert "needs approval from managers" in asked["said"][-1]
    resume = [{"interruptId": asked["result"]["pending"][0]["id"], **YES}]
    assert events(person("Ada"), "buyer", run_input(resume=resume))[-1]["code"] == "not_allowed"
    assert len(person("Mia").get("/api/state").json()["inbox"]) == 1
    assert "tools/orders" not in office.files()


@pytest.mark.slow
def test_the_client_ends_with_the_answer_or_the_failure(official, agents):
    agents.script([Commentary("Let me look."), Call("token")], "Found.", Refusal("No."))
    found, failed = official("Ada", "buyer", {"question": "Look"}, {"question": "Again"})
    assert found["said"] == ["Look", "Found."]
    assert failed["error"].startswith("The agent could not answer.")


@pytest.mark.slow
def test_a_repeated_decision_says_what_happened_and_runs_nothing(office, person, agents):
    agents.script(ROOM, "Booked.")
    ada = person("Ada")
    (interrupt,) = events(ada, "buyer", run_input())[-1]["outcome"]["interrupts"]
    body = run_input(resume=[{"interruptId": interrupt["id"], **YES}])
    assert person("Mia").post("/ag-ui/buyer", json=body).status_code == 404
    events(ada, "buyer", body)
    *_, text, _, end = events(ada, "buyer", body)
    assert "has run" in text["delta"]
    assert end["type"] == "RUN_FINISHED"
    assert office.read("tools/orders") == "Ada 1 Attic\n"


@pytest.mark.slow
def test_leaving_stops_the_run_and_a_deleted_thread_starts_anew(person, agents):
    agents.emulator.model = PausingModel("So far. |Never.", "Anew.")
    ada = person("Ada")
    with ada.stream("POST", "/ag-ui/plain", json=run_input()) as response:
        next(line for line in response.iter_lines() if "So far" in line)
    (listed,) = ada.get("/api/state").json()["conversations"]
    path = f"/api/conversations/{listed['id']}"
    while (read := ada.get(path).json())["is_running"]:
        pass
    assert read["turns"][0]["status"] == "stopped"
    ada.delete(path)
    assert events(ada, "plain", run_input())[-1]["result"]["text"] == "Anew."


@pytest.mark.slow
def test_forgetting_a_person_erases_their_threads(office, person, agents):
    async def links():
        async with agents.session() as foundry:
            return await foundry.connection.store.names("links/")

    for name in ("Ada", "Bob"):
        events(person(name), "plain", run_input())
    assert len(asyncio.run(links())) == 2
    office.cli("forget", "--caller", "tenant:ada", "--yes")
    assert len(asyncio.run(links())) == 1
    events(person("Bob"), "plain", run_input())
    assert len(person("Bob").get("/api/state").json()["conversations"]) == 1
