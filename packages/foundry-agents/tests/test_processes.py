"""Separate processes share a conversation, and are killed, overtaken or late."""

import asyncio
import itertools
import threading
import time
from contextlib import ExitStack
from functools import partial

import pytest

from foundry_agents import Caller, Foundry
from foundry_agents.run.request import REPAIR_SECONDS
from foundry_agents.testing import Call
from support.conversations import items
from support.instances import Instance
from support.proxy import at
from support.refund_desk import Clerk, Desk, later, nth

pytestmark = pytest.mark.slow

ADA = Caller("ada")
MIA, MAX = (Caller(id, groups=["managers"]) for id in ("mia", "max"))
RECORD = "PUT /devstoreaccount1/state/conversations"
READ = "GET /devstoreaccount1/state/conversations"
HISTORY = "PUT /devstoreaccount1/state/callers"
PAST_THE_LIMIT = 601  # and past the 10 minutes in which Foundry takes a call's output


@pytest.fixture
def desk(wired, agents):
    return Desk(wired.root, agents).with_payments()


@pytest.fixture
def other():
    with Instance() as instance:
        yield instance


def outputs(http, id):
    return [item["output"] for item in reversed(items(http, id)) if "output" in item]


def newest_conversation(agents):
    return agents.emulator.store.conversations.newest()["id"]


def records(agents, method, *arguments):
    async def call():
        async with agents.session() as foundry:
            return await getattr(foundry.records, method)(*arguments)

    return asyncio.run(call())


def assert_only_trail_and_usage_are_left(agents):
    store = agents.emulator.store
    kinds = {blob.name.split("/")[0] for blob in store.blobs.list("", "", "")}
    assert kinds <= {"audit", "usage"}
    assert [store.conversations.count(), store.responses.count(), store.files.count()] == [0, 0, 0]


def wait_for_approval(agents, kind, order):
    if kind == "pipeline":
        waiting = agents.pipeline(f"refund {order}", ["desk", "plain"], caller=ADA)
    else:
        waiting = agents.ask(kind, f"refund {order}", caller=ADA)
    return waiting.conversation_id, {"approve": True, "calls": [waiting.pending[0].id]}


def test_a_slow_first_run_takes_nothing_from_the_caller_who_joins_it(desk, agents, other):
    hold = desk.write("tools/hold", "")
    other.start(desk.options(), "ask", "desk", "count A1")
    desk.wait_until_run("A1")
    id = newest_conversation(agents)
    table = desk.write("pay.csv", "name,pay\nAda,1")
    joined = agents.ask("desk", "My pay?", conversation=id, caller=ADA, attach=[table])
    assert joined.last_error.code == "conversation_busy"
    hold.unlink()
    assert other.result()["text"] == "Heard: Counted."
    for stranger in (None, "bob"):
        refused = other.run(desk.options(), "ask", "desk", "Hi", conversation=id, caller=stranger)
        assert refused["last_error"]["code"] == "wrong_caller"
    assert agents.ask("desk", "My pay?", conversation=id, caller=ADA).status == "completed"
    assert agents.emulator.store.files.count() == 1


@pytest.mark.parametrize("run", ["first", "later", "owned"])
@pytest.mark.parametrize("is_killed", [False, True], ids=["blocks", "is killed"])
def test_a_running_call_keeps_the_conversation_until_its_time_limit(
    desk, agents, http, other, run, is_killed
):
    caller = ADA if run == "owned" else None
    id = None if run == "first" else agents.ask("desk", "Hi", caller=caller).conversation_id
    hold = desk.write("tools/hold", "")
    options = desk.options(timeout=300)
    other.start(options, "ask", "desk", "count A1", conversation=id, caller=caller and caller.id)
    desk.wait_until_run("A1")
    id = newest_conversation(agents)
    if is_killed:
        other.kill()
    for seconds in (0, 200):
        with later(seconds):
            refused = agents.ask("desk", "Hi", conversation=id, caller=caller)
        assert refused.last_error.code == "conversation_busy"
    hold.unlink()
    assert bool(other.result()) != is_killed
    with later(0 if not is_killed else 301 if run == "later" else PAST_THE_LIMIT):
        assert agents.ask("desk", "Hi", conversation=id, caller=caller).text == "Heard: Hi"
    (output,) = outputs(http, id)
    assert ("outcome is unknown" if is_killed else "Counted.") in output
    assert desk.ran() == ["A1"]


