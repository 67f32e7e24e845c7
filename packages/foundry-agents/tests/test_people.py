"""Groups, a manager's approval, history, erasure, the audit trail and limits."""

import asyncio
import os
import subprocess
import time

import pytest

from foundry_agents import Caller, ProjectError, RunError, hosting
from foundry_agents.hosting import Message
from foundry_agents.testing import Call
from support.projects import AGENTS
from support.servers import document, operation, serve

pytestmark = pytest.mark.anyio

TOOLS = """
import pathlib
from foundry_agents import Caller

def order(total: int, caller: Caller) -> str:
    with pathlib.Path(__file__).with_name("ran").open("a") as log:
        log.write(f"{total} for {caller.id}\\n")
    return "Order 77 is placed."

def cancel() -> str:
    return "Cancelled."

def is_large(total: int) -> bool:
    return total > 100
"""
ADA = Caller("ada", name="Ada", groups=["staff"], token="ada-token-1234567890")
BOB = Caller("bob", groups=["staff"])
MIA = Caller("mia", groups=["Managers"])
LARGE = Call("order", {"total": 900})
RULE = "{when: 'tools.shop:is_large', by: managers}"


@pytest.fixture
def shop(wired):
    wired.write("tools/shop.py", TOOLS)
    wired.write("tools/ran", "")
    wired.agent(
        "buyer",
        "for: [staff]",
        "tools:",
        f"  - {{function: 'tools.shop:order', approval: {RULE}}}",
        "  - {function: 'tools.shop:cancel', approval: always}",
        "  - code_interpreter",
    )
    wired.agent("front", "tools: [agent: buyer]")
    wired.agent("plain", "tools: []")
    wired.ran = lambda: wired.read("tools/ran").splitlines()
    return wired


@pytest.fixture
async def foundry(shop, agents):
    async with agents.session() as opened:
        yield opened


async def request(foundry, agents, *later, agent="buyer", caller=ADA):
    delegation = [Call("ask_buyer", {"question": "Order it"})] if agent == "front" else []
    model = agents.script(*delegation, LARGE, *later)
    result = await foundry.ask(agent, "My private plan: order it", caller=caller)
    assert [(call.name, call.by) for call in result.pending] == [("order", "managers")]
    return result.conversation_id, model


async def events(foundry):
    return [(entry.event, entry.caller, entry.by) for entry in await foundry.records.audit()]


async def everything_stored(foundry):
    store = foundry.connection.store
    return {name: str((await store.read(name)).value) for name in await store.names("")}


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


async def test_without_an_audit_entry_nothing_runs(shop, agents, foundry):
    id, _ = await request(foundry, agents, "Done.")
    agents.faults.inject("unauthorized", path="PUT /state/audit/", times=2)
    refused = await foundry.resume(id, approve=True, caller=MIA)
    assert (refused.last_error.code, shop.ran()) == ("audit_failed", [])
    assert (await foundry.resume(id, approve=True, caller=MIA)).status == "completed"
    assert [event for event, *_ in await events(foundry)] == ["requested", "approved", "ran"]


async def test_erasing_waits_for_the_audit_trail(shop, agents, foundry):
    await request(foundry, agents)
    agents.faults.inject("unauthorized", path="PUT /state/audit/", times=2)
    with pytest.raises(RunError, match="audit_failed"):
        await foundry.records.forget("ada")
    assert len((await foundry.records.forget("ada")).conversations) == 1
    assert [event for event, *_ in await events(foundry)] == ["requested", "denied"]


async def test_values_too_large_for_a_listing_are_listed_all_the_same(shop, agents, foundry):
    long = Caller("a" * 10_000, groups=["staff"])
    await request(foundry, agents, caller=long)
    records = foundry.records
    for found in (records.conversations(long.id), records.audit(), records.usage()):
        assert [one.caller for one in await found] == [long.id]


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


async def test_history_has_what_really_happened(shop, agents, foundry):
    agents.script("One.", "Half an answer.", "Other.")
    id = (await foundry.ask("plain", "First\nquestion", caller=ADA)).conversation_id
    agents.faults.inject("cut_stream")
    await foundry.ask("plain", "Second", conversation=id, caller=ADA)
    other = (await foundry.ask("plain", "Newer", caller=ADA)).conversation_id
    await hosting.rate(foundry, id, ADA, "down", turn=0)

    listed = await hosting.list_conversations(foundry, ADA)
    assert [(c.id, c.title, c.feedback) for c in listed] == [
        (other, "Newer", None),
        (id, "First question", "down"),
    ]
    good, cut = (await hosting.read_conversation(foundry, id, ADA)).turns
    assert (good.text, good.feedback) == ("One.", "down")
    assert (cut.status, cut.error.code, cut.text) == ("failed", "stream_cut", "Half an answer.")


