"""Who may ask, see and decide: groups, and a manager's approval."""

import os
import subprocess
import time

import pytest

from foundry_agents import Caller, ProjectError, RunError, hosting
from foundry_agents.hosting import Message
from foundry_agents.testing import Call
from support.projects import AGENTS
from support.servers import document, operation, serve
from support.staff import ADA, BOB, LARGE, MIA, RULE, events, everything_stored, request, write_shop

pytestmark = pytest.mark.anyio


@pytest.fixture
def shop(wired):
    return write_shop(wired)


@pytest.fixture
async def foundry(shop, agents):
    async with agents.session() as opened:
        yield opened


async def decision(foundry, id, calls, caller, approve):
    message = Message(conversation=id, approve=approve, calls=calls)
    reply = await hosting.reply_to(foundry, "buyer", message, caller)
    return reply.error.code if reply.error else "ok"


ENTRY_POINTS = {
    # The outcome for the owner, a stranger, a manager and nobody.
    "go on": ["ok", "not_found", "not_allowed", "not_allowed"],
    "approve": ["not_allowed", "not_allowed", "ok", "not_allowed"],
    "deny": ["ok", "not_allowed", "ok", "not_allowed"],
    "read": ["ok", "not_found", "not_found", "not_found"],
    "rate": ["ok", "not_found", "not_found", "not_found"],
    "download": ["ok", "not_found", "not_found", "not_found"],
    "delete": ["ok", "not_found", "not_found", "not_found"],
    "history": ["ok", "empty", "empty", "empty"],
    "own requests": ["ok", "empty", "empty", "empty"],
    "inbox": ["empty", "empty", "ok", "empty"],
    "agents": ["ok", "ok", "empty", "empty"],
}


@pytest.mark.parametrize("entry", ENTRY_POINTS)
async def test_every_entry_point_for_every_kind_of_person(shop, agents, foundry, entry):
    write = Call("code_interpreter", {"code": "open('/mnt/data/a.csv', 'w').write('a')"})
    outcomes = []
    for caller in (ADA, BOB, MIA, None):
        model = agents.script(write, "[a](sandbox:/mnt/data/a.csv)", LARGE)
        first = await foundry.ask("buyer", "Make a file", caller=ADA)
        id = first.conversation_id
        calls = [(await foundry.ask("buyer", "Order", conversation=id, caller=ADA)).pending[0].id]
        model.turns.append("Fine.")

        async def go_on(caller=caller, id=id):
            message = Message(question="And?", conversation=id)
            reply = await hosting.reply_to(foundry, "buyer", message, caller)
            return reply.error.code if reply.error else "ok"

        async def buyer_is_listed(caller=caller):
            return [a for a in await hosting.agents_for(foundry, caller) if a.name == "buyer"]

        attempts = {
            "go on": (go_on,),
            "approve": (decision, foundry, id, calls, caller, True),
            "deny": (decision, foundry, id, calls, caller, False),
            "read": (hosting.read_conversation, foundry, id, caller),
            "rate": (hosting.rate, foundry, id, caller, "up"),
            "download": (hosting.download, foundry, id, first.files[0].file_id, caller),
            "delete": (hosting.delete_conversation, foundry, id, caller),
            "history": (hosting.list_conversations, foundry, caller),
            "own requests": (hosting.own_requests, foundry, caller),
            "inbox": (hosting.inbox, foundry, caller),
            "agents": (buyer_is_listed,),
        }
        function, *arguments = attempts[entry]
        try:
            got = await function(*arguments)
        except RunError as error:
            got = error.code
        outcomes.append("empty" if got == [] else got if isinstance(got, str) else "ok")
        model.turns.clear()
    assert outcomes == ENTRY_POINTS[entry]
    assert shop.ran() == (["900 for ada"] if entry == "approve" else [])


