"""Trying the working copy changes nothing that others get."""

import asyncio
import shutil

import pytest

from foundry_agents import Foundry, ProjectError
from foundry_agents.releases.objects import labels
from foundry_agents.releases.sandbox import KEPT_VERSIONS
from support.projects import AGENTS, Folder
from support.teams import (
    QUESTION,
    ask,
    clone,
    edit,
    edition,
    everything,
    make_shop,
    served,
    uploaded_texts,
    uploads,
    writes,
)

EIGHT_DAYS = 8 * 24 * 3600


@pytest.fixture
def shop(wired, agents):
    make_shop(wired, agents).cli("apply")
    writes(agents)
    return wired


def sandbox_names(agents):
    names = [agent["name"] for agent in agents.emulator.store.agents.all()]
    return [name for name in names if "-try-" in name]


@pytest.mark.parametrize(("agent", "requests"), [("plain", 3), ("reader", 4)])
def test_a_working_copy_that_equals_the_release_uses_it(shop, agents, agent, requests):
    teammate = clone(shop, "teammate")
    assert ask(teammate, agent).release == 1
    assert len(agents.emulator.requests) == requests
    assert writes(agents) == []
    assert "release 1" in teammate.cli("ask", agent, QUESTION).output


@pytest.mark.slow
def test_a_draft_reaches_nobody_else(shop, agents, http):
    teammate = clone(shop, "teammate")
    edit(teammate, 2)
    (teammate.root / "knowledge/fixed.md").unlink()
    draft = ask(teammate)
    assert (draft.text, draft.release) == ("Edition 2. code-2", None)
    assert "working copy" in teammate.cli("ask", "reader", QUESTION).output
    assert served(shop, http) == ask(shop).text == edition(1)


@pytest.mark.slow
def test_a_sandbox_uploads_only_what_differs_and_only_once(shop, agents):
    shop.edit("agents/reader.agent.md", "Edition 1", "Reworded")
    assert ask(shop).text == "Reworded. code-1 code-fixed"
    assert len(writes(agents)) == 1  # it searches the release's store
    for number in (2, 3):
        shop.write("knowledge/moving.md", f"The code-{number}.")
        assert ask(shop).text == f"Reworded. code-{number} code-fixed"
        assert uploads(writes(agents)) == 1
    ask(shop)
    assert len(agents.emulator.requests) == 5
    assert writes(agents) == []
    assert uploaded_texts(agents) == ["The code-1.", "The code-3.", "The code-fixed."]
    edit(shop, 1)
    assert ask(shop).release == 1


@pytest.mark.slow
def test_a_copy_of_a_checkout_has_its_own_sandbox(shop, agents):
    edit(shop, 2)
    ask(shop)
    copy = Folder(shutil.copytree(shop.root, shop.root.parent / "copy"))
    edit(copy, 3)
    assert ask(copy).text == edition(3)
    copy.cli("clean")
    writes(agents)
    assert ask(shop).text == edition(2)
    assert writes(agents) == []


@pytest.mark.slow
def test_the_longest_names_have_sandboxes_of_their_own(shop, agents):
    names = ["a" * 57 + ending for ending in "12"] + [
        "releases",
        "archive",
        "b" * 39 + "-" * 9 + "c",
    ]
    for name in names:
        shop.agent(name, body=f"I am {name}.")
        assert ask(shop, name).text == f"I am {name}."
    assert len(sandbox_names(agents)) == len(names)
    shop.cli("apply")
    assert [ask(shop, name).release for name in names] == [2] * len(names)


def test_only_a_sandbox_needs_to_write_in_the_checkout(shop):
    read_only = clone(shop, "read_only")
    read_only.write(".foundry", "A file, so that no folder can be made here.")
    assert ask(read_only).release == 1
    edit(read_only, 2)
    assert ask(read_only, released=True).release == 1
    with pytest.raises(ProjectError, match="cannot be written"):
        ask(read_only)


@pytest.mark.slow
def test_versions_do_not_pile_up(shop, agents):
    for number in range(KEPT_VERSIONS + 2):
        shop.agent("plain", body=f"Try {number}.")
        ask(shop, "plain")
    (name,) = sandbox_names(agents)
    assert agents.emulator.store.versions(name).count() == KEPT_VERSIONS