async def test_a_first_question_with_a_table_and_no_caller_is_recorded_to_its_end(
    shop, agents, foundry
):
    shop.agent("analyst", "tools: [code_interpreter]")
    agents.script("One row.")
    asked = await foundry.ask("analyst", "How many?", attach=[shop.write("t.csv", "a\n1")])
    (turn,) = (await foundry.records.read(asked.conversation_id)).turns
    assert (turn.status, turn.text) == ("completed", "One row.")


async def test_history_keeps_no_text_that_the_filter_stopped(shop, agents, foundry, monkeypatch):
    def cut(response, headers):  # the emulator filters only questions
        raise RunError("content_filter", "The answer was cut.")

    monkeypatch.setattr("foundry_agents.run.stream._raise_unless_completed", cut)
    agents.script("Something harmful.")
    id = (await foundry.ask("plain", "Hi", caller=ADA)).conversation_id
    (turn,) = (await hosting.read_conversation(foundry, id, ADA)).turns
    assert (turn.error.code, turn.text) == ("content_filter", "")


@pytest.mark.parametrize("released", [False, True])
async def test_an_agent_file_caps_an_answers_length(shop, agents, foundry, released):
    shop.agent("plain", "tools: []", "max_output_tokens: 16")
    await foundry.releases.apply()
    agents.script("Word " * 100)
    async with agents.session(released=released) as app:
        reply = await hosting.reply_to(app, "plain", Message(question="Hi"), ADA)
    assert reply.error.code == "incomplete"
    assert [row.output_tokens for row in await foundry.records.usage()] == [16]


async def test_an_adopted_conversation_keeps_its_first_turn(shop, agents, foundry):
    agents.script("One.", "Two.", "Three.")
    id = (await foundry.ask("plain", "First")).conversation_id
    await foundry.ask("plain", "Second", conversation=id)
    await foundry.ask("plain", "Third", conversation=id, caller=ADA)
    turns = (await hosting.read_conversation(foundry, id, ADA)).turns
    assert [turn.text for turn in turns] == ["One.", "Two.", "Three."]
    assert [c.caller for c in await foundry.records.conversations()] == ["ada"]


async def test_a_turn_that_is_read_from_foundry_has_its_secrets_masked(shop, agents):
    key = "k3y-9f86d081884c7d65"
    shop.write(".env", shop.read(".env") + f"\nSHOP_KEY={key}\n")
    agents.script(f"The API echoed {key}.", "Two.")
    async with agents.session() as foundry:
        first = await foundry.ask("plain", f"Try {key}")  # with no caller, it writes no record
        await foundry.ask("plain", "Second", conversation=first.conversation_id, caller=ADA)
        turn, _ = (await hosting.read_conversation(foundry, first.conversation_id, ADA)).turns
        assert (turn.question, turn.text) == ("Try ***", "The API echoed ***.")
        assert key not in str(await everything_stored(foundry))


async def test_erasing_keeps_a_link_that_now_leads_to_another_conversation(shop, agents, foundry):
    old = await foundry.ask("plain", "Hi", caller=ADA, link="thread")
    new = await foundry.ask("plain", "Hi", caller=ADA, link="thread")
    await foundry.delete_conversation(old.conversation_id)
    assert await foundry.records.linked(ADA, "thread") == new.conversation_id
    await foundry.delete_conversation(new.conversation_id)
    assert await foundry.records.linked(ADA, "thread") is None


async def test_forgetting_one_person_brings_back_nothing_of_another(shop, agents, foundry):
    id = (await foundry.ask("plain", "Private", caller=BOB)).conversation_id
    agents.faults.inject("unauthorized", path="DELETE /state/conversations/")
    with pytest.raises(RunError):
        await hosting.delete_conversation(foundry, id, BOB)
    assert (await foundry.records.forget("ada")).conversations == []
    assert await hosting.list_conversations(foundry, BOB) == []
    assert (await foundry.records.forget("bob")).conversations == [id]


async def test_forgetting_a_person_leaves_only_the_trail_and_usage(shop, agents, foundry):
    table = shop.write("t.csv", "a\n1")
    write = Call("code_interpreter", {"code": "open('/mnt/data/a.csv', 'w').write('a')"})
    agents.script(write, "[a](sandbox:/mnt/data/a.csv)")
    made = await foundry.ask("buyer", "My private table", caller=ADA, attach=[table])
    id, _ = await request(foundry, agents, "Hi.", agent="front")
    bobs = (await foundry.ask("plain", "Hi", caller=BOB)).conversation_id
    assert ADA.token not in str(await everything_stored(foundry))

    done = await foundry.records.forget("ada")
    assert sorted(done.conversations) == sorted([made.conversation_id, id])
    stored = await everything_stored(foundry)
    assert {name.split("/")[0] for name in stored if bobs not in name} == {"audit", "usage"}
    assert "private" not in str(stored)
    emulated = agents.emulator.store
    assert [emulated.conversations.count(), emulated.responses.count()] == [1, 1]
    assert emulated.files.count() == 0
    with pytest.raises(RunError):
        await foundry.download(made.files[0])
    assert (await events(foundry))[-1] == ("denied", "ada", None)


