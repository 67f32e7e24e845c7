"""The playground's server, with no browser: its guards and its history."""

import json
import socket
import sqlite3
from contextlib import closing

import pytest
import yaml

from foundry_agents import Foundry
from foundry_agents.errors import ProjectError
from foundry_agents.events import AgentStarted, Retry, TextDelta
from foundry_agents.playground.history import History
from foundry_agents.playground.runs import Run
from foundry_agents.playground.turns import Call as ShownCall
from foundry_agents.playground.turns import Setup, Source, Step, Turn
from foundry_agents.results import Result
from foundry_agents.testing import Call

LOCAL_APP = '[tool.foundry.local-apps]\nSHOP_URL = "tools.api:app"\n'
COMPLETED = Result(target="local", agent="plain", status="completed")


def send(site, agent, question="Hello", **more):
    body = {"question": question, "setup": {"agents": [agent]}, **more}
    return site.request("POST", "api/questions", files={"question": (None, json.dumps(body))})


def path_of(turn):
    return f"api/threads/{turn['thread']}/turns/{turn['id']}"


def finished(site, sent):
    lines = site.request("GET", f"{path_of(sent.json())}/live").text.splitlines()
    return json.loads(lines[-1])


def a_turn(**fields):
    fields.setdefault("steps", [Step(agent="plain")])
    return Turn(thread="t", question="Earlier", setup=Setup(agents=["plain"]), **fields)


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("api/state", {}, 200),
        ("api/state", {"Origin": "http://other.test"}, 403),
        ("api/state", {"Host": "rebound.test"}, 403),
        ("api/state", {"X-Token": "x"}, 403),
        ("api/nothing", {}, 404),
        ("", {"X-Token": ""}, 200),
        ("", {"Host": "rebound.test"}, 403),
        ("js/%2e%2e/%2e%2e/app.py", {}, 404),
    ],
)
def test_only_its_own_page_can_drive_it(site, path, headers, status):
    response = site.request("GET", path, headers)
    assert response.status_code == status
    assert "default-src 'self'" in response.headers["content-security-policy"]


@pytest.mark.slow
def test_bad_requests_get_a_plain_refusal(shop, site):
    refused = [
        site.request("POST", "api/questions", content=b"{"),
        site.request("POST", "api/threads/9/decisions", content=b" " * 2_000_001),
        site.request("POST", "api/questions", content=iter([b"{}"])),
        site.request("POST", "api/threads/9/turns/9/check", json={"text": ""}),
        send(site, "plain", " "),
        send(site, "plain", "a" * 2_000_001),
        send(site, "plain", thread="unknown"),
        send(site, "plain", token="of nobody"),
    ]
    assert [response.status_code for response in refused] == [400, 413, 413, *[400] * 5]
    assert not any("pydantic" in response.json()["error"] for response in refused)
    assert site.request("GET", "api/threads").json() == []


@pytest.mark.slow
def test_only_cited_documents_and_made_files_can_be_read(shop, site, agents):
    agents.script(Call("file_search", {"query": "returns"}), "Free.[doc1]")
    turn = path_of(finished(site, send(site, "librarian")))
    paths = [
        "steps/0/citations/0",
        "steps/0/citations/1",
        "steps/1/citations/0",
        "attachment?name=../../../../.env",
        "file?name=../../../../.env",
    ]
    statuses = [site.request("GET", f"{turn}/{path}").status_code for path in paths]
    assert statuses == [200, 404, 404, 404, 404]
    assert site.request("GET", "api/suggested?name=.env").status_code == 404