@pytest.mark.slow
def test_clean_removes_this_sandbox_or_all_and_never_a_release(shop, agents, http):
    released = everything(agents)
    teammate = clone(shop, "teammate")
    for checkout in (shop, teammate):
        edit(checkout, 2)
        ask(checkout)
    assert len(shop.json("clean")["changes"]) == 3
    assert len(sandbox_names(agents)) == 1
    shop.cli("clean", "--all")
    assert everything(agents) == released
    assert (served(shop, http), ask(teammate).text) == (edition(1), edition(2))


@pytest.mark.slow
def test_a_release_made_from_a_sandbox_outlives_it(shop, http):
    edit(shop, 2)
    ask(shop)
    shop.cli("apply")
    shop.cli("clean")
    assert served(shop, http) == edition(2)


@pytest.mark.slow
def test_a_sandbox_outlives_the_release_that_it_borrowed_from(shop, agents):
    teammate = clone(shop, "teammate")
    edit(teammate, 2)
    ask(teammate)
    shop.write("knowledge/fixed.md", "The code-other.")
    shop.cli("apply", "--keep", "1")
    writes(agents)
    assert ask(teammate).text == edition(2)
    assert writes(agents) == []


@pytest.mark.slow
def test_a_sandbox_that_searched_a_store_which_is_gone_makes_its_own(shop):
    teammate = clone(shop, "teammate")
    teammate.edit("agents/reader.agent.md", "Edition 1", "Reworded")
    ask(teammate)
    edit(shop, 2)
    shop.cli("apply", "--keep", "1")
    assert ask(teammate).text == "Reworded. code-1 code-fixed"


@pytest.mark.slow
def test_a_sandboxs_store_expires_and_is_made_again(shop, agents, http):
    edit(shop, 2)
    ask(shop)
    agents.faults.clock_offset = EIGHT_DAYS
    statuses = [store["status"] for store in http.get("/openai/v1/vector_stores").json()["data"]]
    assert sorted(statuses) == ["completed", "expired"]
    assert (ask(shop).text, served(shop, http)) == (edition(2), edition(1))
    assert agents.emulator.store.vector_stores.count() == 2


@pytest.mark.slow
def test_apply_removes_the_sandboxes_that_nobody_uses(shop, agents):
    idle = clone(shop, "idle")
    active = clone(shop, "active")
    edit(idle, 7)
    ask(idle)
    agents.faults.clock_offset = EIGHT_DAYS
    edit(active, 8)
    ask(active)
    edit(shop, 2)
    shop.cli("apply")
    assert len(sandbox_names(agents)) == 1
    assert uploaded_texts(agents) == [f"The code-{code}." for code in (1, 2, 8, "fixed")]


def test_an_idle_sandbox_that_names_no_checkout_takes_no_released_file_along(shop, agents, http):
    body = {"definition": {"kind": "prompt", "model": "m"}, "metadata": labels("shop", "sandbox")}
    http.post("/agents/shop-copied-in-the-portal/versions", json=body).raise_for_status()
    agents.faults.clock_offset = EIGHT_DAYS
    shop.agent("plain", body="Changed.")
    shop.cli("apply")
    assert served(shop, http) == edition(1)


@pytest.mark.slow
@pytest.mark.anyio
async def test_two_selections_of_one_folder_do_not_share_a_store(shop):
    edit(shop, 2)
    shop.agent("picky", 'tools: [{file_search: knowledge, exclude: ["fixed.md"]}]', body="Picky.")
    async with Foundry(shop.root) as foundry:
        for step in ("sandbox", "release"):
            results = await asyncio.gather(*(foundry.ask(a, QUESTION) for a in ("reader", "picky")))
            assert [result.text for result in results] == [edition(2), "Picky. code-2"], step
            await foundry.releases.apply()
        assert [result.release for result in results] == [2, 2]


@pytest.mark.slow
@pytest.mark.anyio
async def test_two_processes_of_one_checkout_share_its_sandbox(shop, agents):
    edit(shop, 2)
    command = [*AGENTS, "ask", "reader", QUESTION]
    runs = await asyncio.gather(*(asyncio.to_thread(shop.run, *command) for _ in range(2)))
    assert all(edition(2) in run.stdout for run in runs)
    assert uploads(writes(agents)) == len(sandbox_names(agents)) == 1
