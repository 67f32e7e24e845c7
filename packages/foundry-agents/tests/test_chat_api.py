"""The two chat samples: the routes of function_app.py, and the FastAPI app."""

import asyncio
import json
import os
import runpy
import sys
import time
from contextlib import chdir

import azure.functions as func
import httpx2
import pytest
from fastapi import Request
from hypothesis import given
from hypothesis import strategies as st

from foundry_agents import Caller
from foundry_agents.hosting import Message
from foundry_agents.testing import Call
from foundry_emulator import Server
from support.ledger import add_booker
from weather_api.app import app as weather

ROME = Call("book", {"city": "Rome"})
OSLO = Call("book", {"city": "Oslo"})
BAD_BODIES = [
    b"",
    b"[]",
    b"\xff",
    b'{"question": 1}',
    b'{"question": " "}',
    b'{"question": "\\ud800"}',
    b'{"question": "Hi", "conversation": "../agents"}',
    b'{"question": "Hi", "conversation": "conv_1", "approve": true, "calls": ["a"]}',
    b'{"conversation": "conv_1", "approve": "false", "calls": ["a"]}',
    b'{"conversation": "conv_1", "approve": true}',
    b'{"approve": true, "calls": ["a"]}',
    b'{"question": "Hi", "caller": ""}',
    json.dumps({"question": "a" * 100_001}).encode(),
]


def decision(reply, approve):
    calls = [call["id"] for call in reply["pending"]]
    return {"conversation": reply["conversation_id"], "approve": approve, "calls": calls}


def load_routes(project):
    """A function that posts to a route of the project's function_app.py."""
    with chdir(project.root):
        functions = runpy.run_path("function_app.py")["app"].get_functions()
    triggers = [function.get_trigger() for function in functions if function.is_http_function()]
    assert {trigger.auth_level for trigger in triggers} == {func.AuthLevel.FUNCTION}
    handlers = {each.get_function_name(): each.get_user_function() for each in functions}

    def post(route, body, headers=None):
        if isinstance(body, dict):
            body = json.dumps(body).encode()
        request = func.HttpRequest("POST", f"/api/{route}", body=body, headers=headers)
        response = asyncio.run(handlers[route](req=request))
        return response.status_code, json.loads(response.get_body())

    return post


@pytest.fixture
def booked(samples, wired):
    """The samples, released, with a booker that keeps count."""
    bookings = add_booker(samples)
    with Server(weather) as api:
        os.environ["WEATHER_API_URL"] = api.url
        samples.cli("apply")
        yield bookings


@pytest.mark.slow
def test_on_the_private_emulator_the_routes_answer_with_no_apply(samples):
    post = load_routes(samples)
    status, reply = post("ask", b'\xef\xbb\xbf{"question": "A thing to do in London?"}')
    assert status == 200
    assert "Thimble Bell" in reply["text"]
    assert reply["citations"] == [{"file": "knowledge/cities/london.md"}]
    assert [post("ask", body)[0] for body in BAD_BODIES] == [400] * len(BAD_BODIES)
    assert post("ask", b"[" * 100_000)[0] == 400
    _, waiting = post("book", {"question": "Book a tour in London."})
    assert "TOUR-" in post("book", decision(waiting, True))[1]["text"]


@pytest.mark.slow
def test_a_decision_is_for_one_caller_and_one_wait(samples, agents, booked):
    post = load_routes(samples)
    agents.script(ROME, OSLO, "Rome is booked.", "You are welcome.")
    status, first = post("book", {"question": "Book two tours.", "caller": "ann"})
    assert (status, first["status"]) == (200, "needs_approval")
    assert first["pending"][0]["arguments"] == {"city": "Rome"}

    approval = decision(first, True)
    other_id = first["conversation_id"][:-8] + "0" * 8
    unknown = post("book", approval | {"caller": "ann", "conversation": other_id})
    assert unknown[0] == 404
    assert post("book", approval | {"caller": "bob"}) == unknown
    assert post("book", approval) == unknown
    from_a_page = post("book", approval | {"caller": "ann"}, {"origin": "https://page.test"})
    assert from_a_page[0] == 403
    assert booked() == []

    _, second = post("book", approval | {"caller": "ann"})
    assert post("book", approval | {"caller": "ann"})[0] == 409
    _, last = post("book", decision(second, False) | {"caller": "ann"})
    assert (last["text"], booked()) == ("Rome is booked.", ["Rome ann"])
    assert "7731" not in json.dumps([second, last])
    thanks = {"question": "Thanks.", "conversation": last["conversation_id"], "caller": "ann"}
    assert post("book", thanks)[1]["conversation_id"] == first["conversation_id"]


@pytest.mark.slow
def test_a_manager_decides_through_a_route_and_the_app_is_told(samples, agents, booked, capsys):
    add_booker(samples, "{by: managers}")
    samples.cli("apply")
    samples.edit("function_app.py", "FoundryFunctionApp(", "FoundryFunctionApp(on_approval=print, ")
    post = load_routes(samples)
    agents.script(ROME, "Your private tour is booked.")
    ann = {"caller": "ann", "groups": ["managers"]}
    _, waiting = post("book", {"question": "Book."} | ann)
    assert capsys.readouterr().out.count(waiting["conversation_id"]) == 1

    approval = decision(waiting, True)
    for other in (ann, {"caller": "bob"}, {"groups": ["managers"]}):
        assert (post("book", approval | other)[0], booked()) == (403, [])
    _, reply = post("book", approval | ann | {"caller": "mia"})
    assert (reply["text"], booked()) == ("book was approved, and has run.", ["Rome ann"])