@pytest.mark.slow
def test_a_second_tab_cannot_ask_or_decide_twice(shop, site, agents):
    agents.script([Call("slow"), Call("refund", {"order": 1})], "Done.")
    turn = finished(site, send(site, "clerk"))
    decision = {"approve": True, "calls": [turn["steps"][0]["pending"][0]["id"]]}
    path = f"api/threads/{turn['thread']}/decisions"
    assert site.request("POST", path, json=decision | {"calls": ["unseen"]}).status_code == 400
    decided = site.request("POST", path, json=decision)
    assert "busy" in send(site, "clerk", thread=turn["thread"]).json()["error"]
    shop.write("tools/go", "")
    assert finished(site, decided)["status"] == "completed"
    again = finished(site, site.request("POST", path, json=decision))
    assert "was approved, and has run" in again["steps"][0]["error"]["message"]
    assert shop.read("tools/refunds") == "1\n"


def test_a_turn_of_a_killed_playground_shows_as_stopped(shop, site):
    call = ShownCall(id="c", kind="function", name="slow")
    History(shop.root).save(a_turn(steps=[Step(agent="plain", status="running", calls=[call])]))
    (thread,) = site.request("GET", "api/threads").json()
    assert thread["status"] == ""
    (turn,) = site.request("GET", "api/threads/t").json()
    (step,) = turn["steps"]
    assert {part["status"] for part in (turn, step, *step["calls"])} == {"stopped"}


def test_a_question_stopped_before_it_was_sent_goes_with_the_next(shop, site, agents):
    model = agents.script("Both.")
    History(shop.root).save(a_turn(endpoint=agents.settings["FOUNDRY_PROJECT_ENDPOINT"]))
    finished(site, send(site, "plain", "Later", thread="t"))
    assert r"Earlier\n\nLater" in str(model.prompts[0])


@pytest.mark.slow
def test_a_conversation_that_foundry_lost_does_not_block_its_thread(shop, site, agents):
    agents.script("One.", "Afresh.")
    thread = finished(site, send(site, "plain"))["thread"]
    agents.emulator.store.conversations.clear()
    assert finished(site, send(site, "plain", thread=thread))["status"] == "failed"
    turn = finished(site, send(site, "plain", thread=thread))
    assert (turn["status"], turn["starts_afresh"]) == ("completed", True)


def test_a_damaged_history_is_named(shop, site):
    shop.write(".foundry/playground/history.db", "Not a database. " * 100)
    assert "history.db is damaged" in site.request("GET", "api/threads").json()["error"]


def test_a_damaged_turn_is_named(shop, site):
    History(shop.root).save(a_turn(status="completed"))
    with closing(sqlite3.connect(shop.root / ".foundry/playground/history.db")) as db, db:
        db.execute("UPDATE turns SET body = '{}'")
    assert "history.db is damaged" in site.request("GET", "api/threads/t").json()["error"]


def test_an_upload_that_is_cut_short_leaves_no_traceback(shop, site, caplog, capfd):
    head = (
        f"POST /api/threads/t/decisions HTTP/1.1\r\nHost: 127.0.0.1\r\nX-Token: {site.token}\r\n"
        "Content-Length: 9\r\nExpect: 100-continue\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", site.port)) as connection:
        connection.sendall(head.encode())
        assert b"100 Continue" in connection.recv(100)
    site.stop()
    site.start()
    assert "ClientDisconnect" not in caplog.text + capfd.readouterr().err


def test_no_argument_can_read_as_another_to_whoever_approves(shop, site, agents):
    shop.agent("storer", "tools: [{function: 'tools.shop:stock', approval: always}]")
    agents.script(Call("stock", {"item": "tea\u202e"}))
    (call,) = finished(site, send(site, "storer"))["steps"][0]["pending"]
    assert r"tea\u202e" in call["arguments"]
    agents.script(Call("stock", {"item": "tea\u202e"}), "Seven.")
    (call,) = finished(site, send(site, "clerk"))["steps"][0]["calls"]
    assert call["summary"] == r'item="tea\u202e"'


