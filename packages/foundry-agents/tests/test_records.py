"""What is kept of people: history, erasure, the audit trail, usage and limits."""

import asyncio

import pytest

from foundry_agents import Caller, ProjectError, RunError, hosting
from foundry_agents.hosting import Message
from foundry_agents.testing import Call
from support.staff import ADA, BOB, LARGE, MIA, events, everything_stored, request, write_shop

pytestmark = pytest.mark.anyio


@pytest.fixture
def shop(wired):
    return write_shop(wired)


@pytest.fixture
async def foundry(shop, agents):
    async with agents.session() as opened:
        yield opened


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
