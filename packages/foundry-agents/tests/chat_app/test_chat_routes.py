"""What the chat app's page can ask for, and what each person gets."""

import json
import tempfile

import pytest

from foundry_agents.chat_app import runs
from foundry_agents.testing import Call
from support.chat import GROUPS, HANDBOOK, PausingModel

SEARCH = Call("file_search", {"query": "holiday"})
CITED = "You have 25 days of holiday.[doc1]"
FIRST_CITATION = "turns/0/citations/0"


@pytest.mark.slow
def test_a_person_is_offered_their_agents_and_can_ask_no_other(office, start):
    office.write(
        "pyproject.toml",
        office.read("pyproject.toml") + '[tool.foundry]\nchat-agents = ["plain", "buyer"]\n',
    )
    person = start()
    offered = {
        name: [agent["title"] for agent in person(name).get("/api/state").json()["agents"]]
        for name in ("Ada", "Bob")
    }
    assert offered == {"Ada": ["Writing help", "Purchasing"], "Bob": ["Writing help"]}
    for agent in ("buyer", "sums", "unknown"):
        assert person("Bob").post_message(agent, question="Hi").status_code == 404
        assert person("Bob").post(f"/ag-ui/{agent}").status_code == 404


@pytest.mark.slow
def test_a_conversation_is_only_its_owners(start, agents):
    agents.script(SEARCH, CITED)
    person = start()
    path = person("Ada").ask("handbook", "Holidays?")
    mia = person("Mia")
    refused = [
        mia.get(path),
        mia.delete(path),
        mia.get(f"{path}/{FIRST_CITATION}"),
        mia.get(f"{path}/{FIRST_CITATION}/file"),
        mia.get(f"{path}/files/any"),
        mia.put(f"{path}/turns/0/feedback", json={"feedback": "down"}),
    ]
    assert {response.status_code for response in refused} == {404}
    last = mia.lines("handbook", question="More", conversation=path.split("/")[-1])[-1]
    assert last["error"]["code"] == "not_found"
    assert mia.get("/api/state").json()["conversations"] == []
    assert len(person("Ada").get(path).json()["turns"]) == 1


@pytest.mark.slow
def test_a_citation_opens_only_what_the_answering_release_had(office, start, agents):
    agents.script(SEARCH, CITED, SEARCH, CITED)
    person = start()
    ada = person("Ada")
    first = f"{ada.ask('handbook', 'Holidays?')}/{FIRST_CITATION}"
    parts = ada.get(first).json()["parts"]
    assert "".join(part["text"] for part in parts) == HANDBOOK
    assert [part["text"] for part in parts if part["kind"] != "context"] == [
        "You have 25 days of holiday a year."
    ]
    assert person("Ada", groups=[]).get(first).status_code == 403
    assert ada.get(first.removesuffix("0") + "1").status_code == 404

    office.write("handbook/Holiday policy.md", HANDBOOK + "Holiday will be cut.")
    assert "not available here" in ada.get(first).json()["error"]
    office.cli("apply", "--yes")
    second = f"{ada.ask('handbook', 'Holidays?')}/{FIRST_CITATION}"
    assert "will be cut" in ada.get(second).text
    assert ada.get(f"{first}/file").status_code == 404
    (office.root / "handbook/Holiday policy.md").unlink()
    assert "not available here" in ada.get(second).json()["error"]


@pytest.mark.slow
def test_a_cited_page_is_a_download_without_its_comments(office, start, agents):
    (office.root / "handbook/Holiday policy.md").unlink()
    office.write("handbook/días.html", "<p>Holiday: 25 days.</p><!-- soon only 20 -->")
    agents.script(SEARCH, CITED)
    ada = start()("Ada")
    path = f"{ada.ask('handbook', 'Holidays?')}/{FIRST_CITATION}"
    assert ada.get(path).json() == {"parts": [], "download": "días.html"}
    file = ada.get(f"{path}/file")
    assert file.headers["content-disposition"] == "attachment; filename*=UTF-8''d%C3%ADas.html"
    assert file.text.strip() == "<p>Holiday: 25 days.</p>"


