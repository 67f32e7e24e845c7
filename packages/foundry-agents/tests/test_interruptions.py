"""A run that is stopped, overtaken or late leaves nothing behind, and runs nothing unasked."""

import asyncio
import os
import shlex
import signal
import subprocess
import time

import pytest

from foundry_agents import Caller, ProjectError
from foundry_agents.testing import Call, Commentary
from support.conversations import items, roles
from support.projects import AGENTS

TOOLS = """
import asyncio, pathlib, time

def note(text):
    with pathlib.Path(__file__).with_name("ran").open("a") as log:
        log.write(text + "\\n")

def refund() -> str:
    note("refund")
    return "Refunded."

def ship() -> str:
    note("ship")
    return "Shipped."

async def nap() -> str:
    note("nap")
    await asyncio.sleep(20)

def doze() -> str:
    time.sleep(2)

async def give_up() -> str:
    task = asyncio.create_task(asyncio.sleep(20))
    task.cancel()
    await task
"""
WAITS = "  - {function: 'tools.desk:refund', approval: always}"
OTHERS = [f"  - function: tools.desk:{name}" for name in ("ship", "nap", "doze", "give_up")]
DELEGATION = Call("ask_desk", {"question": "Go"})


@pytest.fixture
def desk(wired):
    wired.write("tools/desk.py", TOOLS)
    wired.write("tools/ran", "")
    wired.agent("desk", "tools:", WAITS, *OTHERS)
    wired.agent("front", "tools: [agent: desk, function: 'tools.desk:nap']")
    wired.agent("plain", "tools: []")
    wired.ran = lambda: sorted(wired.read("tools/ran").splitlines())
    return wired


def conversations(agents):
    return agents.emulator.store.conversations.count()


def outputs(http, id):
    return [item["output"] for item in items(http, id) if "output" in item]


def skip_ahead(monkeypatch, seconds):
    """Put the wall clock and the running loop's clock ahead, so that a time limit passes."""
    loop = asyncio.get_running_loop()
    loop_time, wall_time = loop.time, time.time
    monkeypatch.setattr(loop, "time", lambda: loop_time() + seconds)
    monkeypatch.setattr(time, "time", lambda: wall_time() + seconds)


def test_a_call_that_has_come_to_need_consent_is_shown_first(desk, agents):
    agents.script([Call("refund"), Call("ship")], "Done.")
    id = agents.ask("desk", "Go").conversation_id
    desk.agent("desk", "tools:", WAITS, "  - {function: 'tools.desk:ship', approval: always}")
    again = agents.resume(id, approve=True)
    assert ([call.name for call in again.pending], desk.ran()) == (["refund", "ship"], [])
    assert (agents.resume(id, approve=True).text, desk.ran()) == ("Done.", ["refund", "ship"])


@pytest.mark.slow
def test_a_delegates_next_wait_is_not_approved_unseen(desk, agents):
    agents.script(DELEGATION, Call("refund"), Call("refund"), "Twice.", "Done.")
    waiting = agents.ask("front", "Go")
    id = waiting.conversation_id
    decision = {"approve": True, "calls": [waiting.pending[0].id]}
    assert agents.resume(id, **decision).pending[0].id != waiting.pending[0].id
    assert agents.resume(id, **decision).last_error.code == "nothing_pending"
    assert desk.ran() == ["refund"]
    assert agents.resume(id, approve=True).text == "Done."
    assert desk.ran() == ["refund", "refund"]


def test_the_printed_command_decides_only_its_own_wait(desk, agents):
    agents.script(Call("refund"), Call("refund"))
    shown = desk.cli("ask", "desk", "Go", "--caller", 'a "$b"', status=3).stdout
    command = shlex.split(shown.partition("uv run agents ")[2].splitlines()[0])
    desk.cli(*command, status=3)
    assert "nothing_pending" in desk.cli(*command, status=1).stderr
    assert desk.ran() == ["refund"]


@pytest.mark.parametrize("approve", [True, None], ids=["a decision", "a new question"])
def test_a_person_may_think_for_days(desk, agents, http, approve):
    agents.faults.reasoning = True
    agents.script([Call("ship"), Call("refund")], "Done.")
    id = agents.ask("desk", "Go").conversation_id
    assert roles(http, id).count("function_call") == roles(http, id).count("function_call_output")
    agents.faults.clock_offset = 3 * 24 * 3600
    if approve:
        assert agents.resume(id, approve=True).text == "Done."
        assert outputs(http, id)[:2] == ["Refunded.", "Shipped."]
    else:
        assert agents.ask("desk", "No", conversation=id).text == "Done."
        assert all("not approved" in output for output in outputs(http, id)[:2])


