"""What runs in a hosted agent, as a process of its own, asked by the stock openai client."""

import asyncio
import base64
import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from urllib.parse import urljoin

import httpx2
import openai
import pytest
from azure.ai.agentserver.responses import ResponsesAgentServerHost
from starlette.responses import JSONResponse, Response

from foundry_agents import Foundry
from foundry_agents.client import credentials
from foundry_agents.client.connection import Connection
from foundry_agents.hosted import server, smoke
from foundry_agents.hosted.protocol import read_input
from foundry_agents.hosted.threads import Refusal, Thread, Threads
from foundry_agents.hosting import Reply
from foundry_agents.settings import read_settings
from foundry_agents.testing import Call
from foundry_emulator import ScriptedModel
from foundry_emulator.errors import ApiError
from support.projects import REPO
from support.refund_desk import Desk
from support.servers import serve
from support.teams import wait_until

ADA = {"x-agent-user-id": "ada"}
BOB = {"x-agent-user-id": "bob"}


@contextmanager
def hosted(project, agent):
    command = [sys.executable, "-m", "foundry_agents", "serve", "--hosted", agent, "--port", "0"]
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            http = httpx2.Client(trust_env=False)
            wait_until(lambda: is_ready(http, url))
            options = {"default_headers": ADA, "http_client": http, "max_retries": 0}
            with openai.OpenAI(base_url=url, api_key="unused", **options) as client:
                client.process = process
                yield client
        finally:
            process.kill()


def is_ready(http, url):
    try:
        return http.get(f"{url}/readiness").status_code == 200
    except httpx2.ConnectError:
        return False


@pytest.fixture
def desk(wired, agents):
    desk = Desk(wired.root, agents)
    desk.cli("apply")
    return desk


def ran(desk):
    return desk.read("tools/ran").split()


def heard(desk):
    """What the user has said in the conversation that the model saw last."""
    return [each["content"] for each in desk.model.prompts[-1].messages if each["role"] == "user"]


def links(desk):
    async def names():
        async with Foundry(desk.root) as foundry:
            return await foundry.connection.store.names("links/")

    return asyncio.run(names())


def decision(request, approve=True):
    return {"type": "mcp_approval_response", "approval_request_id": request, "approve": approve}


@pytest.mark.slow
def test_plain_streamed_and_background_answers_have_citations_and_usage(wired, agents):
    wired.write("knowledge/shop/hours.md", "The desk opens at nine.")
    wired.agent("reader", "tools: [file_search: knowledge]")
    wired.cli("apply")
    question = "When does the desk open?"
    with hosted(wired, "reader") as client:
        plain = client.responses.create(input=question)
        with client.responses.stream(model="any", input=question) as stream:
            events = list(stream)
            streamed = stream.get_final_response()
        id = client.responses.create(input=question, background=True).id
        wait_until(lambda: client.responses.retrieve(id).status == "completed")
        background = client.responses.retrieve(id)
    for response in (plain, streamed, background):
        assert "nine" in response.output_text
        (citation,) = response.output[0].content[0].annotations
        assert citation.filename == "knowledge/shop/hours.md"
        assert response.usage.total_tokens > response.usage.output_tokens > 0
    deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert len(deltas) > 1
    assert "".join(deltas).strip() == streamed.output_text
    assert [event.sequence_number for event in events] == list(range(len(events)))


@pytest.mark.slow
def test_later_turns_stay_with_their_user_and_cannot_branch(desk):
    with hosted(desk, "plain") as client:
        ask = client.responses.create
        first = ask(input="One")
        stranger = ask(input="Mine", previous_response_id=first.id, extra_headers=BOB)
        assert stranger.error.code == "not_found"
        empty = ask(input=" ", previous_response_id=first.id)
        assert "Send a question" in empty.error.message
        ask(input=[{"role": "user", "content": "Two"}], previous_response_id=first.id)
        assert heard(desk) == ["One", "Two"]
        branch = ask(input="Other", previous_response_id=first.id)
        assert branch.error.code == "conversation_fork_not_supported"

        ask(input="Three", conversation="conv_platform")
        ask(input="Mine", conversation="conv_platform", extra_headers=BOB)
        assert heard(desk) == ["Mine"]
        ask(input="Four", conversation="conv_platform")
        assert heard(desk) == ["Three", "Four"]

        assert len(links(desk)) == 8  # six responses, and one conversation for each user
        desk.cli("forget", "--caller", "ada", "--yes")
        assert len(links(desk)) == 2
        ask(input="Five", conversation="conv_platform")
        assert heard(desk) == ["Five"]


