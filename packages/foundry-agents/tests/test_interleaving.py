"""Clones at work at once, as processes of their own, while their requests go wrong."""

import itertools
import json
import random
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress

import pytest

from support.proxy import FAULTS, at, seeded
from support.teams import (
    QUESTION,
    ask_new_app,
    behind_proxy,
    by_name,
    clone,
    edit,
    edition,
    kept_releases,
    killed_at,
    listed,
    make_shop,
    outcome,
    served,
    start,
    uploaded_texts,
    wait_until,
)

pytestmark = pytest.mark.slow

LEDGER_WRITE = "PUT /devstoreaccount1/state/releases"
NEW_VERSION = "shop-reader/versions?api-version"


@pytest.fixture
def shop(wired, agents):
    make_shop(wired, agents).cli("apply")
    return wired


@contextmanager
def held(project, agents, method, path, *arguments):
    """Start a command, and hold its first such request until the block ends. Gives its process."""
    arrived, go_on = threading.Event(), threading.Event()

    def hold(request):
        if request.line.startswith(method) and path in request.line:
            arrived.set()
            go_on.wait()

    with behind_proxy(project, agents, hold):
        process = start(project, *arguments)
        try:
            wait_until(lambda: arrived.is_set() or process.has_ended())
            assert arrived.is_set(), process.output()
            yield process
        finally:
            go_on.set()
            assert process.has_ended(within=120)


def test_of_two_applies_the_first_to_finish_wins(shop, agents, http):
    teammate = clone(shop, "teammate")
    edit(shop, 2)
    shop.agent("plain", body="Lost.")
    shop.agent("third")
    edit(teammate, 3)
    with held(shop, agents, "PUT", LEDGER_WRITE, "apply") as slow:
        assert teammate.json("apply")["release"] == 2
    assert outcome(slow) == "superseded"
    assert (served(shop, http), served(shop, http, "plain")) == (edition(3), "Plain.")
    assert by_name(http, "third") is None
    assert teammate.json("plan")["changes"] == []


def test_a_version_that_lands_after_a_rollback_is_taken_back(shop, agents, http):
    edit(shop, 2)
    shop.cli("apply")
    teammate = clone(shop, "teammate")
    edit(shop, 3)
    with held(shop, agents, "POST", NEW_VERSION, "apply") as slow:
        assert teammate.json("rollback")["release"] == 1
    assert outcome(slow) == "superseded"
    assert served(shop, http) == edition(1)


def test_a_slow_delete_cannot_take_a_document_from_a_later_release(shop, agents, http):
    teammate = clone(shop, "teammate")
    edit(shop, 2)
    with held(shop, agents, "DELETE", "/v1/files/", "apply", "--keep", "1") as slow:
        assert teammate.json("apply")["release"] == 3  # with the document that is being deleted
    assert outcome(slow) == 2
    assert served(shop, http) == edition(1)


def test_an_apply_that_read_an_old_ledger_harms_nothing(shop, agents, http):
    teammate = clone(shop, "teammate")
    edit(shop, 2)
    edit(teammate, 3)
    teammate.write("knowledge/fixed.md", "The code-fixed, reworded.")
    with held(shop, agents, "POST", "/file_batches", "apply") as slow:
        teammate.cli("apply", "--keep", "1")  # it deletes the file that the other is attaching
    assert outcome(slow) == "superseded"
    assert served(shop, http) == edition(3)
    assert uploaded_texts(agents) == ["The code-3.", "The code-fixed, reworded."]


@pytest.mark.parametrize("fault", ["lose_answer", "duplicate", "late"])
def test_a_write_that_loses_to_its_own_earlier_attempt_has_won(shop, agents, http, fault):
    edit(shop, 2)
    with behind_proxy(shop, agents, at(1, fault, LEDGER_WRITE), hold=0.01):
        assert shop.json("apply")["release"] == 2
    assert (served(shop, http), kept_releases(shop)) == (edition(2), ["2*", "1"])