def test_a_late_decision_keeps_the_outputs_of_its_round(desk, agents, http):
    desk.agent("front", "tools: [agent: desk, function: 'tools.desk:ship']")
    agents.script([DELEGATION, Call("ship")], Call("refund"), "Refunded.", "Done.")
    id = agents.ask("front", "Go").conversation_id
    agents.faults.clock_offset = 3600
    assert agents.resume(id, approve=True).text == "Done."
    assert outputs(http, id)[:2] == ["Refunded.", "Shipped."]
    assert desk.ran() == ["refund", "ship"]


@pytest.mark.parametrize("origin", ["response_id", "created_by"])
def test_a_repair_keeps_what_leads_up_to_a_call(desk, agents, http, origin):
    agents.faults.reasoning = True
    agents.faults.item_origin = origin
    agents.script([Commentary("One moment."), Call("ship")], "Cut.", "Hello.")
    agents.faults.inject("cut_stream", skip=1)
    id = agents.ask("desk", "Go").conversation_id
    kept = ["user", "reasoning", "assistant", "function_call", "function_call_output"]
    assert roles(http, id) == kept
    assert agents.ask("desk", "Hi", conversation=id).text == "Hello."


def test_a_conversation_outlives_its_container(desk, agents):
    desk.agent("analyst", "tools: [code_interpreter]")
    agents.script(Call("code_interpreter", {"code": "1 + 1"}), "Two.", "Still two.")
    id = agents.ask("analyst", "Add").conversation_id
    agents.faults.inject("expired_container")
    assert agents.ask("analyst", "Sure?", conversation=id).text == "Still two."


@pytest.mark.slow
@pytest.mark.anyio
@pytest.mark.parametrize("caller", [None, Caller("ada")])
async def test_deleting_a_conversation_deletes_its_responses(desk, agents, caller):
    agents.script("Cut.", DELEGATION, Call("refund"), "Refunded.", "Done.", "Bye.")
    async with agents.session() as foundry:
        agents.faults.inject("cut_stream")
        id = (await foundry.ask("front", "My secret", caller=caller)).conversation_id
        await foundry.ask("front", "Go", conversation=id, caller=caller)
        await foundry.resume(id, approve=True, caller=caller)
        other = (await foundry.ask("plain", "Hi")).conversation_id
        assert agents.emulator.store.responses.count() == 4
        for conversation in (id, other):
            await foundry.delete_conversation(conversation)
        assert await foundry.connection.store.names("conversations/") == []
    assert agents.emulator.store.responses.count() == 0
    assert conversations(agents) == 0


@pytest.mark.slow
@pytest.mark.anyio
@pytest.mark.parametrize("seconds", [0, 0.01, 0.03, 0.06, 0.1, 0.2])
async def test_a_decision_runs_to_its_end_whoever_hangs_up(desk, agents, http, seconds):
    agents.script(Call("refund"), "Done.")
    async with agents.session() as foundry:
        id = (await foundry.ask("desk", "Go")).conversation_id
        agents.faults.store_latency = 0.02
        deciding = asyncio.create_task(foundry.resume(id, approve=True))
        await asyncio.sleep(seconds)
        deciding.cancel()
    assert desk.ran() == ["refund"]
    assert roles(http, id)[-1] == "assistant"


def test_a_listener_that_raises_does_not_stop_a_decision(desk, agents, http):
    agents.script(Call("refund"), "Done.")
    id = agents.ask("desk", "Go").conversation_id
    with pytest.raises(ZeroDivisionError):
        agents.resume(id, approve=True, on_event=lambda event: 1 / 0)
    assert desk.ran() == ["refund"]
    assert roles(http, id)[-1] == "assistant"


def test_a_refused_question_leaves_the_wait(desk, agents):
    desk.agent("desk", "tools:", WAITS, "  - code_interpreter")
    tables = [desk.write(f"{number}.csv", "a\n1") for number in range(40)]
    agents.script(Call("refund"), "Done.")
    id = agents.ask("desk", "Go", attach=tables[:1]).conversation_id
    room = len(agents.emulator.model.prompts[0].definition["structured_inputs"])
    with pytest.raises(ProjectError, match="tables attached"):
        agents.ask("desk", "More", conversation=id, attach=tables[1 : room + 1])
    assert agents.resume(id, approve=True).text == "Done."


def test_no_hint_says_to_ask_again_after_a_change_in_an_earlier_step(desk, agents):
    agents.faults.inject("cut_stream")
    agents.script("Cut.", Call("ship"), "Shipped.", "Cut.")
    assert "ask again" in agents.ask("plain", "Go").hint.lower()
    agents.faults.inject("cut_stream", skip=2)
    result = agents.pipeline("Go", ["desk", "plain"])
    assert (result.last_error.code, result.may_have_changed) == ("stream_cut", True)
    assert "ask again" not in (result.hint + result.steps[1].hint).lower()


