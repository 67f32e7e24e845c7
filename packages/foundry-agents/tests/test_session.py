"""The Python API: pipelines, delegation, streams, listeners and wrong use."""

import asyncio

import pytest

from foundry_agents import Foundry, FoundryError, ProjectError, RunError
from foundry_agents.testing import Call, Commentary, Refusal
from support.conversations import items, roles

SLOW = """
import asyncio

async def nap() -> str:
    await asyncio.sleep(20)
"""


@pytest.fixture
def team(wired):
    wired.write("knowledge/returns.md", "Goods may be returned within 45 days.")
    wired.write("tools/slow.py", SLOW)
    wired.agent("plain", "tools: []")
    wired.agent("sleeper", "tools: [function: 'tools.slow:nap']")
    wired.agent("help-desk", "description: Knows returns.", "tools: [file_search: knowledge]")
    wired.agent("front", "tools: [agent: help-desk]")
    return wired


def test_each_pipeline_step_gets_its_own_turn(team, agents):
    model = agents.script("One.", "Two.", "Three.")
    assert agents.pipeline("Go", ["plain"] * 3).text == "Three."
    turns = [prompt.messages[-1] for prompt in model.prompts]
    assert [turn["role"] for turn in turns] == ["user"] * 3
    assert all(text in turns[2]["content"] for text in ("Go", "One.", "Two."))


@pytest.mark.parametrize(("keep_going", "statuses"), [(False, "CF"), (True, "CFC")])
def test_a_failed_step_fails_the_pipeline(team, agents, http, keep_going, statuses):
    agents.script("One.", Refusal("No."), *["Three."] * keep_going)
    result = agents.pipeline("Go", ["plain"] * 3, keep_going=keep_going)
    assert "".join(step.status[0].upper() for step in result.steps) == statuses
    assert (result.status, result.last_error.code, result.output) == ("failed", "refusal", None)
    expected = ["user", "assistant", "user"] + ["user", "assistant"] * keep_going
    assert roles(http, result.conversation_id) == expected


def test_a_pipeline_with_a_mistyped_agent_runs_nothing(team, agents):
    with pytest.raises(ProjectError, match="Did you mean 'sleeper'"):
        agents.pipeline("Go", ["plain", "sleper"])
    assert not agents.emulator.requests


def test_a_delegates_work_shows_under_its_caller(team, agents):
    model = agents.script(
        Call("ask_help_desk", {"question": "Returns?"}),
        Call("file_search", {"query": "returned"}),
        "45 days.[doc1]",
        "You have 45 days.",
    )
    events = []
    result = agents.ask("front", "Can I return it?", on_event=events.append)
    (call,) = result.tool_calls
    assert (call.kind, call.output, call.delegate.agent) == ("agent", "45 days.", "help-desk")
    assert model.prompts[0].tools[0].description == "Knows returns."
    assert [c.name for c in result.all_calls()] == ["ask_help_desk", "file_search"]
    assert [citation.file for citation in result.citations] == ["knowledge/returns.md"]
    assert result.usage.total_tokens > call.delegate.usage.total_tokens > 0
    assert {e.parent for e in events if e.agent == "help-desk"} == {call.id}
    assert agents.emulator.store.conversations.count() == 1


def test_a_delegate_that_fails_is_a_failed_call(team, agents):
    agents.script(Call("ask_help_desk", {"question": "Returns?"}), Refusal("No."), "Sorry.")
    (call,) = agents.ask("front", "Can I return it?").tool_calls
    assert (call.failed, call.delegate.last_error.code) == (True, "refusal")


@pytest.mark.parametrize(
    ("delegate", "said"),
    [
        ("front", "help-desk -> front -> help-desk"),
        ("help-desk", "help-desk -> help-desk"),
        ("plan", "Did you mean 'plain'"),
    ],
)
def test_check_refuses_a_cycle_and_a_missing_delegate(team, delegate, said):
    team.agent("help-desk", f"tools: [agent: {delegate}]")
    assert said in team.cli("check", status=2).stdout


def test_commentary_is_never_the_answer(team, agents):
    aside = Commentary("I will look that up now.")
    agents.script([aside, "It is 45."], aside)
    events = []
    assert agents.ask("plain", "Days?", on_event=events.append).text == "It is 45."
    assert "".join(event.text for event in events if event.type == "text") == "It is 45."
    assert agents.ask("plain", "Days?").last_error.code == "empty_answer"


@pytest.mark.parametrize("as_json", [False, True])
def test_an_answer_names_documents_by_path_and_holds_no_markers(team, agents, http, as_json):
    team.agent("help-desk", "tools: [file_search: knowledge]", "output: json" * as_json)
    agents.ask("help-desk", "Hi")
    uploaded = http.get("/openai/v1/files").json()["data"][0]["filename"]
    text = f"See {uploaded} \ue200filecite\ue202turn0file0\ue201.【4:0†source】"
    agents.script(f'{{"a": ["{text.encode("unicode_escape").decode()}"]}}' if as_json else text)
    result = agents.ask("help-desk", "Where?")
    if as_json:
        assert result.output == {"a": ["See knowledge/returns.md."]}
    else:
        assert result.text == "See knowledge/returns.md."