def test_it_has_won_even_if_a_teammate_wrote_before_the_retry(shop, agents, http):
    teammate = clone(shop, "teammate")
    edit(shop, 2)
    attempts = itertools.count(1)

    def rule(request):
        attempt = next(attempts) if LEDGER_WRITE in request.line else 0
        if attempt == 2:
            outcome(start(teammate, "rollback"))
        return "lose_answer" if attempt == 1 else None

    with behind_proxy(shop, agents, rule):
        assert shop.json("apply")["release"] == 2
    assert (served(shop, http), kept_releases(shop)) == (edition(1), ["2", "1*"])


@pytest.mark.parametrize("mend", [["apply"], ["rollback", "1"]])
def test_after_a_kill_plan_and_doctor_show_the_difference(shop, agents, http, mend):
    teammate = clone(shop, "teammate")
    edit(teammate, 2)
    teammate.agent("third", body="Third.")

    def kill():
        process.kill()
        return "drop"

    with behind_proxy(teammate, agents, at(1, kill, LEDGER_WRITE)):
        process = start(teammate, "apply")
        assert outcome(process) == "killed"
    assert (ask_new_app(shop).text, by_name(http)) == (edition(1), edition(2))
    assert listed(shop.json("plan")) == ["update agent shop-reader", "delete agent shop-third"]
    assert "update agent shop-reader" in shop.cli("doctor").output
    assert shop.json(*mend)["release"] == 1
    assert (served(shop, http), by_name(http, "third")) == (edition(1), None)
    assert shop.json("plan")["changes"] == []


@pytest.mark.timeout(900)
def test_wherever_an_apply_is_killed_apps_get_a_whole_release(shop, agents, http):
    """Each kill comes one request later, and the next apply has to finish the job."""
    shop.cli("apply", "--keep", "1")
    for number in range(2, 100):
        edit(shop, number)
        result = killed_at(number, shop, agents, "apply", lands=number % 2 == 0)
        whole = (edition(number - 1), edition(number))
        assert ask_new_app(shop).text in whole
        assert by_name(http) in whole
        if result != "killed":
            break
        assert shop.json("apply")["warnings"] == []
        assert served(shop, http) == edition(number)
        assert agents.emulator.store.versions("shop-reader").count() == 1
    assert result != "killed"
    assert number > 15
    assert served(shop, http) == edition(number)


APP = f"""
import asyncio, json, pathlib
from foundry_agents import Foundry
from foundry_agents.releases import resolver

resolver.CACHE_SECONDS = 0.5

async def ask():
    async with Foundry(released=True) as foundry:
        while not pathlib.Path("stop").exists():
            result = await foundry.ask("reader", {QUESTION!r})
            error = result.last_error and result.last_error.code
            print(json.dumps([result.release, result.text, error]), flush=True)
            await asyncio.sleep(0.2)

asyncio.run(ask())
"""