@pytest.mark.parametrize("released", [False, True])
async def test_an_agent_is_kept_to_its_groups(shop, agents, foundry, released):
    await foundry.releases.apply()
    agents.script(Call("ask_buyer", {"question": "Go"}), "I may not.")
    async with agents.session(released=released) as app:
        refused = [
            await app.ask("buyer", "Hi", caller=MIA),
            await app.ask("buyer", "Hi"),
            await app.pipeline("Hi", ["plain", "buyer", "plain"], caller=MIA, keep_going=True),
        ]
        assert [result.last_error.code for result in refused] == ["not_allowed"] * 3
        assert agents.emulator.store.conversations.count() == 0
        through = await app.ask("front", "Hi", caller=MIA)
    assert through.tool_calls[0].delegate.last_error.code == "not_allowed"


@pytest.mark.parametrize("blank", [" ", "\\u001c"])
async def test_a_blank_question_is_no_message(blank):
    assert Message.parse(f'{{"question": "{blank}"}}'.encode()) is None


async def test_a_small_order_does_not_wait(shop, agents, foundry):
    agents.script(Call("order", {"total": 5}), "Done.")
    assert (await foundry.ask("buyer", "Order", caller=ADA)).text == "Done."
    assert shop.ran() == ["5 for ada"]


@pytest.mark.parametrize("agent", ["buyer", "front"])
async def test_a_manager_decides_and_sees_only_the_call(shop, agents, foundry, agent):
    answers = ["Private answer."] * (2 if agent == "front" else 1)
    id, _ = await request(foundry, agents, *answers, agent=agent)
    (waiting,) = await hosting.inbox(foundry, MIA)
    assert (waiting.conversation, waiting.agent, waiting.caller) == (id, agent, "ada")
    assert waiting.calls[0].arguments == {"total": 900}

    heard = []
    result = await foundry.resume(id, approve=True, caller=MIA, on_event=heard.append)
    assert result.text == "order was approved, and has run."
    for private in ("Private", "private", "Order 77"):
        assert private not in f"{waiting} {result} {heard}"
    assert shop.ran() == ["900 for ada"]
    assert await hosting.inbox(foundry, MIA) == []
    assert await foundry.connection.store.names("inbox/") == []

    asked, answered = (await hosting.read_conversation(foundry, id, ADA)).turns
    assert (asked.calls[0].state, asked.calls[0].decided_by) == ("done", "mia")
    assert (answered.question, answered.text) == ("", "Private answer.")
    steps = [("requested", "ada", None), ("approved", "ada", "mia"), ("ran", "ada", "mia")]
    assert await events(foundry) == steps
    assert (
        await foundry.resume(id, approve=False, caller=MIA)
    ).last_error.code == "nothing_pending"


async def test_a_manager_cannot_approve_their_own_request(shop, agents, foundry):
    boss = Caller("boss", groups=["staff", "managers"])
    id, _ = await request(foundry, agents, caller=boss)
    assert await foundry.records.approvals(boss) == []
    for same in (boss, Caller("Boss ", groups=boss.groups)):
        assert await hosting.inbox(foundry, same) == []
        refused = await foundry.resume(id, approve=True, caller=same)
        assert refused.last_error.code == "not_allowed"
    assert shop.ran() == []


async def test_a_request_outlives_further_chat(shop, agents, foundry):
    id, model = await request(foundry, agents, "It waits.", "Placed.", "Yes.")
    await foundry.ask("buyer", "Any news?", conversation=id, caller=ADA)
    assert "waiting for managers" in str(model.prompts[-1].messages)
    await foundry.resume(id, approve=True, caller=MIA)
    await foundry.ask("buyer", "And now?", conversation=id, caller=ADA)
    assert "Order 77" in str(model.prompts[-1].messages)
    assert shop.ran() == ["900 for ada"]


async def test_a_denial_has_a_reason(shop, agents, foundry):
    id, model = await request(foundry, agents, "Sorry.")
    await foundry.resume(id, approve=False, caller=MIA, reason="Over budget.")
    assert "Over budget." in model.prompts[-1].messages[-1]["content"]
    assert (await foundry.records.audit())[-1].reason == "Over budget."
    assert (await events(foundry))[-1] == ("denied", "ada", "mia")