def test_an_outcome_long_after_the_time_limit_is_recorded(desk, agents, http, other):
    id, decision = wait_for_approval(agents, "desk", "A1")
    other.run(desk.options(), "ask", "desk", "Hi")  # so that the time is not spent on imports
    hold = desk.write("tools/hold", "")
    with desk.proxy() as proxy:
        other.start(desk.options(proxy, timeout=2), "resume", id, caller="ada", **decision)
        desk.wait_until_run("A1")
        time.sleep(2 + REPAIR_SECONDS)
        proxy.rule = lambda request: "drop" if time.monotonic() < back_at else None
        back_at = time.monotonic() + 0.2
        hold.unlink()
        assert other.result()["last_error"]["code"] == "timeout"
    assert agents.resume(id, caller=ADA, **decision).text == "Heard: Refunded A1."
    assert desk.ran() == ["A1"]


@pytest.mark.parametrize("fault", ["drop", "lose_answer", "duplicate"])
@pytest.mark.parametrize("write", [1, 2, 3], ids=["decided", "running", "done"])
def test_a_late_approval_survives_a_failed_request(desk, agents, http, other, write, fault):
    id, decision = wait_for_approval(agents, "desk", "A1")
    agents.faults.clock_offset = 3600
    rules = [at(write, fault, "PUT "), at(1, "lose_answer", "POST /api/projects/local/openai/v1/c")]
    with desk.proxy(lambda request: rules[0](request) or rules[1](request)) as proxy:
        done = other.run(desk.options(proxy), "resume", id, caller="ada", **decision)
    assert sum(bool(request.fault) for request in proxy.log) == 2
    assert (done["text"], desk.ran()) == ("Heard: Refunded A1.", ["A1"])
    assert outputs(http, id).count("Refunded A1.") == 1


@pytest.mark.parametrize("kind", ["desk", "front"])
def test_a_decision_that_is_overtaken_leaves_the_rest_to_the_other(desk, agents, http, other, kind):
    id, decision = wait_for_approval(agents, kind, "A1")
    hold = desk.write("tools/hold", "")
    is_stalled = threading.Event()

    def stall():
        is_stalled.set()
        desk.wait_until_run("A1")

    with desk.proxy(at(2, stall, "PUT ")) as proxy, Instance() as slow:
        slow.start(desk.options(proxy), "resume", id, caller="ada", **decision)
        assert is_stalled.wait(60)
        other.start(desk.options(), "resume", id, caller="ada", **decision)
        overtaken = slow.result()
    hold.unlink()
    assert "Refunded A1." in other.result()["text"]
    assert overtaken["last_error"]["code"] == "nothing_pending"
    assert "has started" in overtaken["last_error"]["message"]
    assert desk.ran() == ["A1"]


def approved_for_a_rule_that_has_changed(desk, agents):
    """A manager's process was killed before it ran the call, which now needs a director."""
    id = agents.ask("desk", "pay A1", caller=ADA).conversation_id
    assert not desk.run_until(nth(2, RECORD), "resume", id, approve=True, caller=MIA)
    desk.edit("agents/desk.agent.md", "managers", "directors")
    return id


def test_a_question_does_not_run_a_call_that_another_has_just_made_wait(desk, agents, other):
    def ask_in_between():  # it has read that the call is approved
        agents.ask("desk", "Well?", conversation=id, caller=ADA)

    id = approved_for_a_rule_that_has_changed(desk, agents)
    with desk.proxy(at(2, ask_in_between, READ)) as proxy:
        asked = other.run(desk.options(proxy), "ask", "desk", "So?", conversation=id, caller="ada")
    assert (asked["text"], desk.ran()) == ("Heard: So?", [])
    assert [waiting.calls[0].by for waiting in records(agents, "approvals")] == ["directors"]


def test_an_inbox_that_is_read_as_a_call_comes_to_wait_again_keeps_it(desk, agents, other):
    def read_inbox():  # the name that leads to the call is there, but the record is still old
        assert records(agents, "inbox", director) == []

    director = Caller("dee", groups=["directors"])
    id = approved_for_a_rule_that_has_changed(desk, agents)
    with desk.proxy(at(2, read_inbox, RECORD)) as proxy:
        other.run(desk.options(proxy), "ask", "desk", "So?", conversation=id, caller="ada")
    assert [waiting.conversation for waiting in records(agents, "inbox", director)] == [id]