def test_a_secret_in_a_cited_text_is_masked_in_its_download_too(office, start, agents):
    office.write(".env", office.read(".env") + "DOOR_KEY=s3cret/Key+0123456789\n")
    office.write("handbook/Holiday policy.md", HANDBOOK + "The door: s3cret/Key+0123456789")
    agents.script(SEARCH, CITED)
    ada = start()("Ada")
    path = f"{ada.ask('handbook', 'Holidays?')}/{FIRST_CITATION}"
    assert "The door: ***" in ada.get(path).text
    assert "The door: ***" in ada.get(f"{path}/file").text


def test_offline_a_web_citation_opens_the_quoted_page(office, start, agents):
    office.write("offline/web/example.test/tides.md", "High tide is at noon.")
    office.agent("web", "tools: [web_search]")
    agents.script(Call("web_search", {"query": "high tide"}), "At noon.[doc1]")
    ada = start()("Ada")
    path = ada.ask("web", "Tide?")
    assert ada.get(path).json()["turns"][0]["citations"][0]["url"] == ""
    assert "High tide is at noon." in ada.get(f"{path}/{FIRST_CITATION}").text


def test_a_decider_sees_the_title_of_an_agent_that_is_not_for_them(start, agents, monkeypatch):
    monkeypatch.setitem(GROUPS, "Mia", ["managers"])
    agents.script(Call("place_order", {"item": "pens", "quantity": 2}))
    person = start()
    person("Ada").ask("buyer", "Pens, please")
    state = person("Mia").get("/api/state").json()
    assert "buyer" not in [agent["name"] for agent in state["agents"]]
    assert [waiting["title"] for waiting in state["inbox"]] == ["Purchasing"]


@pytest.mark.slow
def test_no_tools_output_reaches_the_requester_or_the_decider(office, start, agents):
    agents.script(Call("place_order", {"item": "pens\u202e", "quantity": 2**53 + 1}), "On its way.")
    person = start()
    path = person("Ada").ask("buyer", "Pens, please")
    (waiting,) = person("Mia").get("/api/state").json()["inbox"]
    (call,) = waiting["calls"]
    assert call["arguments"] == [["item", "pens\\u202e"], ["quantity", str(2**53 + 1)]]
    decision = {"conversation": waiting["conversation"], "approve": True, "calls": [call["id"]]}
    for name in ("Ada", "Bob"):
        assert person(name).lines("buyer", **decision)[-1]["status"] == "failed"
    assert "tools/orders" not in office.files()

    told = str(person("Mia").lines("buyer", **decision))
    read = person("Ada").get(path).text
    assert "has run" in told and "On its way" not in told and "On its way" in read
    assert "4711" not in told + read


def test_bad_requests_get_plain_words_and_leave_no_file(start, tmp_path, monkeypatch):
    ada = start()("Ada")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    refused = [
        ada.post("/api/agents/plain", content=b"{"),
        ada.post_message("plain", question=" "),
        ada.post_message("plain", question="x" * 100_001),
        ada.post_message("plain", question="Hi", caller="mia"),
        ada.put("/api/conversations/conv_1/turns/0/feedback", json={"feedback": "sideways"}),
        ada.post("/ag-ui/plain", json={"messages": 1}),
    ]
    assert {response.status_code for response in refused} == {400}
    assert not any("pydantic" in response.json()["error"] for response in refused)
    assert ada.post("/ag-ui/plain", content=b" " * 5_000_001).status_code == 413
    assert ada.get("/api/conversations/nonsense").status_code == 404
    last = ada.lines("plain", [("../x.exe", b"MZ")], question="Run it")[-1]
    assert (last["conversation"], last["error"]["code"]) == (None, "bad_attachment")
    assert ada.get("/api/state").json()["conversations"] == []
    assert list(tmp_path.glob("chat-*")) == []


def test_a_failure_has_no_hint_or_detail(start, agents):
    ada = start()("Ada")
    ada.get("/api/state")
    agents.faults.inject("unauthorized")
    last = ada.lines("plain", question="Hello")[-1]
    assert last["error"]["message"] == "The agent could not answer."