@pytest.mark.slow
def test_a_failure_is_detailed_in_the_log_alone(samples, agents, booked, caplog):
    post = load_routes(samples)
    agents.script(ROME)
    _, waiting = post("book", {"question": "Book."})
    agents.faults.inject("content_filter")
    status, reply = post("book", decision(waiting, True))
    assert status == 400
    assert reply["error"]["message"] == (
        "The content filter stopped this question or its answer. "
        "It may already have acted, so check before you repeat the request."
    )
    assert "content_filter: " in caplog.text


def test_a_host_with_no_release_says_so_and_writes_none(samples, wired, agents):
    status, reply = load_routes(samples)("book", {"question": "Hi"})
    assert (status, reply["error"]["code"]) == (503, "not_released")
    assert agents.emulator.store.agents.count() == 0


@pytest.mark.slow
def test_a_worker_starts_without_the_sdk(samples):
    code = "import sys, function_app; print({'openai', 'azure.ai.projects'} & set(sys.modules))"
    assert samples.run(sys.executable, "-c", code).stdout.strip() == "set()"


JSON = st.none() | st.booleans() | st.text(max_size=3) | st.just("conv_1") | st.just(["a"])
KEYS = st.sampled_from(["question", "conversation", "approve", "calls", "caller"])


@given(st.dictionaries(KEYS, JSON))
def test_a_message_is_a_question_or_a_whole_decision(body):
    message = Message.parse(json.dumps(body).encode())
    if message and message.question is None:
        assert isinstance(body["approve"], bool)
        assert (body["conversation"], body["calls"]) == ("conv_1", ["a"])
    elif message:
        assert body["question"].strip()
        assert body.get("approve") is None
    assert not (message and "caller" in body)


@pytest.fixture
def web(samples, booked):
    """A client of the FastAPI sample, and a function that plugs in a sign-in."""

    async def test_user(request: Request) -> Caller:
        return Caller(id=request.headers.get("Test-User", "ann"))

    with chdir(samples.root):
        sample = runpy.run_path("samples/fastapi_app.py")
        overrides = sample["app"].dependency_overrides
        with (
            Server(sample["app"]) as server,
            httpx2.Client(base_url=server.url, trust_env=False, timeout=60) as client,
        ):
            yield client, lambda: overrides.update({sample["signed_in"]: test_user})


def events(response):
    assert response.headers["Content-Type"].startswith("text/event-stream")
    found = []
    for block in response.text.strip().split("\n\n"):
        name, data = (line.partition(": ")[2] for line in block.splitlines())
        found.append((name, json.loads(data)))
    return found


@pytest.mark.slow
def test_the_web_app_refuses_everything_until_it_has_a_sign_in(web, agents):
    client, _ = web
    agents.emulator.requests.clear()
    assert client.post("/chat", json={"question": "Hi"}).status_code == 401
    assert client.post("/chat", json={"question": "Hi", "caller": "ann"}).status_code == 401
    assert [client.get(path).status_code for path in ("/docs", "/openapi.json")] == [404, 404]
    assert not agents.emulator.requests


@pytest.mark.slow
def test_the_web_app_streams_a_conversation_with_an_approval(web, agents, booked):
    client, sign_in = web
    sign_in()
    agents.script(ROME, "Rome is booked.\n\ndata: for you")
    ((name, waiting),) = events(client.post("/chat", json={"question": "Book."}))
    assert (name, waiting["status"], booked()) == ("reply", "needs_approval", [])

    approval = decision(waiting, True)
    ((_, refused),) = events(client.post("/chat", json=approval, headers={"Test-User": "bob"}))
    assert refused["error"]["code"] == "not_found"
    assert client.post("/chat", json=approval | {"caller": "bob"}).status_code == 400
    for body in BAD_BODIES:
        sent = client.post("/chat", content=body, headers={"Content-Type": "application/json"})
        assert sent.status_code == 400, body

    response = client.post("/chat", json=approval)
    *pieces, (_, reply) = events(response)
    assert "".join(data["text"] for _, data in pieces) == "Rome is booked.\n\ndata: for you"
    assert (reply["status"], booked()) == ("completed", ["Rome ann"])
    assert "7731" not in response.text


@pytest.mark.slow
def test_a_browser_that_leaves_cancels_the_run(web, agents):
    client, sign_in = web
    sign_in()
    _, first = events(client.post("/chat", json={"question": "Hello"}))[-1]
    again = {"question": "Hello", "conversation": first["conversation_id"]}
    agents.faults.model_latency = 30
    asked = list(agents.emulator.requests).count("POST /openai/v1/responses")
    with client.stream("POST", "/chat", json=again):
        while list(agents.emulator.requests).count("POST /openai/v1/responses") == asked:
            time.sleep(0.02)
    agents.faults.model_latency = 0
    response = client.post("/chat", json=again, timeout=20)
    assert events(response)[-1][1]["status"] == "completed"