class Boss(Clerk):
    """Has A1 refunded by `desk` itself, and A2 by way of `front`."""

    async def respond(self, prompt):
        if prompt.messages[-1]["content"] == "Both":
            yield Call("ask_desk", {"question": "refund A1"})
            yield Call("ask_front", {"question": "refund A2"})
        else:
            async for piece in super().respond(prompt):
                yield piece


@pytest.mark.anyio
async def test_a_delegate_does_not_run_a_call_that_another_has_started(desk, agents, other):
    """The late one learns of the other from its write of A1's outcome, and then comes to A2."""
    has_run_a1, has_run_a2, has_learned = (threading.Event() for _ in range(3))

    def late(request):
        if "-front" in request.line:
            has_learned.wait(60)
        elif RECORD in request.line and b"Refunded A1." in request.body:
            has_run_a1.set()
            has_run_a2.wait(60)
        elif "/items" in request.line and not has_learned.is_set():
            has_learned.set()
            return "delay"  # or the end of this delegate would stop the other
        return None

    def overtaking(request):
        if RECORD in request.line and b"Refunded A2." in request.body and not has_run_a2.is_set():
            has_run_a2.set()
            overtaken.update(other.result())

    overtaken = {}
    agents.emulator.model = Boss()
    desk.agent("boss", "tools: [agent: desk, agent: front]")
    async with agents.session() as foundry:
        id = (await foundry.ask("boss", "Both", caller=ADA)).conversation_id
    with desk.proxy(late, hold=10) as first, desk.proxy(overtaking) as second:
        other.start(desk.options(first, timeout=100), "resume", id, approve=True, caller="ada")
        assert has_run_a1.wait(60)
        with later(101):  # by this clock, the lock has expired
            async with Foundry(**desk.options(second)) as foundry:
                done = await foundry.resume(id, approve=True, caller=ADA)
    assert desk.ran() == ["A1", "A2"]
    assert (done.status, overtaken["last_error"]["code"]) == ("completed", "nothing_pending")


@pytest.mark.parametrize("approve", [True, False])
def test_a_delegates_next_call_is_decided_before_the_last_decision_ends(
    desk, agents, other, approve
):
    def decide_in_between():  # the call is in the inbox already
        other.start(desk.options(quick), "resume", id, approve=approve, caller=MIA)
        while not any(r.status == 201 for r in quick.log if RECORD in r.line):
            time.sleep(0.005)

    calls = [Call("refund", {"order": "A1"}), Call("pay", {"order": "A2"})]
    model = agents.script(Call("ask_desk", {"question": "Both"}), *calls, "Settled.", "Done.")
    id = agents.ask("front", "Go", caller=ADA).conversation_id
    rule = at(1, decide_in_between, "/requested-1")
    with desk.proxy() as quick, desk.proxy(rule) as proxy, Instance() as slow:
        first = slow.run(desk.options(proxy), "resume", id, approve=True, caller="ada")
        second = other.result()
    assert desk.ran() == (["A1", "A2"] if approve else ["A1"])
    assert (first["last_error"]["code"], second["last_error"]) == ("conversation_busy", None)
    assert model.prompts[-1].messages[-1]["content"] == "Settled."


def test_a_conversation_has_its_owner_even_if_its_first_write_fails(desk, agents, other):
    with desk.proxy(lambda request: "drop" if b'"holder"' in request.body else None) as proxy:
        failed = other.run(desk.options(proxy), "ask", "plain", "Hi", caller="ada")
    assert failed["last_error"]["code"] == "unreachable"
    refused = agents.ask("plain", "Hi", conversation=failed["conversation_id"])
    assert refused.last_error.code == "wrong_caller"


@pytest.mark.parametrize("kind", ["desk", "front", "pipeline"])
def test_a_question_runs_a_call_that_was_decided_before_a_kill(desk, agents, kind):
    id, decision = wait_for_approval(agents, kind, "A1")
    assert not desk.run_until(nth(2, "PUT "), "resume", id, caller="ada", **decision)
    assert desk.ran() == []
    agent = "desk" if kind == "pipeline" else kind
    assert agents.ask(agent, "Well?", conversation=id, caller=ADA).text == "Heard: Well?"
    assert desk.ran() == ["A1"]
    assert "Refunded A1." in str(desk.model.prompts[-1].messages)