@pytest.mark.slow
@pytest.mark.parametrize("leaves", [True, False])
def test_a_quiet_stream_is_kept_alive_and_only_its_owner_stops_it(
    start, agents, monkeypatch, leaves
):
    monkeypatch.setattr(runs, "KEEP_ALIVE_SECONDS", 0.05)
    model = agents.emulator.model = PausingModel("So far. |The rest.")
    person = start()
    ada = person("Ada")
    form = {"message": (None, '{"question": "Go"}')}
    with ada.stream("POST", "/api/agents/plain", files=form) as response:
        lines = response.iter_lines()
        begun = json.loads(next(line for line in lines if "So far" in line))
        assert "" in (next(lines), next(lines))
        path = f"/api/conversations/{begun['conversation']}"
        assert person("Mia").post(f"{path}/stop").json() == {"stopped": False}
        if not leaves:
            assert ada.post(f"{path}/stop").json() == {"stopped": True}
            assert json.loads([*lines][-1])["status"] == "stopped"
    assert ada.get(path).json()["turns"][0]["text"].strip() == "So far."
    model.go_on.set()
    while (read := ada.get(path).json())["is_running"]:
        pass
    (turn,) = read["turns"]
    expected = ("completed", "So far. The rest.") if leaves else ("stopped", "So far.")
    assert (turn["status"], turn["text"].strip()) == expected


def test_the_command_passes_a_hosted_agent_on(project, monkeypatch):
    served = []
    monkeypatch.setattr(
        "foundry_agents.hosted.server.serve",
        lambda agent, *, port, local: served.append((agent, port, local)),
    )
    project.cli("serve", "--hosted", "buyer", "--port", "0", "--local")
    project.cli("serve", "--hosted", "buyer", "--host", "127.0.0.2", status=2)
    assert served == [("buyer", 0, True)]


def test_a_setting_that_stops_the_start_is_named_and_no_address_is_given(project):
    project.write(".env", "FOUNDRY_PROJECT_ENDPOINT=local\nFOUNDRY_EMULATOR_MODEL_URL=llama\n")
    output = project.cli("serve", "--port", "0", status=2).output
    assert output.startswith("Error: FOUNDRY_EMULATOR_MODEL_URL must look like")


def test_a_warm_app_reads_no_agents_file_for_a_question(start, monkeypatch):
    ada = start()("Ada")
    ada.ask("plain", "Hello")
    read = []
    monkeypatch.setattr("foundry_agents.project.Project.names", lambda _: read.append(1) or [])
    ada.ask("plain", "Hello again")
    assert read == []


def multipart(body, charset="utf-8"):
    kind = f"multipart/form-data; boundary=b; charset={charset}"
    return {"content": body, "headers": {"Content-Type": kind}}


def test_no_malformed_request_ends_in_a_traceback(start):
    ada = start()("Ada")
    part = b'--b\r\nContent-Disposition: form-data; name="%s"%s\r\n\r\n%s\r\n'
    half_a_character = (
        part % (b"message", b"", b'{"question": "Hi"}')
        + part % (b"file", b'; filename="+2AA-.pdf"', b"%PDF-")
        + b"--b--\r\n"
    )
    responses = [
        ada.get(f"/api/conversations/conv_1/turns/{'9' * 5000}/citations/0"),
        ada.get("/js/%00.js"),
        ada.get("/" + "x" * 300),
        ada.post("/api/agents/plain", **multipart(b"not a form")),
        ada.post("/api/agents/plain", **multipart(b"--b\r\n: \r\n\r\n")),
        ada.post("/ag-ui/plain", content=b"[" * 100_000),
    ]
    assert [response.status_code for response in responses] == [414, 404, 404, *[400] * 3]
    assert ada.post("/api/agents/plain", **multipart(half_a_character, "utf-7")).status_code == 200


@pytest.mark.parametrize("answer", ['{"a": "\\ud83d"}', '{"a":' * 2000], ids=["half", "deep"])
def test_an_answer_that_only_looks_like_json_stays_readable(start, agents, answer):
    agents.script(answer)
    ada = start()("Ada")
    assert ada.get(ada.ask("plain", "Hi")).json()["turns"][0]["text"] == answer


@pytest.mark.slow
def test_half_a_character_in_a_call_does_not_close_the_inbox(start, agents):
    agents.script(Call("place_order", r'{"item": "pens \ud83d", "quantity": 1}'))
    person = start()
    path = person("Ada").ask("buyer", "Pens, please")
    assert person("Ada").get(path).status_code == 200
    assert len(person("Mia").get("/api/state").json()["inbox"]) == 1