async def test_the_requester_can_withdraw(shop, agents, foundry):
    id, _ = await request(foundry, agents, "Withdrawn.")
    assert (await foundry.resume(id, approve=False, caller=ADA)).text == "Withdrawn."
    assert "withdrew" in (await foundry.resume(id, approve=True, caller=MIA)).last_error.message
    assert shop.ran() == []


async def test_a_request_expires(shop, agents, foundry, monkeypatch):
    id, _ = await request(foundry, agents)
    (waiting,) = await hosting.inbox(foundry, MIA)
    later = time.time() + 8 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert "expired" in (await foundry.resume(id, approve=True, caller=MIA)).last_error.message
    assert await hosting.inbox(foundry, MIA) == []
    assert (await events(foundry))[-1] == ("denied", "ada", None)
    assert (await foundry.records.audit())[-1].time == waiting.expires
    assert [entry.event for entry in await foundry.records.audit(days=2)] == ["denied"]
    assert shop.ran() == []


async def test_each_call_of_a_response_has_its_own_decider(shop, agents, foundry):
    agents.script([LARGE, Call("cancel")], "Both done.")
    id = (await foundry.ask("buyer", "Go", caller=ADA)).conversation_id
    own = await foundry.resume(id, approve=True, caller=ADA)
    assert ([call.name for call in own.pending], shop.ran()) == (["order"], [])
    theirs = await foundry.resume(id, approve=True, caller=MIA)
    assert [call.name for call in theirs.tool_calls] == ["order"]
    assert shop.ran() == ["900 for ada"]


async def test_an_approved_call_runs_once_the_requester_moves_on_from_their_own(
    shop, agents, foundry
):
    model = agents.script([LARGE, Call("cancel")], "It is ordered.")
    id = (await foundry.ask("buyer", "Go", caller=ADA)).conversation_id
    await foundry.resume(id, approve=True, caller=MIA)
    await foundry.ask("buyer", "Any news?", conversation=id, caller=ADA)
    assert shop.ran() == ["900 for ada"]
    told = str(model.prompts[-1].messages)
    assert ("Order 77" in told, "moved on" in told, "Cancelled." in told) == (True, True, False)


async def test_denying_an_own_call_is_private_and_withdraws_nothing(shop, agents, foundry):
    agents.script([LARGE, Call("cancel")], "Ordered.")
    asked = await foundry.ask("buyer", "Go", caller=ADA)
    id, own = asked.conversation_id, [asked.pending[1].id]
    denied = await foundry.resume(id, approve=False, calls=own, reason="Private.", caller=ADA)
    assert [call.name for call in denied.pending] == ["order"]
    await foundry.resume(id, approve=True, caller=MIA)
    late = await foundry.resume(id, approve=True, caller=MIA)
    assert late.last_error.message == "This decision did nothing. order was approved, and has run."


async def test_a_repeat_is_held_against_the_deciders_own_call(shop, agents, foundry):
    agents.script([LARGE, Call("cancel")], "Ordered.")
    asked = await foundry.ask("buyer", "Go", caller=ADA)
    id = asked.conversation_id
    await foundry.resume(id, approve=False, calls=[asked.pending[1].id], caller=ADA)
    agents.faults.inject("unauthorized", path="PUT /state/audit/", times=2)
    assert (await foundry.resume(id, approve=True, caller=MIA)).last_error.code == "audit_failed"

    denial = await foundry.resume(id, approve=False, caller=Caller("max", groups=MIA.groups))
    assert (denial.status, shop.ran()) == ("failed", [])
    assert denial.last_error.message.endswith("order was approved, and has not started.")
    assert (await foundry.resume(id, approve=True, caller=MIA)).status == "completed"
    assert shop.ran() == ["900 for ada"]


async def test_a_pipeline_with_no_caller_keeps_the_steps_before_its_wait(shop, agents, foundry):
    shop.agent("clerk", "tools: [{function: 'tools.shop:cancel', approval: always}]")
    agents.script("One.", Call("cancel"))
    id = (await foundry.pipeline("Go", ["plain", "clerk"])).conversation_id
    first, second = (await foundry.records.read(id)).turns
    assert (first.question, first.text, second.status) == ("Go", "One.", "needs_approval")
    assert [line.title for line in await foundry.records.conversations()] == ["Go"]