class Team:
    """Two clones that run commands at the same moment, chosen by a seeded generator."""

    def __init__(self, shop, agents, http, seed, prelude):
        self.shop = shop
        self.agents = agents
        self.http = http
        self.prelude = prelude
        self.chance = random.Random(seed)
        self.clones = [clone(shop, name) for name in "ab"]
        self.editions = itertools.count(2)
        self.may_be_served = {edition(1)}
        self.by_release = {1: edition(1)}

    def work(self, rounds):
        with self.app():
            for _ in range(rounds):
                self.round()
        for kept in self.shop.json("releases")["releases"]:
            self.shop.cli("rollback", str(kept["number"]))
            self.check_answer(kept["number"], served(self.shop, self.http))

    @contextmanager
    def app(self):
        """A deployed app that asks all the while. Its look-ups go wrong too."""
        app = clone(self.shop, "app")
        faults = seeded(self.chance.random(), 0.1)

        def rule(request):
            return faults(request) if request.line.startswith("GET") else None

        with behind_proxy(app, self.agents, rule), (app.root / "answers").open("w") as answers:
            process = subprocess.Popen([sys.executable, "-c", APP], cwd=app.root, stdout=answers)
            try:
                yield
            finally:
                app.write("stop", "")
                assert process.wait(60) == 0
        lines = [json.loads(line) for line in app.read("answers").splitlines()]
        assert {error for _, _, error in lines} - {"unreachable"} == {None}
        for release, text, error in lines:
            if not error:
                self.check_answer(release, text)

    def round(self):
        # Half of the time, both have done everything else before either writes the ledger.
        meeting = (self.chance.choice(["GET", LEDGER_WRITE]), threading.Barrier(2, timeout=5))
        with ExitStack() as stack:
            runs = [self.start(stack, project, meeting) for project in self.clones]
            outcomes = [(text, outcome(process)) for text, process, _ in runs]
        for text, result in outcomes:
            if text and result != "superseded":
                self.may_be_served.add(text)
            if text and isinstance(result, int):
                self.check_answer(result, text)

        answer = ask_new_app(self.shop)
        self.check_answer(answer.release, answer.text)
        if by_name(self.http) != answer.text:
            # Only a request that lands after its command has ended can leave the names wrong.
            requests = [request for _, _, proxy in runs for request in proxy.log]
            was_late = any(each.fault == "late" and NEW_VERSION in each.line for each in requests)
            assert was_late or {"killed", "unreachable"} & {result for _, result in outcomes}
            assert "update agent shop-reader" in listed(self.shop.json("plan"))
            self.shop.cli("rollback", str(answer.release))
            assert by_name(self.http) == answer.text

    def start(self, stack, project, meeting):
        chance = self.chance
        text, arguments = None, ["rollback"]
        if chance.random() < 0.75:
            number = next(self.editions)
            edit(project, number)
            text, arguments = edition(number), ["apply", "--keep", "2"]
        kinds = FAULTS if chance.random() < 0.25 else [each for each in FAULTS if each != "late"]
        faults = seeded(chance.random(), 0.12, kinds)
        on_write = at(1, chance.choice([None, "duplicate", "lose_answer"]), LEDGER_WRITE)
        kill = at(chance.randrange(3, 120), lambda: process.kill())
        line, barrier = meeting

        def wait():
            with suppress(threading.BrokenBarrierError):  # the other never got that far
                barrier.wait()

        rules = [at(1, wait, line), kill, on_write, faults]

        def rule(request):
            return next(filter(None, [each(request) for each in rules]), None)

        proxy = stack.enter_context(behind_proxy(project, self.agents, rule))
        process = start(project, *arguments, prelude=self.prelude)
        stack.callback(process.kill)
        return text, process, proxy

    def check_answer(self, release, text):
        """It is one whole edition, whose apply was not told that it lost, under its own number."""
        assert text in self.may_be_served
        assert self.by_release.setdefault(release, text) == text


@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", [1, 2])
def test_an_app_only_ever_gets_a_whole_release(shop, agents, http, seed):
    team = Team(shop, agents, http, seed, prelude="")
    team.work(rounds=8)
    assert len(team.by_release) > 3


PLANTED = {
    "the ledger is written on no condition": """
write = Store.write
async def overwrite(store, name, value, *, replaces):
    if not replaces:
        return await write(store, name, value, replaces=None)
    await store.put_entry(name, value)
    return replaces
Store.write = overwrite
""",
    "a writer does not know its own write": """
parse = ledger._parse
ledger._parse = lambda *given: parse(*given).changed(writes=[])
""",
    "the names are not put back": """
async def skip(api, may_disable): ...
rollout.sync_names = skip
""",
    "the clean-up takes files that a kept release shares": """
async def all_files(state, *more):
    return list(await state.inventory.files())
cleanup._old_files = all_files
""",
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("fault", PLANTED)
def test_that_test_notices_a_planted_fault(shop, agents, http, fault):
    imports = (
        "from foundry_agents.client.store import Store\n"
        "from foundry_agents.releases import cleanup, ledger, rollout"
    )
    with pytest.raises(AssertionError) as caught:
        Team(shop, agents, http, 1, prelude=imports + PLANTED[fault]).work(rounds=40)
    assert caught.traceback[-1].name in ("round", "check_answer")