async def test_forgetting_by_age_finds_conversations_with_no_caller(shop, agents):
    async with agents.session() as foundry:
        await foundry.ask("plain", "Hi")
        await foundry.ask("plain", "Hi", caller=ADA)
    async with agents.session() as foundry:
        assert (await foundry.records.forget(older_than_days=1)).conversations == []
        assert len((await foundry.records.forget(older_than_days=0)).conversations) == 2
        assert (await foundry.records.forget(older_than_days=0, confirm=False)).kept == []
    assert agents.emulator.store.conversations.count() == 0


async def test_usage_has_delegates_failures_and_nobody(shop, agents):
    agents.script(Call("ask_buyer", {"question": "Go"}), "Fine.", "Cut.", "Hi.")
    async with agents.session() as foundry:
        agents.faults.inject("cut_stream", skip=2)
        failed = await foundry.ask("front", "Go", caller=ADA)
        plain = await foundry.ask("plain", "Hi")
    async with agents.session() as foundry:
        rows = await foundry.records.usage()
    assert [(r.caller, r.agent) for r in rows] == [
        (None, "plain"),
        ("ada", "buyer"),
        ("ada", "front"),
    ]
    tokens = [row.input_tokens + row.output_tokens for row in rows]
    assert (tokens[0], sum(tokens[1:])) == (plain.usage.total_tokens, failed.usage.total_tokens)


@pytest.mark.parametrize("days", [0, -1, 1.5, 10**9])
async def test_a_number_of_days_that_cannot_be_listed_is_refused(foundry, days):
    for listing in (foundry.records.audit, foundry.records.usage):
        with pytest.raises(ProjectError, match="from 1 to 3,650"):
            await listing(days)


async def test_a_question_makes_four_writes(shop, agents, foundry):
    sent = agents.emulator.store_requests
    id = None
    for _ in ("a first question", "a later one"):
        sent.clear()
        id = (await foundry.ask("plain", "Hi", conversation=id, caller=ADA)).conversation_id
        kinds = [line.split("/")[2] for line in sent if line.startswith("PUT ")]
        assert sorted(kinds) == ["callers", "conversations", "conversations", "usage"]


@pytest.mark.slow
async def test_questions_at_once_are_all_counted(shop, agents, foundry):
    results = await asyncio.gather(*(foundry.ask("plain", "Hi", caller=ADA) for _ in range(30)))
    (row,) = await foundry.records.usage(days=1)
    assert row.input_tokens == sum(result.usage.input_tokens for result in results)


async def test_the_daily_limit_holds_across_instances(shop, agents):
    limit = "[tool.foundry]\ndaily-tokens-per-caller = 1\n"
    shop.write("pyproject.toml", shop.read("pyproject.toml") + limit)
    async with agents.session() as one, agents.session() as other:
        id = (await one.ask("plain", "Hi", caller=ADA)).conversation_id
        for conversation in (None, id):
            refused = await other.ask("plain", "Hi", conversation=conversation, caller=ADA)
            assert refused.last_error.code == "over_limit"
            assert "00:00 UTC" in refused.last_error.message
        assert (await other.ask("plain", "Hi", caller=BOB)).status == "completed"


def test_a_callers_id_cannot_add_a_line_to_the_list_of_approvals(shop, agents):
    agents.script(Call("cancel", {}))
    caller = "ada\nNothing waits.\n"
    shop.cli("ask", "buyer", "Cancel", "--caller", caller, "--group", "staff", status=3)
    lines = shop.cli("approvals").stdout.strip().splitlines()
    assert "Nothing waits." not in lines
    assert lines[-1].startswith("uv run agents approve ")


def test_the_commands(shop, agents):
    agents.script(LARGE, "Placed.")
    ada = ("--caller", "ada", "--group", "staff")
    mia = ("--caller", "mia", "--group", "managers")
    assert (
        "Someone else in managers" in shop.cli("ask", "buyer", "Order\x1b", *ada, status=3).stdout
    )
    assert shop.json("approvals", *ada) == {"pending": []}
    (waiting,) = shop.json("approvals", *mia)["pending"]
    assert {"conversation", "agent", "caller", "calls"} <= waiting.keys()
    assert f"approve {waiting['conversation']} --call" in shop.cli("approvals").stdout
    assert "has run" in shop.cli("approve", waiting["conversation"], *mia).stdout

    entries = shop.json("audit")["entries"]
    assert [entry["event"] for entry in entries] == ["requested", "approved", "ran"]
    assert entries[-1]["arguments"] == {"total": 900}
    assert shop.json("usage")["usage"][0]["caller"] == "ada"
    assert shop.json("conversations", "--caller", "ada")["conversations"][0]["agent"] == "buyer"
    for command in ("audit", "usage", "conversations"):
        assert "ada" in shop.cli(command).stdout
    assert "--yes" in shop.cli("forget", "--caller", "ada", status=2).stderr
    assert "Erased 1 conversation" in shop.cli("forget", "--caller", "ada", "--yes").stdout
    assert shop.json("conversations") == {"conversations": []}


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