@pytest.mark.parametrize("kind", ["desk", "front", "pipeline"])
@pytest.mark.parametrize("lands", [False, True], ids=["before each request", "after each write"])
def test_a_decision_is_killed_and_repeated(desk, agents, http, kind, lands):
    said = set()
    for number in itertools.count(1):
        order = f"A{number}"
        id, decision = wait_for_approval(agents, kind, order)
        is_fatal = nth(number, "PUT " if lands else "")
        seen = []

        def watch(request, is_fatal=is_fatal, seen=seen):
            seen.append(request)
            return is_fatal(request)

        if desk.run_until(watch, "resume", id, lands=lands, caller="ada", **decision):
            break
        has_started = any(b'"running"' in request.body and request.status for request in seen)
        had_run = order in desk.ran()

        repeat = agents.resume(id, caller=ADA, **decision)
        if not has_started:
            assert not had_run
            assert f"Refunded {order}." in repeat.text
            said.add("taken over")
        elif "outcome is unknown" in repeat.last_error.message:
            said.add("unknown")
        else:
            assert had_run
            assert "was approved, and has run" in repeat.last_error.message
            said.add("has run")

        with later(PAST_THE_LIMIT):
            last = agents.resume(id, caller=ADA, **decision)
            assert last.status == "completed" or last.last_error.code == "nothing_pending"
            assert agents.ask("plain", "Hi", conversation=id, caller=ADA).text == "Heard: Hi"
        assert desk.ran().count(order) == (had_run or not has_started)
        told = outputs(http, id)[-1]
        is_told_of_run = f"Refunded {order}." in told or "has run" in told
        assert order in desk.ran() if is_told_of_run else "outcome is unknown" in told
    assert said == {"taken over", "unknown", "has run"}


@pytest.mark.anyio
@pytest.mark.parametrize("question", ["count", "refund"])
async def test_a_question_is_stopped_at_each_request_and_leaves_no_lock(desk, question):
    loop = asyncio.get_running_loop()

    def stop():
        loop.call_soon_threadsafe(asking.cancel)
        return "delay"

    with desk.proxy(hold=0.05) as proxy:
        async with Foundry(**desk.options(proxy)) as foundry:
            id = (await foundry.ask("front", "count A0", caller=ADA)).conversation_id
            ask = partial(foundry.ask, "front", conversation=id, caller=ADA)
            for number in itertools.count(1):
                proxy.rule = at(number, stop)
                asking = asyncio.create_task(ask(f"{question} A{number}"))
                await asyncio.wait([asking])
                proxy.rule = None
                if not asking.cancelled():
                    break
                proxy.release()
                again = await ask("Hi")
                assert (again.last_error, again.text) == (None, "Heard: Hi")
    assert number > 8


@pytest.mark.parametrize("kind", ["desk", "front"])
def test_two_managers_and_a_withdrawal_race(desk, agents, kind):
    """All three have read the record before any writes, and each in turn writes first."""
    deciders = [(MIA, True), (MAX, True), (ADA, False)]
    with ExitStack() as stack:
        instances = [stack.enter_context(Instance()) for _ in deciders]
        for first, (winner, approves) in enumerate(deciders):
            order = f"A{first}"
            id = agents.ask(kind, f"pay {order}", caller=ADA).conversation_id
            all_have_read = threading.Barrier(len(deciders), timeout=60)
            proxies = []

            def line_up(own, first=first, barrier=all_have_read, proxies=proxies):
                barrier.wait()
                while own != first and not any(r.status == 201 for r in proxies[first].log):
                    time.sleep(0.005)

            for own, (caller, approve) in enumerate(deciders):
                rule = at(1, partial(line_up, own), RECORD)
                proxies.append(stack.enter_context(desk.proxy(rule)))
                options = desk.options(proxies[own])
                instances[own].start(options, "resume", id, approve=approve, caller=caller)
            results = [instance.result() for instance in instances]

            trail = [(e.event, e.by) for e in records(agents, "audit") if e.conversation == id]
            steps = ["approved", "ran"] if approves else ["denied"]
            assert trail == [("requested", None), *((step, winner.id) for step in steps)]
            assert desk.ran().count(order) == approves
            (told,) = [own for own, result in enumerate(results) if not result["last_error"]]
            assert deciders[told][1] == approves
    assert records(agents, "approvals") == []