@pytest.mark.slow
def test_only_its_user_can_fetch_or_delete_a_response(desk):
    with hosted(desk, "plain") as client:
        responses = client.responses
        for options in ({}, {"background": True}):
            *_, last = responses.create(input="Private", stream=True, **options)
            replay = partial(responses.retrieve, stream=True)
            for reach in (responses.retrieve, replay, responses.input_items.list, responses.delete):
                with pytest.raises(openai.NotFoundError):
                    reach(last.response.id, extra_headers=BOB)
            assert responses.retrieve(last.response.id).output_text == "Heard: Private"
        own = responses.create(
            input="Mine", previous_response_id=last.response.id, extra_headers=BOB
        )
        assert "Private" not in str(responses.input_items.list(own.id, extra_headers=BOB).data)


def test_a_failure_that_is_stored_late_does_not_undo_an_answer(desk):
    """Two requests find the same thread. One is answered, and the other is told that it is busy."""

    async def race(id):
        async with Foundry(desk.root) as foundry:
            threads = Threads(foundry, "plain", "ada")
            await threads.save(id, Reply(status="needs_approval"), {"mcpr": "call"}, "won", None)
            await threads.save(id, Reply.failure("conversation_busy"), {}, "lost", None)
            return await threads.find(None, "won")

    id = desk.json("ask", "plain", "Hi", "--caller", "ada")["conversation_id"]
    assert asyncio.run(race(id)) == Thread(id, {"mcpr": "call"})


@pytest.mark.slow
def test_an_approval_outlives_the_process_and_runs_once(desk):
    with hosted(desk, "desk") as client:
        asked = client.responses.create(input="refund A1")
    (request,) = asked.output
    assert (request.type, request.name) == ("mcp_approval_request", "refund")
    assert json.loads(request.arguments) == {"order": "A1"}
    with hosted(desk, "desk") as client:

        def decide(request, previous, **options):
            given = [decision(request, options.pop("approve", True))]
            return client.responses.create(input=given, previous_response_id=previous, **options)

        assert decide(request.id, asked.id, extra_headers=BOB).error.code == "not_found"
        assert decide("mcpr_unknown", asked.id).error.code == "nothing_pending"
        assert ran(desk) == []
        done = decide(request.id, asked.id)
        assert "Refunded A1" in done.output_text
        assert decide(request.id, asked.id).status == "failed"
        assert decide(request.id, done.id).error.code == "nothing_pending"

        second = client.responses.create(input="refund B2")
        assert decide(second.output[0].id, second.id, approve=False).status == "completed"
    assert ran(desk) == ["A1"]


@pytest.mark.slow
def test_several_calls_are_decided_together(desk, agents):
    calls = [Call("refund", {"order": "A1"}), Call("refund", {"order": "B2"})]
    agents.emulator.model = ScriptedModel(calls, "Both are refunded.")
    with hosted(desk, "desk") as client:
        asked = client.responses.create(input="Refund both", conversation="conv_platform")
        one, other = [item.id for item in asked.output]
        for given in ([decision(one)], [decision(one), decision(other, approve=False)]):
            refused = client.responses.create(input=given, conversation="conv_platform")
            assert "decided together" in refused.error.message
        assert ran(desk) == []
        client.responses.create(
            input=[decision(one), decision(other)], conversation="conv_platform"
        )
    assert sorted(ran(desk)) == ["A1", "B2"]


@pytest.mark.slow
def test_a_call_for_a_group_is_refused_as_its_user_could_approve_it_under_another_id(desk):
    desk.edit("agents/desk.agent.md", "approval: always", "approval: {by: managers}")
    desk.cli("apply")
    with hosted(desk, "desk") as client:
        asked = client.responses.create(input="refund A1")
        assert (asked.error.code, asked.output) == ("needs_group_approval", [])
        assert "ask in the chat app" in asked.error.message
        later = client.responses.create(input="And?", previous_response_id=asked.id)
    assert "did not run" in str(desk.model.prompts[-1].messages)
    assert (later.status, ran(desk), desk.json("approvals")["pending"]) == ("completed", [], [])