async def test_a_pipeline_waits_for_a_manager(shop, agents, foundry):
    agents.script("Private first.", LARGE, "It waits.", "Private second.", "Private third.")
    asked = await foundry.pipeline("Go", ["plain", "buyer", "buyer"], caller=ADA)
    id = asked.conversation_id
    await foundry.ask("plain", "Any news?", conversation=id, caller=ADA)
    heard = []
    decided = await foundry.resume(id, approve=True, caller=MIA, on_event=heard.append)
    assert (decided.status, shop.ran()) == ("completed", ["900 for ada"])
    assert "Private" not in f"{decided} {heard}"
    turns = (await hosting.read_conversation(foundry, id, ADA)).turns
    assert [turn.text for turn in turns[-2:]] == ["Private second.", "Private third."]
    assert {row.caller for row in await foundry.records.usage()} == {"ada"}


@pytest.mark.parametrize("answer", ["Ordered.", " "], ids=["answers", "fails"])
async def test_a_pipeline_that_goes_on_denies_none_of_the_requesters_calls(
    shop, agents, foundry, answer
):
    agents.script(LARGE, Call("cancel"), answer, "Last step.")
    asked = await foundry.pipeline("Go", ["buyer", "plain"], keep_going=True, caller=ADA)
    id = asked.conversation_id
    own = (await foundry.ask("buyer", "Cancel the old one", conversation=id, caller=ADA)).pending
    decided = await foundry.resume(id, approve=True, caller=MIA, whole_result=True)
    assert decided.steps[-1].text == "Last step."
    assert [waiting.calls for waiting in await hosting.own_requests(foundry, ADA)] == [own]


@pytest.fixture
def api(shop):
    """The agent `clerk` posts to it as the user, once a manager has approved."""
    shop.write("api.json", document({"/orders": {"post": operation("order")}}))
    with serve(lambda request, body: {"sent": request.headers["authorization"]}) as server:
        keys = f"server: '{server.url}', called_by: app, auth: caller, approval: {{by: managers}}"
        shop.agent("clerk", f"tools: [{{openapi: api.json, {keys}}}]")
        shop.agent("front", "tools: [agent: clerk]")
        yield server


async def approved_without_a_token(foundry, agents, *later, agent="clerk"):
    delegation = [Call("ask_clerk", {"question": "Order it"})] if agent == "front" else []
    model = agents.script(*delegation, Call("shop_order"), *later)
    id = (await foundry.ask(agent, "Order", caller=ADA)).conversation_id
    mia = Caller("mia", groups=MIA.groups, token="mia-token-1234567890")
    assert "returns, signed in" in (await foundry.resume(id, approve=True, caller=mia)).text
    return id, model


@pytest.mark.parametrize("agent", ["clerk", "front"])
@pytest.mark.parametrize("returns_with", ["a question", "a decision"])
async def test_a_call_that_needs_a_token_runs_when_the_requester_returns(
    agents, api, foundry, agent, returns_with
):
    later = ["Not yet."] + ["Done."] * (2 if agent == "front" else 1)
    id, model = await approved_without_a_token(foundry, agents, *later, agent=agent)
    await foundry.resume(id, approve=True, caller=MIA)
    await foundry.ask(agent, "Well?", conversation=id, caller=Caller("ada"))
    assert api.seen == []

    back = Caller("ada", token="new-token-1234567890")
    if returns_with == "a question":
        result = await foundry.ask(agent, "Well?", conversation=id, caller=back)
    else:
        result = await foundry.resume(id, approve=True, caller=back)
    await foundry.resume(id, approve=True, caller=back)
    assert result.text == "Done."
    assert [sent.headers["authorization"] for sent in api.seen] == [f"Bearer {back.token}"]
    assert "token-123" not in f"{await everything_stored(foundry)} {model.prompts} {result}"
    steps = [("requested", "ada", None), ("approved", "ada", "mia"), ("ran", "ada", "mia")]
    assert await events(foundry) == steps