@pytest.mark.parametrize("lands", [False, True], ids=["before each request", "after each"])
def test_forget_is_killed_and_repeated(desk, agents, lands):
    table = desk.write("pay.csv", "name,pay\nAda,1")
    for number in itertools.count(1):
        id = agents.ask("desk", "Hi", caller=ADA, attach=[table]).conversation_id
        agents.ask("front", "pay A1", conversation=id, caller=ADA)
        finished = desk.run_until(nth(number), "records.forget", "ada", lands=lands)
        records(agents, "forget", "ada")
        assert_only_trail_and_usage_are_left(agents)
        trail = [entry.event for entry in records(agents, "audit") if entry.conversation == id]
        assert trail == ["requested", "denied"]
        if finished:
            break
    assert number > 15


def test_forget_finds_a_question_that_was_killed_between_its_first_writes(desk, agents, other):
    def rule(request):
        if HISTORY not in request.line:
            return None
        while not any(r.status == 201 for r in proxy.log if RECORD in r.line):
            time.sleep(0.005)
        other.kill()
        return "drop"

    with desk.proxy(rule) as proxy:
        assert not other.run(desk.options(proxy), "ask", "plain", "Private", caller="ada")
    assert records(agents, "conversations") == []
    assert len(records(agents, "forget", "ada").conversations) == 1
    assert_only_trail_and_usage_are_left(agents)


def test_a_question_comes_at_each_request_of_forget(desk, agents, other):
    table = desk.write("pay.csv", "name,pay\nAda,1")
    for number in itertools.count(1):
        id = agents.ask("desk", "Hi", caller=ADA).conversation_id
        asked = []

        def ask(id=id, asked=asked):
            asked.append(agents.ask("desk", "pay A1", conversation=id, caller=ADA, attach=[table]))

        with desk.proxy(at(number, ask)) as proxy:
            other.run(desk.options(proxy), "records.forget", "ada")
        assert_only_trail_and_usage_are_left(agents)
        if not asked:
            break
    assert number > 8


def test_forget_comes_while_a_question_uploads_its_table(desk, agents, other):
    def forget():
        records(agents, "forget", "ada")

    table = desk.write("pay.csv", "name,pay\nAda,1")
    with desk.proxy(at(1, forget, "/files")) as proxy:
        asked = other.run(desk.options(proxy), "ask", "desk", "Hi", caller="ada", attach=[table])
    assert asked["last_error"]["code"] == "not_found"
    assert_only_trail_and_usage_are_left(agents)


def test_history_is_up_to_date_after_a_write_that_only_seemed_to_fail(desk, agents, other):
    id = agents.ask("desk", "Hi", caller=ADA).conversation_id
    with desk.proxy(at(1, "lose_answer", RECORD)) as proxy:
        other.run(desk.options(proxy), "ask", "plain", "Hi", conversation=id, caller="ada")
    assert any(request.fault for request in proxy.log)
    assert [line.agent for line in records(agents, "conversations")] == ["plain"]


@pytest.mark.anyio
async def test_with_a_limit_the_model_is_asked_after_two_round_trips_to_the_store(desk):
    limit = "[tool.foundry]\ndaily-tokens-per-caller = 1_000_000\n"
    desk.write("pyproject.toml", desk.read("pyproject.toml") + limit)
    trips = {}  # for each request to the store, the longest chain of them that ends with it

    def follow(request):
        if "/state/" in request.line:
            answered = [trips.get(id(other), 0) for other in proxy.log if other.status]
            trips[id(request)] = max(answered, default=0) + 1
            return "delay"  # so that those that are sent together are under way together
        if request.line.endswith("/responses"):
            before_the_model.append(max(trips.values()))
        return None

    before_the_model = []
    with desk.proxy(hold=0.5) as proxy:
        async with Foundry(**desk.options(proxy)) as foundry:
            await foundry.ask("plain", "Hi", caller=ADA)
            proxy.rule = follow
            conversation = None
            for _ in ("a first question", "a later one"):
                proxy.log.clear()
                trips.clear()
                asked = await foundry.ask("plain", "Hi", conversation=conversation, caller=ADA)
                conversation = asked.conversation_id
                assert max(trips.values()) == 3  # the last one comes after the answer
    assert before_the_model == [2, 2]
