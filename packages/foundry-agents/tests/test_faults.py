"""The runtime under each fault: a bounded retry or a clear failure, and a usable conversation."""

import asyncio
import os
import signal
import socket
import subprocess
import time
from functools import partial
from types import SimpleNamespace

import pytest

from foundry_agents import Foundry
from foundry_agents.client import failures
from foundry_agents.client.failures import from_body
from foundry_agents.testing import Call
from support.conversations import items, roles
from support.projects import AGENTS
from support.servers import closed_port_url, document, operation, serve

COUNTER = '''
import pathlib, time

def get_count() -> int:
    """Get the count."""
    log = pathlib.Path(__file__).with_name("calls")
    log.write_text(log.read_text() + "x" if log.exists() else "x")
    while log.with_name("hold").exists():
        time.sleep(0.05)
    return len(log.read_text())
'''


@pytest.fixture
def counter(wired, monkeypatch):
    monkeypatch.setattr(failures, "SERVER_ERROR_PAUSES", (0, 0, 0))
    monkeypatch.setattr(failures, "THROTTLE_PAUSES", (0,) * 30)
    wired.write("tools/counter.py", COUNTER)
    wired.agent("counter", "tools: [function: 'tools.counter:get_count']")
    return wired


@pytest.mark.parametrize("fault", ["rate_limit", "server_error", "throttled_stream", "no_capacity"])
@pytest.mark.parametrize("skip", [0, 1], ids=["before the function", "after it"])
def test_a_passing_fault_is_retried_without_running_the_function_again(
    counter, agents, fault, skip
):
    agents.faults.inject(fault, times=3, skip=skip, retry_after=0)
    events = []
    assert agents.ask("counter", "Count?", on_event=events.append).status == "completed"
    assert (counter.read("tools/calls"), sum(event.type == "retry" for event in events)) == ("x", 3)


@pytest.mark.parametrize(
    ("fault", "options", "code", "attempts"),
    [
        ("unauthorized", {}, "PermissionDenied", 1),
        ("content_filter", {}, "content_filter", 1),
        ("cut_stream", {}, "stream_cut", 1),
        ("dropped_stream", {}, "stream_cut", 1),
        ("context_length", {}, "context_length_exceeded", 1),
        ("rate_limit", {"retry_after": 200}, "rate_limit_exceeded", 1),
        ("rate_limit", {"retry_after": 0, "times": 31}, "rate_limit_exceeded", 31),
        ("server_error", {"times": 4}, "server_error", 4),
    ],
)
@pytest.mark.parametrize("skip", [0, 1], ids=["before the function", "after it"])
def test_a_lasting_fault_fails_clearly(counter, agents, http, fault, options, code, attempts, skip):
    agents.faults.inject(fault, skip=skip, **options)
    result = agents.ask("counter", "Count?")
    assert (result.status, result.last_error.code, result.text, bool(result.hint)) == (
        "failed",
        code,
        "",
        True,
    )
    assert list(agents.emulator.requests).count("POST /openai/v1/responses") == attempts + skip
    assert ("violence" in result.last_error.message) == (fault == "content_filter")
    left = roles(http, result.conversation_id)
    assert ("assistant" in left, left.count("function_call")) == (
        False,
        left.count("function_call_output"),
    )
    again = agents.ask("counter", "Count?", conversation=result.conversation_id)
    assert again.tool_calls[0].output == 1 + skip


@pytest.mark.parametrize(
    ("method", "status", "calls"), [("get", "completed", 2), ("post", "failed", 1)]
)
def test_throttling_after_an_api_call_is_retried_only_if_that_is_safe(
    project, agents, method, status, calls
):
    with serve(lambda request, body: {"sent": True}) as api:
        project.write("api.json", document({"/a": {method: operation("sendNote")}}))
        entry = f"{{openapi: api.json, server: '{api.url}', operations: all}}"
        project.agent("sender", f"tools: [{entry}]")
        agents.faults.inject("rate_limit_after_tool", retry_after=0)
        agents.script(*[Call("shop_sendNote")] * calls, *["Sent."] * (calls - 1))
        result = agents.ask("sender", "Send a note")
    assert (result.status, len(api.seen)) == (status, calls)
    assert result.may_have_changed == (method == "post")
    assert len(result.tool_calls) == 1


@pytest.mark.slow
@pytest.mark.anyio
@pytest.mark.parametrize(
    ("tool_timeout", "timeout", "code"), [(0.2, 600, "tool_user_error"), (600, 0.5, "timeout")]
)
async def test_a_hung_api(samples, agents, tool_timeout, timeout, code):
    agents.faults.inject("hung_api")
    agents.emulator.tool_timeout = tool_timeout
    async with agents.session(timeout=timeout) as foundry:
        result = await foundry.ask("forecaster", "Rain in Tokyo?")
        assert result.last_error.code == code
        agents.emulator.tool_timeout = foundry.timeout = 600
        assert (
            "22"
            in (
                await foundry.ask(
                    "forecaster", "Rain in Tokyo?", conversation=result.conversation_id
                )
            ).text
        )


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
def test_a_conversation_works_after_ctrl_c_in_a_call(counter, agents, http):
    id = http.post("/openai/v1/conversations", json={}).json()["id"]
    hold = counter.write("tools/hold", "")
    command = [*AGENTS, "ask", "counter", "Count?", "--conversation", id]
    hear = partial(
        signal.signal, signal.SIGINT, signal.SIG_DFL
    )  # a background job inherits a deaf ear
    with subprocess.Popen(
        command, cwd=counter.root, stderr=subprocess.PIPE, text=True, preexec_fn=hear
    ) as process:
        while not (counter.root / "tools/calls").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert roles(http, id)[-1] == "function_call_output"
    hold.unlink()
    assert agents.ask("counter", "Count?", conversation=id).tool_calls[0].output == 2