@pytest.mark.parametrize("name", ["Ada's #2.pdf", "Minutes of the board, " * 5 + "March.pdf"])
def test_a_check_gets_its_attachment_however_yaml_writes_the_name(shop, site, agents, name):
    agents.script("Read.")
    body = json.dumps({"question": "Read it", "setup": {"agents": ["plain"]}})
    form = {"question": (None, body), "file": (name, b"%PDF-1")}
    turn = finished(site, site.request("POST", "api/questions", files=form))
    path = f"{path_of(turn)}/check"
    saved = site.request("POST", path, json=site.request("GET", path).json()).json()
    (case,) = yaml.safe_load(shop.read(saved["file"]))
    assert [shop.read(file) for file in case["attach"]] == ["%PDF-1"]


def test_half_a_character_in_a_call_does_not_end_its_turn(shop, site, agents):
    agents.script(Call("stock", r'{"item": "tea \ud83d"}'), "Seven.")
    assert finished(site, send(site, "clerk"))["status"] == "completed"


def test_an_index_entry_with_no_address_is_not_said_to_be_offline_data(shop, site):
    entry = {"url": "doc_0", "title": "Prices", "content": "Tea is 7."}
    search = ShownCall(id="c", kind="ai_search", name="ai_search", output=[entry])
    cited = Source(file="doc_0", url="doc_0", title="Prices")
    step = Step(agent="plain", calls=[search], citations=[cited])
    turn = a_turn(status="completed", endpoint="https://account.test/api/projects/a", steps=[step])
    History(shop.root).save(turn)
    shown = site.request("GET", f"api/threads/t/turns/{turn.id}/steps/0/citations/0").json()
    assert "".join(part["text"] for part in shown["parts"]) == "Tea is 7."
    assert "no web address" in shown["note"]


def test_an_edited_local_app_asks_for_a_restart(shop, site):
    shop.write("tools/api.py", "app = None\n")
    shop.write("pyproject.toml", shop.read("pyproject.toml") + LOCAL_APP)
    site.stop()
    site.start()
    shop.edit("tools/shop.py", "7 of", "70 of")
    assert site.request("GET", "api/state").json()["project"]["errors"] == []
    shop.write("tools/api.py", "app = 'edited'\n")
    (error,) = site.request("GET", "api/state").json()["project"]["errors"]
    assert "SHOP_URL has been edited. Restart" in error


def start_run(project, work):
    return Run(a_turn(), History(project.root), Foundry(project.root), work)


@pytest.mark.anyio
async def test_an_answer_shows_as_far_as_it_has_come(shop):
    shown = []

    async def work(listen):
        listen(AgentStarted(conversation_id="conv_1"))
        for piece in ("It is ", "sun"):
            listen(TextDelta(text=piece))
        listen(Retry(text="Trying again."))
        shown.append(run.turn.steps[0].text)
        listen(TextDelta(text="Rain"))
        shown.append(run.turn.steps[0].text)
        return COMPLETED

    run = start_run(shop, work)
    await run.task
    assert shown == ["It is sun", "Rain"]


@pytest.mark.anyio
async def test_a_run_that_is_stopped_before_it_starts_ends_as_stopped(shop):
    run = start_run(shop, work=None)
    await run.stop()
    assert (run.turn.status, run.turn.error) == ("stopped", None)
    assert list(shop.root.glob(".foundry/playground/*.lock")) == []


@pytest.mark.anyio
async def test_a_turn_is_not_said_to_be_unsaved_once_it_is_saved(shop, monkeypatch):
    errors = []

    def refuse(history, turn):
        raise ProjectError("The database is locked.")

    async def work(listen):
        with monkeypatch.context() as patch:
            patch.setattr(History, "save", refuse)
            listen(AgentStarted(conversation_id="conv_1"))
        errors.append(run.turn.error.message)
        return COMPLETED

    run = start_run(shop, work)
    await run.task
    assert errors == ["The database is locked."]
    saved = History(shop.root).turn(run.turn.id)
    assert (saved.status, saved.error) == ("completed", None)