def test_a_change_before_a_wait_is_remembered(desk, agents):
    agents.script(Call("ship"), Call("refund"), "Cut.")
    id = agents.ask("desk", "Go").conversation_id
    agents.faults.inject("cut_stream")
    result = agents.resume(id, approve=False)
    assert (result.status, result.may_have_changed) == ("failed", True)
    assert "ask again" not in result.hint.lower()


def test_a_pipeline_does_not_skip_a_step_that_still_waits(desk, agents):
    agents.script(Call("refund"))
    id = agents.pipeline("Go", ["desk", "plain"], keep_going=True).conversation_id
    desk.agent("desk", "tools: []")
    steps = agents.resume(id, approve=True).steps
    assert [step.last_error.code for step in steps] == ["missing_function"]


def test_an_error_in_the_project_leaves_no_conversation(desk, agents):
    desk.cli("apply", "desk")
    (desk.root / ".foundry/checkout").unlink(missing_ok=True)
    (desk.root / ".foundry/checkout").mkdir(parents=True)  # so no sandbox can be made
    with pytest.raises(ProjectError, match="cannot be written"):
        agents.ask("plain", "Go")
    assert conversations(agents) == 0

    agents.script(Call("ship"), "Shipped.")
    result = agents.pipeline("Go", ["desk", "plain"])
    assert (result.last_error.code, result.may_have_changed) == ("invalid_project", True)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("in_delegate", "last"),
    [("nap", ("tool_started", "desk")), ("refund", ("tool_finished", "front"))],
    ids=["runs", "waits"],
)
async def test_a_time_out_leaves_no_delegates_conversation(
    desk, agents, monkeypatch, in_delegate, last
):
    def pass_the_limit(event):
        if (event.type, event.agent) == last and not passed:
            passed.append(event)
            skip_ahead(monkeypatch, 15)

    passed = []
    agents.script([DELEGATION, Call("nap")], Call(in_delegate))
    async with agents.session(timeout=15) as foundry:
        result = await foundry.ask("front", "Go", on_event=pass_the_limit)
    assert passed
    assert result.last_error.code == "timeout"
    assert conversations(agents) == 1


@pytest.mark.anyio
async def test_a_time_out_in_a_call_says_that_the_outcome_is_unknown(desk, agents, monkeypatch):
    def pass_the_limit(event):
        if event.type == "tool_started":
            skip_ahead(monkeypatch, 15)

    agents.script(Call("doze"))
    async with agents.session(timeout=15) as foundry:
        result = await foundry.ask("desk", "Go", on_event=pass_the_limit)
    assert result.last_error.code == "timeout"
    assert "outcome is unknown" in result.last_error.message
    assert "outcome is unknown" in result.tool_calls[0].output["error"]


@pytest.mark.anyio
async def test_delegates_with_unsaved_files_go_with_their_conversation(desk, agents):
    desk.agent("analyst", "tools: [code_interpreter]")
    desk.agent("front", "tools: [agent: analyst]")
    code = Call("code_interpreter", {"code": "open('/mnt/data/a.csv', 'w').write('a')"})
    one = [Call("ask_analyst", {"question": "Go"}), code, "[a](sandbox:/mnt/data/a.csv)"]
    agents.script(*one, *one, "Done.")
    async with agents.session() as foundry:
        result = await foundry.ask("front", "Go")
        assert [await foundry.download(file) for file in result.files] == [b"a", b"a"]
        assert conversations(agents) == 3
        await foundry.delete_conversation(result.conversation_id)
    assert conversations(agents) == 0


def test_a_listener_that_raises_leaves_the_real_outputs(desk, agents, http):
    ids = []

    def listen(event):
        if event.type == "agent_started":
            ids.append(event.conversation_id)
        if event.type == "tool_finished":
            raise KeyError("in the listener")

    agents.script([Call("ship"), Call("nap")])
    with pytest.raises(KeyError):
        agents.ask("desk", "Go", on_event=listen)
    shipped, napped = sorted(outputs(http, ids[0]))
    assert (shipped, "unknown" in napped) == ("Shipped.", True)


def test_a_task_that_a_function_cancels_does_not_cancel_the_run(desk, agents):
    agents.script(Call("give_up"), "Sorry.")
    result = agents.ask("desk", "Go")
    assert (result.text, result.tool_calls[0].failed) == ("Sorry.", True)


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT")
def test_chat_keeps_its_conversation_when_the_first_answer_is_stopped(desk, agents):
    model = agents.script(Call("nap"), "Yes.")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A background job passes on that it ignores the signal.
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([*AGENTS, "chat", "desk"], cwd=desk.root, text=True, **pipes) as chat:
        print("Remember 7.", file=chat.stdin, flush=True)
        while not desk.ran():
            assert chat.poll() is None
            time.sleep(0.05)
        chat.send_signal(signal.SIGINT)
        chat.communicate("Do you?\n")
    assert (chat.returncode, conversations(agents)) == (0, 1)
    assert "Remember 7." in str(model.prompts[-1].messages)