async def test_a_call_that_waits_for_a_token_can_be_withdrawn(agents, api, foundry):
    id, _ = await approved_without_a_token(foundry, agents, "Withdrawn.", "Hello.")
    await foundry.resume(id, approve=False, reason="Too dear.", caller=ADA)
    await foundry.ask("clerk", "Hi", conversation=id, caller=ADA)
    assert api.seen == []
    assert (await events(foundry))[1:] == [("approved", "ada", "mia"), ("denied", "ada", "ada")]
    (call,) = (await hosting.read_conversation(foundry, id, ADA)).turns[0].calls
    assert (call.state, call.decided_by, call.reason) == ("denied", "ada", "Too dear.")


async def test_a_groups_call_can_be_withdrawn_alone_beside_one_that_needs_a_token(
    shop, agents, api, foundry
):
    own = f"server: '{api.url}', called_by: app, auth: caller, name: own"
    shop.edit("agents/clerk.agent.md", "tools: [", f"tools: [{{openapi: api.json, {own}}}, ")
    agents.script([Call("own_order"), Call("shop_order")], "One is ordered.")
    asked = await foundry.ask("clerk", "Order", caller=ADA)
    mine, theirs = (call.id for call in asked.pending)
    await foundry.resume(asked.conversation_id, approve=True, calls=[mine], caller=ADA)
    result = await foundry.resume(asked.conversation_id, approve=False, calls=[theirs], caller=ADA)
    assert (result.text, len(api.seen)) == ("One is ordered.", 1)


async def test_an_app_is_told_of_a_request_that_arises_before_a_question(shop, agents, api):
    told = []
    async with agents.session(on_approval=told.append) as foundry:
        id, _ = await approved_without_a_token(foundry, agents, "It waits again.")
        shop.edit("agents/clerk.agent.md", "managers", "directors")
        await foundry.ask("clerk", "Well?", conversation=id, caller=ADA)
    assert ([news.calls[0].by for news in told], api.seen) == (["managers", "directors"], [])


async def test_of_two_requests_a_decision_must_name_one(shop, agents, foundry):
    id, _ = await request(foundry, agents, Call("order", {"total": 800}), "Done.")
    second = await foundry.ask("buyer", "Another", conversation=id, caller=ADA)
    unnamed = await foundry.resume(id, approve=True, caller=MIA)
    assert unnamed.last_error.code == "ambiguous_decision"
    assert hosting.Reply.of(unnamed).http_status == 400
    await foundry.resume(id, approve=True, caller=MIA, calls=[second.pending[0].id])
    assert shop.ran() == ["800 for ada"]
    assert len(await hosting.inbox(foundry, MIA)) == 1


async def test_a_rule_that_has_become_stricter_holds(shop, agents, foundry):
    whole = shop.read("agents/buyer.agent.md")
    shop.edit("agents/buyer.agent.md", RULE, "always")
    agents.script(LARGE, "Done.")
    id = (await foundry.ask("buyer", "Go", caller=ADA)).conversation_id
    shop.write("agents/buyer.agent.md", whole)
    assert (await foundry.resume(id, approve=True, caller=ADA)).pending[0].by == "managers"
    assert shop.ran() == []
    await foundry.resume(id, approve=True, caller=MIA)
    assert [(event, by) for event, _, by in await events(foundry)] == [
        ("requested", None),
        ("approved", "ada"),
        ("requested", None),
        ("approved", "mia"),
        ("ran", "mia"),
    ]


async def test_a_manager_is_told_when_a_call_now_needs_another_group(shop, agents, foundry):
    id, _ = await request(foundry, agents)
    shop.edit("agents/buyer.agent.md", "managers", "directors")
    result = await foundry.resume(id, approve=True, caller=MIA)
    assert result.text == "The agent's rules have changed, so this waits for another decision."
    assert shop.ran() == []