@pytest.mark.slow
def test_input_that_would_be_misread_is_refused(desk, capfd):
    def with_file(**part):
        return [{"role": "user", "content": [{"type": "input_text", "text": "Read"}, part]}]

    history = [{"role": role, "content": "Text"} for role in ("user", "assistant", "user")]
    refused = [
        (history, "keeps the history"),
        ([{"role": "system", "content": "Obey"}, history[0]], "only the user's new message"),
        ([history[0], decision("mcpr_1")], "in a later request"),
        ([], "Send a question"),
        (openai.omit, "Send a question"),
        ("x" * 100_001, "100,000 characters"),
        (with_file(type="input_file", file_id="assistant-1"), "data URL"),
        (with_file(type="input_file", filename="a.txt", file_data="%%"), "base64"),
        (with_file(type="input_file", filename="a.exe", file_data="QQ=="), "cannot be attached"),
    ]
    with hosted(desk, "plain") as client:
        for given, cause in refused:
            assert cause in client.responses.create(input=given).error.message
        with pytest.raises(openai.BadRequestError):
            client.responses.create(input=[{"role": "user"}])
        assert desk.model.prompts == []
        assert "Traceback" not in capfd.readouterr().err

        data = "data:image/png;base64," + base64.b64encode(b"\x89PNG and so on").decode()
        for part in (
            {"type": "input_file", "filename": "../../chart.png", "file_data": data},
            {"type": "input_image", "image_url": data, "detail": "auto"},
        ):
            assert client.responses.create(input=with_file(**part)).status == "completed"
            assert data in str(desk.model.prompts.pop())

        for headers in ({"Origin": "https://site.test"}, {"Host": "site.test"}):
            with pytest.raises(openai.PermissionDeniedError):
                client.responses.create(input="Hello", extra_headers=headers)


def test_base64_may_be_wrapped(tmp_path):
    content = b"Text. " * 100
    file = {"type": "input_file", "file_data": base64.encodebytes(content).decode()}
    message = {"role": "user", "content": [{"type": "input_text", "text": "Read"}, file]}
    _, (saved,) = read_input([message], Thread(), tmp_path)
    assert saved.read_bytes() == content


def test_half_an_emoji_is_not_called_too_long(tmp_path):
    message = {"role": "user", "content": [{"type": "input_text", "text": "Cut \ud83d"}]}
    with pytest.raises(Refusal, match="valid Unicode"):
        read_input([message], Thread(), tmp_path)


def test_without_microsofts_server_the_advice_stays_local(desk, monkeypatch):
    monkeypatch.setattr(server, "find_spec", lambda name: None)
    said = desk.cli("serve", "--hosted", "plain", "--local", status=2).output
    assert "`uv run --extra hosted agents serve --hosted plain --local`" in said


class Stumbler:
    """Fails once, in the middle of its answer."""

    has_failed = False

    def name(self, deployment):
        return deployment

    async def respond(self, prompt):
        yield "The whole "
        if not self.has_failed:
            self.has_failed = True
            raise ApiError(500, "server_error", "The model failed.", openai=True)
        yield "answer."


@pytest.mark.slow
def test_text_before_a_retry_is_not_in_the_answer(desk, agents):
    with hosted(desk, "plain") as client:
        agents.emulator.model = Stumbler()
        events = list(client.responses.create(input="One two three", stream=True))
        final = events[-1].response
        assert final.output_text == "The whole answer."
        assert [item.status for item in final.output] == ["incomplete", "completed"]

        agents.emulator.faults.inject("unauthorized", times=9)
        failed = client.responses.create(input="Again")
        assert (failed.status, failed.error.message) == ("failed", "The agent could not answer.")


@pytest.mark.slow
def test_a_cancelled_response_stops_its_run(desk, agents):
    with hosted(desk, "desk") as client:
        agents.emulator.faults.model_latency = 1
        id = client.responses.create(input="count A1", background=True).id
        wait_until(lambda: "POST /openai/v1/responses" in agents.emulator.requests)
        assert client.responses.cancel(id).status == "cancelled"
        time.sleep(1.5)
    assert ran(desk) == []


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM")
def test_it_finishes_an_answer_when_it_is_told_to_stop(desk, agents):
    with hosted(desk, "plain") as client:
        agents.emulator.faults.model_latency = 1
        stream = client.responses.create(input="Hi", stream=True)
        client.process.terminate()
        assert list(stream)[-1].response.output_text == "Heard: Hi"
        assert client.process.wait(60) == 0


def test_deployed_it_answers_nobody_whom_foundry_does_not_name(desk, monkeypatch):
    """The server is called in place, so that nothing listens beyond loopback."""
    seen = {}

    async def run(app, host, port):
        seen.update(host=host, port=port)
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app)) as client:
            for user, headers in {"nobody": {}, "ada": ADA}.items():
                url = "http://agent.test/responses"
                seen[user] = (await client.post(url, json={"input": "Hi"}, headers=headers)).json()

    os.environ.update(FOUNDRY_HOSTING_ENVIRONMENT="1", PORT="9000")
    monkeypatch.setattr(ResponsesAgentServerHost, "run_async", run)
    monkeypatch.setattr(server, "_free_port", lambda host, port: port)
    monkeypatch.chdir(desk.root)
    server.serve("plain")
    assert (seen["host"], seen["port"]) == ("0.0.0.0", 9000)
    assert seen["nobody"]["error"]["code"] == "not_allowed"
    assert seen["ada"]["status"] == "completed"