@pytest.mark.anyio
async def test_passages_come_on_request(team, agents):
    async with agents.session(passages=True) as foundry:
        (call,) = (await foundry.ask("help-desk", "When may goods be returned?")).tool_calls
    assert (call.output[0]["file"], "45" in call.output[0]["text"]) == (
        "knowledge/returns.md",
        True,
    )


@pytest.mark.anyio
async def test_a_stream_ends_with_the_result(team, agents):
    agents.script("Good morning.")
    async with agents.session() as foundry:
        events = [event async for event in foundry.stream("plain", "Hi")]
        with pytest.raises(ProjectError, match="no agent"):
            await anext(foundry.stream("nobody", "Hi"))
    assert (events[0].type, events[-1].type) == ("agent_started", "agent_finished")
    assert events[-1].result.conversation_id == events[0].conversation_id
    assert "".join(event.text for event in events[1:-1]) == events[-1].result.text


@pytest.mark.anyio
@pytest.mark.parametrize("keep_reference", [False, True])
async def test_leaving_a_stream_cancels_the_run(team, agents, http, keep_reference):
    agents.script(Call("nap"), "Still here.")
    async with agents.session() as foundry:
        stream = foundry.stream("sleeper", "Sleep")
        id = (await anext(stream)).conversation_id
        async for event in stream:
            if event.type == "tool_started":
                break
        if not keep_reference:
            del stream
            assert (await foundry.ask("sleeper", "Hello?", conversation=id)).text == "Still here."
    if keep_reference:
        assert "interrupted" in items(http, id)[0]["output"]
        async with agents.session() as foundry:
            assert (await foundry.ask("sleeper", "Hello?", conversation=id)).text == "Still here."


@pytest.mark.anyio
async def test_a_stopped_question_stays_in_the_conversation(team, agents, http):
    async with agents.session() as foundry:
        id = (await foundry.ask("plain", "Hi")).conversation_id
        agents.faults.model_latency = 20
        agents.emulator.requests.clear()
        task = asyncio.create_task(foundry.ask("plain", "Remember 7.", conversation=id))
        while "POST /openai/v1/responses" not in agents.emulator.requests:
            await asyncio.sleep(0.02)
        task.cancel()
        await asyncio.wait([task])
    assert roles(http, id) == ["user", "assistant", "user"]


def test_an_async_listener_is_awaited_in_order(team, agents):
    heard = []

    async def listen(event):
        await asyncio.sleep(0.05 if event.type == "agent_started" else 0)
        heard.append(event.type)

    agents.script("Hi")
    agents.ask("plain", "Hi", on_event=listen)
    assert heard == ["agent_started", "text", "agent_finished"]


@pytest.mark.anyio
async def test_wrong_use_gets_a_message(team):
    with pytest.raises(ProjectError, match="async with"):
        await Foundry(team.root).ask("plain", "Hi")
    with pytest.raises(ProjectError, match="async with"), Foundry(team.root):
        pass
    async with Foundry(team.root) as foundry:
        for arguments, options, said in [
            (("plain", ["Hi"]), {}, "must be text, not list"),
            (("plain", None), {}, "must be text"),
            ((["plain"], "Hi"), {}, "by its name"),
            (("plain", "Hi"), {"conversation": 7}, "conversation_id"),
            (("plain", "Hi"), {"attach": [b"data"]}, "paths of files"),
            (("plain", "Hi"), {"save": team.root / ".env"}, "is not one"),
        ]:
            with pytest.raises(ProjectError, match=said):
                await foundry.ask(*arguments, **options)
        for arguments in [(["plain"], "Hi"), ("Hi", [foundry.project.agent("plain")])]:
            with pytest.raises(ProjectError, match="list of agents"):
                await foundry.pipeline(*arguments)
    with pytest.raises(ProjectError, match="async with"):
        await foundry.ask("plain", "Hi")
    assert issubclass(ProjectError, FoundryError) and issubclass(RunError, FoundryError)


def test_a_later_pipeline_step_can_read_an_attached_table(team, agents):
    team.agent("analyst", "tools: [code_interpreter]")
    table = team.write("sales.csv", "day,sales\n1,407\n2,500\n")
    result = agents.pipeline("What is the total of sales?", ["plain", "analyst"], attach=[table])
    assert "907" in result.text
    with pytest.raises(ProjectError, match="cannot read a table"):
        agents.pipeline("What is the total of sales?", ["plain", "front"], attach=[table])


def test_a_question_to_a_missing_release_writes_nothing(team, agents):
    result = team.json("ask", "plain", "Hi", "--released", status=1)
    assert (result["last_error"]["code"], result["conversation_id"]) == ("not_released", None)
    assert all(request.startswith("GET") for request in agents.emulator.requests)