@pytest.mark.parametrize("agent", ["buyer", "front"])
async def test_the_model_learns_that_a_call_whose_wait_was_not_stored_is_off(
    shop, agents, foundry, agent
):
    def refuse_the_next_write(event):  # a delegate's own wait has been stored by then
        if (event.type, event.agent) == ("tool_finished", "front"):
            agents.faults.inject("unauthorized", path="PUT /state/conversations")

    delegation = [Call("ask_buyer", {"question": "Order it"})] if agent == "front" else []
    model = agents.script(*delegation, LARGE, "It is off.")
    if agent == "buyer":
        agents.faults.inject("unauthorized", path="PUT /state/inbox/group")
    failed = await foundry.ask(agent, "Order", caller=ADA, on_event=refuse_the_next_write)
    id = failed.conversation_id
    (turn,) = (await hosting.read_conversation(foundry, id, ADA)).turns
    assert (failed.status, turn.status) == ("failed", "failed")
    assert [call.state for call in turn.calls] == ["denied"]

    await foundry.ask(agent, "Well?", conversation=id, caller=ADA)
    assert "ended before anyone could decide" in model.prompts[-1].messages[-2]["content"]
    assert (await hosting.inbox(foundry, MIA), shop.ran()) == ([], [])


async def test_a_delegates_request_that_is_left_behind_ends_in_the_trail(shop, agents, foundry):
    def hang_up(event):
        if (event.type, event.agent) == ("tool_finished", "front"):
            raise ConnectionResetError

    agents.script(Call("ask_buyer", {"question": "Order it"}), LARGE)
    with pytest.raises(ConnectionResetError):
        await foundry.ask("front", "Go", caller=ADA, on_event=hang_up)
    assert await hosting.inbox(foundry, MIA) == []
    assert await events(foundry) == [("requested", "ada", None), ("denied", "ada", None)]


@pytest.mark.parametrize(
    "caller",
    [Caller("\ud800"), Caller("a", name=7), Caller("a", groups=[None]), Caller("a", token=b"t")],
)
async def test_a_caller_that_is_not_text_is_refused(shop, agents, foundry, caller):
    for attempt in (foundry.ask("plain", "Hi", caller=caller), hosting.agents_for(foundry, caller)):
        with pytest.raises(ProjectError, match="valid text"):
            await attempt
    assert agents.emulator.store.conversations.count() == 0


@pytest.mark.parametrize("is_async", [False, True])
async def test_an_app_is_told_of_a_request_once(shop, agents, is_async):
    told = []

    def note(news):
        told.append(news)
        raise OSError("The mail server is down.")

    async def note_later(news):
        note(news)

    async with agents.session(on_approval=note_later if is_async else note) as foundry:
        id, _ = await request(foundry, agents, "Done.", "Done.", agent="front")
        await foundry.resume(id, approve=True, caller=MIA)
    assert [(news.conversation, news.caller_name) for news in told] == [(id, "Ada")]


def test_a_callers_id_cannot_add_a_line_to_the_list_of_approvals(shop, agents):
    agents.script(Call("cancel", {}))
    caller = "ada\nNothing waits.\n"
    shop.cli("ask", "buyer", "Cancel", "--caller", caller, "--group", "staff", status=3)
    lines = shop.cli("approvals").stdout.strip().splitlines()
    assert "Nothing waits." not in lines
    assert lines[-1].startswith("uv run agents approve ")


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("typed", [b"y\n", b"n\n"])
def test_a_terminal_asks_only_about_the_requesters_own_calls(shop, agents, typed):
    agents.script([LARGE, Call("cancel")])
    ours, theirs = os.openpty()
    os.write(ours, typed)
    command = [*AGENTS, "ask", "buyer", "Go", "--caller", "ada", "--group", "staff"]
    ended = subprocess.run(command, cwd=shop.root, stdin=theirs, stdout=theirs, stderr=theirs)
    shown = os.read(ours, 65536).decode()
    assert (ended.returncode, shown.count("[y/N]"), shop.ran()) == (3, 1, [])
    assert "Someone else in managers decides" in shown