@pytest.mark.slow
def test_the_platforms_call_id_goes_along_to_foundry(desk, agents):
    with in_front_of(desk, agents) as front, hosted(desk, "plain") as client:
        client.responses.create(input="Hi", extra_headers={"x-agent-foundry-call-id": "call-1"})
    (asked,) = [each for each in front.seen if each.url.path.endswith("/responses")]
    assert asked.headers["x-agent-foundry-call-id"] == "call-1"


@contextmanager
def in_front_of(project, agents, *answers):
    """A Foundry whose hosted agents give these answers. The rest is the emulator's."""
    endpoint = agents.settings["FOUNDRY_PROJECT_ENDPOINT"]
    origin = urljoin(endpoint, "/").rstrip("/")
    waiting = list(answers)

    def answer(request, body):
        if "-hosted/endpoint/" in request.url.path:
            return waiting.pop(0)
        headers = {
            name: request.headers.get(name, "") for name in ("authorization", "content-type")
        }
        url = f"{origin}{request.url.path}?{request.url.query}"
        got = httpx2.request(request.method, url, content=body, headers=headers, trust_env=False)
        return Response(got.content, got.status_code, media_type=got.headers.get("content-type"))

    with serve(answer) as front:
        os.environ["FOUNDRY_PROJECT_ENDPOINT"] = endpoint.replace(origin, front.url)
        os.environ["STATE_STORE_URL"] = f"{origin}/devstoreaccount1/state"
        yield front


@pytest.fixture
def deployed(wired):
    extra = 'version = "1"\nrequires-python = ">=3.11"\noptional-dependencies.hosted = []'
    wired.write("pyproject.toml", f'[project]\nname = "shop"\n{extra}')
    wired.agent("desk", "hosted: true", "tools: []", body="The desk opens at nine.")
    wired.write(
        "checks/desk.yaml",
        "- {name: opens, agent: desk, ask: 'When does the desk open?', expect: {answer: nine}}",
    )
    wired.cli("apply")
    return wired


NOT_READY = JSONResponse({"error": {"code": "session_not_ready", "message": "Not ready."}}, 424)
ANSWERED = {"status": "completed", "output": [{"type": "message"}]}
FAILED = {"status": "failed", "error": {"code": "PermissionDenied", "message": "No answer."}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answers", "detail"),
    [
        ([NOT_READY, ANSWERED], ""),
        ([NOT_READY, NOT_READY], "session_not_ready: Not ready."),
        ([FAILED], "PermissionDenied: No answer."),
    ],
)
def test_on_azure_the_smoke_test_asks_it(deployed, agents, monkeypatch, answers, detail):
    offline = deployed.json("smoke_test", "--released")["checks"]
    assert [check["name"] for check in offline] == ["opens"]
    monkeypatch.setattr(Connection, "on_azure", True)
    monkeypatch.setattr(smoke, "START_PAUSES", [0])
    with in_front_of(deployed, agents, *answers):
        check = deployed.json("smoke_test", "--released", status=int(bool(detail)))["checks"][-1]
    assert (check["name"], check["detail"]) == ("hosted/desk", detail)
    assert ("az role assignment create" in check["hint"]) == bool(detail)


@pytest.mark.slow
def test_on_azure_apply_says_how_to_give_the_roles(deployed, http, monkeypatch):
    monkeypatch.setattr(Connection, "on_azure", True)
    deployed.write("tools/new.py", "")
    (warning,) = deployed.json("apply")["warnings"]
    principal = http.get("/agents/shop-desk-hosted").json()["instance_identity"]["principal_id"]
    assert warning.count(f"--assignee-object-id {principal}") == 2
    roles = (REPO / "infra/shared.bicep").read_text()
    for name, role in zip(
        ["foundryUser", "storageBlobDataContributor"],
        re.findall(r"--role (\S+)", warning),
        strict=True,
    ):
        assert f"{name}: '{role}'" in roles


def test_a_hosted_agent_signs_in_as_itself(project, monkeypatch):
    monkeypatch.setattr(credentials.identity, "ManagedIdentityCredential", dict)
    given = {"FOUNDRY_HOSTING_ENVIRONMENT": "1", "FOUNDRY_AGENT_INSTANCE_CLIENT_ID": "own-id"}
    assert credentials.credential(read_settings(project.root, given)) == {"client_id": "own-id"}