@pytest.mark.slow
@pytest.mark.anyio
async def test_100_conversations_at_once_stay_apart(project, agents):
    project.agent("memory")
    agents.faults.latency = 0.01

    async def talk(foundry, number):
        first = await foundry.ask("memory", f"My locker is L{number}x.")
        return (
            await foundry.ask("memory", "Which locker is mine?", conversation=first.conversation_id)
        ).text

    async with agents.session() as foundry:
        answers = await asyncio.gather(*(talk(foundry, number) for number in range(100)))
    assert [answer.splitlines()[-1] for answer in answers] == [
        f"My locker is L{number}x." for number in range(100)
    ]


def test_an_unknown_deployment_lists_the_real_ones(project, agents):
    project.agent("a", "model: gpt-typo")
    assert "The deployments are: test-model." in agents.ask("a", "Hi").last_error.message


def test_nothing_falls_back_to_the_emulator(project, monkeypatch):
    monkeypatch.setattr(failures, "RECONNECT_PAUSES", (0, 0, 0))
    project.agent("a")
    project.write(
        ".env",
        f"FOUNDRY_PROJECT_ENDPOINT={closed_port_url()}/api/projects/local\nFOUNDRY_MODEL_NAME=m",
    )
    assert project.json("ask", "a", "Hi", status=1)["last_error"]["code"] == "unreachable"
    assert not (project.root / ".foundry").exists()


def test_details_of_an_error_are_kept():
    body = {"error": {"code": "invalid_payload", "message": "Bad.", "details": [{"param": "text"}]}}
    error = from_body(body, 400, {"retry-after-ms": "1500"})
    assert (error.message, error.retry_after) == ("Bad. (parameter: text)", 1.5)


@pytest.mark.parametrize(
    ("fault", "retry_after", "pauses"),
    [
        ("throttled_stream", 20, [20] * 7),
        ("rate_limit", 60, [60] * 3),
        ("no_capacity", 0, [2, 8, 15, 25, 25, 25, 25]),
    ],
)
def test_throttling_is_waited_out_for_more_than_one_window(
    project, agents, monkeypatch, fault, retry_after, pauses
):
    slept = []

    async def sleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr(failures, "asyncio", SimpleNamespace(sleep=sleep))
    project.agent("a")
    agents.faults.inject(fault, times=len(pauses), retry_after=retry_after)
    events = []
    assert agents.ask("a", "Hi", on_event=events.append).status == "completed"
    assert slept == pauses
    assert [e.seconds for e in events if e.type == "retry" and e.throttled] == pauses


@pytest.mark.parametrize(("entry", "changed"), [("", True), (", read_only: true", False)])
def test_after_a_call_that_may_change_something_the_hint_is_not_to_ask_again(
    counter, agents, entry, changed
):
    counter.agent("counter", f"tools: [{{function: 'tools.counter:get_count'{entry}}}]")
    agents.faults.inject("cut_stream", skip=1)
    result = agents.ask("counter", "Count?")
    assert result.may_have_changed == changed
    assert ("Ask again" in result.hint) != changed


@pytest.mark.slow
@pytest.mark.anyio
@pytest.mark.parametrize("conversation", [None, "conv_1"])
async def test_the_time_out_covers_a_server_that_never_answers(project, conversation):
    project.agent("a")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}/api/projects/p"
        settings = {"FOUNDRY_PROJECT_ENDPOINT": endpoint}
        async with Foundry(project.root, settings=settings, timeout=0.2) as foundry:
            asked = await foundry.ask("a", "Hi", conversation=conversation)
            piped = await foundry.pipeline("Hi", ["a", "a"], keep_going=True)
            resumed = await foundry.resume("conv_1", approve=True)
    assert [r.last_error.code for r in (asked, piped, resumed)] == ["timeout"] * 3


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_second_question_queues_behind_a_running_call(counter, agents, http):
    id = http.post("/openai/v1/conversations", json={}).json()["id"]
    hold = counter.write("tools/hold", "")
    agents.script(Call("get_count"), "One.", "Two.")
    async with agents.session() as foundry:
        first = asyncio.create_task(foundry.ask("counter", "Count?", conversation=id))
        while not (counter.root / "tools/calls").exists():
            await asyncio.sleep(0.02)
        second = asyncio.create_task(foundry.ask("counter", "And now?", conversation=id))
        await asyncio.sleep(0.3)
        hold.unlink()
        assert [(await first).text, (await second).text] == ["One.", "Two."]
    assert [item["output"] for item in items(http, id) if "output" in item] == ["1"]
