"""Numbered releases: what is served, going back, what is kept, and pins."""

import os
import re
import subprocess

import pytest

from support.projects import AGENTS, commit
from support.teams import (
    ask,
    ask_new_app,
    by_endpoint,
    by_name,
    clone,
    edit,
    edition,
    everything,
    kept_releases,
    listed,
    make_shop,
    pin,
    served,
    uploaded_texts,
    wait_until,
    writes,
)


@pytest.fixture
def shop(wired, agents):
    make_shop(wired, agents).cli("apply")
    return wired


def release(project, *numbers):
    for number in numbers:
        edit(project, number)
        project.cli("apply")


@pytest.mark.slow
def test_a_release_has_its_time_and_commit(shop):
    shop.write(".gitignore", ".foundry/")
    edit(shop, 2)
    commit(shop)
    shop.cli("apply")
    release(shop, 3)
    third, second, first = shop.json("releases")["releases"]
    head = shop.run("git", "rev-parse", "HEAD").stdout.strip()
    assert [(each["commit"], each["dirty"]) for each in (first, second, third)] == [
        (None, False),
        (head, False),
        (head, True),
    ]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", third["time"])
    assert f"{head[:10]} with edits  2       served" in shop.cli("releases").stdout


@pytest.mark.slow
def test_a_checkout_that_is_behind_needs_a_yes_to_undo_a_teammates_release(shop, http):
    shop.write(".gitignore", ".foundry/")
    commit(shop)
    ada = clone(shop, "ada")
    ada.run("git", "config", "user.name", "Ada")
    edit(ada, 2)
    commit(ada)
    ada.cli("apply")
    assert shop.json("releases")["releases"][0]["author"] == "Ada"

    assert "Ada made release 2" in shop.json("plan")["warnings"][0]
    error = shop.json("apply", input="y\n", status=1)["last_error"]  # a pipe is no terminal
    assert error["code"] == "checkout_behind"
    assert "Ada made release 2" in error["message"]
    assert served(shop, http) == edition(2)

    up_to_date = clone(ada, "up-to-date")
    edit(up_to_date, 3)
    commit(up_to_date)
    assert up_to_date.json("apply")["release"] == 3
    shop.cli("apply", "--yes")
    assert served(shop, http) == edition(1)


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "status", "number"), [("y", 0, 1), ("", 1, 2)])
def test_at_a_terminal_it_asks(shop, http, answer, status, number):
    pty = pytest.importorskip("pty")
    ada = clone(shop, "ada")
    edit(ada, 2)
    commit(ada)
    ada.cli("apply")
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal, "rb") as stdin:
        keys.write(f"{answer}\n".encode())
        done = subprocess.run([*AGENTS, "apply"], cwd=shop.root, stdin=stdin, capture_output=True)
    assert done.returncode == status
    assert b"may undo that work. Go on?" in done.stderr
    assert served(shop, http) == edition(number)


def test_a_rollback_brings_back_instructions_and_documents(shop, agents, http):
    release(shop, 2, 3)
    assert served(shop, http) == edition(3)
    writes(agents)
    report = clone(shop, "teammate").json("rollback")
    assert (report["release"], listed(report)) == (2, ["update agent shop-reader"])
    assert all("/agents/" in request for request in writes(agents))
    assert served(shop, http) == edition(2)
    assert ask_new_app(shop, "plain").release == 2

    shop.cli("rollback")
    assert (served(shop, http), kept_releases(shop)) == (edition(1), ["3", "2", "1*"])
    assert "No release before 1" in shop.cli("rollback", status=2).stderr
    assert "These are kept: 1, 2, 3." in shop.cli("rollback", "7", status=2).stderr
    shop.cli("rollback", "3")
    assert served(shop, http) == edition(3)
    assert shop.json("apply")["changes"] == []


@pytest.mark.slow
def test_the_way_back_skips_a_release_that_was_rolled_back(shop, http):
    release(shop, 2, 3)
    shop.cli("rollback", "1")
    release(shop, 4)
    assert kept_releases(shop) == ["4*", "3", "1"]
    shop.cli("rollback")
    assert served(shop, http) == edition(1)


@pytest.mark.slow
def test_three_releases_are_kept_and_the_rest_is_cleaned_up(shop, agents, http):
    release(shop, 2, 3, 4, 5, 6)
    assert kept_releases(shop) == ["6*", "5", "4"]
    state = agents.emulator.store
    assert state.versions("shop-reader").count() == 3
    assert sum(state.versions(agent["name"]).count() for agent in state.agents.all()) == 5
    assert state.vector_stores.count() == 3
    assert uploaded_texts(agents) == [f"The code-{code}." for code in (4, 5, 6, "fixed")]
    shop.cli("rollback", "4")
    assert served(shop, http) == edition(4)


@pytest.mark.slow
def test_how_many_are_kept_holds_for_the_whole_team(shop, agents):
    shop.cli("apply", "--keep", "1")
    teammate = clone(shop, "teammate")
    release(teammate, 2, 3)
    assert kept_releases(shop) == ["3*"]
    assert uploaded_texts(agents) == ["The code-3.", "The code-fixed."]


@pytest.mark.slow
def test_a_removed_agent_comes_back_as_itself_and_an_added_one_goes(shop, http):
    identity = http.get("/agents/shop-reader").json()["instance_identity"]
    (shop.root / "agents/reader.agent.md").unlink()
    shop.agent("new", body="New.")
    shop.cli("apply", "--yes")
    assert by_name(http) is None
    assert ask_new_app(shop).last_error.code == "not_released"

    assert shop.json("rollback", input="n\n", status=1)["release"] == 2
    assert by_name(http) is None
    report = shop.json("rollback", "--yes")
    assert listed(report) == ["create agent shop-reader", "delete agent shop-new"]
    assert (served(shop, http), by_name(http, "new")) == (edition(1), None)
    assert http.get("/agents/shop-reader").json()["instance_identity"] == identity
    shop.cli("rollback", "2", "--yes")
    assert (served(shop, http, "new"), by_name(http)) == ("New.", None)


@pytest.mark.slow
def test_an_agent_that_returns_after_its_last_release_is_enabled_again(shop, agents, http):
    (shop.root / "agents/reader.agent.md").unlink()
    shop.cli("apply", "--yes", "--keep", "1")
    assert http.get("/agents/shop-reader").json()["state"] == "disabled"
    assert uploaded_texts(agents) == shop.json("plan")["changes"] == []
    release(shop, 2)
    assert served(shop, http) == edition(2)
    assert agents.emulator.store.versions("shop-reader").count() == 1


@pytest.mark.slow
def test_a_release_that_lost_a_document_is_not_served_again(shop, agents, http):
    release(shop, 2)
    state = agents.emulator.store
    (lost,) = [file for file in state.files.all() if b"code-1" in state.content(file["id"])]
    http.delete(f"/openai/v1/files/{lost['id']}")
    assert shop.json("rollback", status=1)["last_error"]["code"] == "release_damaged"
    assert served(shop, http) == edition(2)


@pytest.mark.slow
def test_an_agent_that_was_deleted_and_made_again_is_not_taken_for_its_old_self(shop, http):
    http.delete("/agents/shop-reader")
    assert ask_new_app(shop).last_error.code == "release_damaged"
    release(shop, 2)
    assert served(shop, http) == edition(2)
    assert shop.json("rollback", status=1)["last_error"]["code"] == "release_damaged"


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["plain", "reader", "third"])
def test_an_apply_that_fails_halfway_puts_every_agent_back(shop, agents, http, agent):
    edit(shop, 2)
    shop.agent("plain", body="Changed.")
    shop.agent("third")
    agents.faults.inject("unauthorized", path=f"POST /agents/shop-{agent}/versions")
    shop.cli("apply", status=1)
    assert (served(shop, http), served(shop, http, "plain")) == (edition(1), "Plain.")
    assert (by_name(http, "third"), kept_releases(shop)) == (None, ["1*"])
    shop.cli("apply")
    assert (served(shop, http), kept_releases(shop)) == (edition(2), ["2*", "1"])


@pytest.mark.slow
def test_a_pinned_version_is_what_apps_use_for_as_long_as_it_is_pinned(shop, http):
    pin(http, "1")
    release(shop, 2, 3, 4, 5, 6)
    pinned = ask_new_app(shop)
    assert (pinned.text, pinned.release) == (by_endpoint(http), 1)
    assert (by_endpoint(http), by_name(http)) == (edition(1), edition(6))
    assert ask(shop).text == edition(6)
    assert shop.json("plan")["pins"] == [{"agent": "reader", "version": "1"}]
    assert "reader is pinned to version 1" in shop.cli("plan").stdout

    pin(http, "@latest")
    release(shop, 7)
    assert (served(shop, http), kept_releases(shop)) == (edition(7), ["7*", "6", "5"])


@pytest.mark.slow
def test_a_pin_on_what_a_rollback_brought_back_keeps_that_release(shop, http):
    release(shop, 2)
    shop.cli("rollback")
    pin(http, "3")  # a copy of version 1
    shop.cli("apply", "--keep", "1")
    assert kept_releases(shop) == ["3*", "1"]
    assert ask_new_app(shop).text == edition(1)


@pytest.mark.slow
def test_a_store_that_someone_elses_agent_searches_is_left_alone(shop, agents, http):
    definition = agents.emulator.store.versions("shop-reader").newest()["definition"]
    http.post("/agents/shop-theirs/versions", json={"definition": definition})
    release(shop, 2, 3, 4, 5, 6)
    assert by_name(http, "theirs") == edition(1)


@pytest.mark.slow
def test_an_agents_next_version_lacks_a_file_that_someone_added(shop, agents, http):
    upload = {"data": {"purpose": "assistants"}, "files": {"file": ("a.md", b"The code-theirs.")}}
    file = http.post("/openai/v1/files", **upload).json()
    (store,) = agents.emulator.store.vector_stores.all()
    http.post(f"/openai/v1/vector_stores/{store['id']}/files", json={"file_id": file["id"]})
    wait_until(lambda: "code-theirs" in by_name(http))
    shop.edit("agents/reader.agent.md", "Edition 1.", "Changed.")
    shop.cli("apply")
    assert (served(shop, http), ask(shop).release) == ("Changed. code-1 code-fixed", 2)


@pytest.mark.slow
def test_destroy_leaves_nothing_and_apps_say_so(shop, agents):
    release(shop, 2)
    assert ask(shop, released=True, model="test-model").release == 2
    edit(shop, 3)
    ask(shop)
    shop.cli("destroy", "--yes")
    assert not any(everything(agents).values())
    assert ask(shop, released=True).last_error.code == "not_released"
    assert kept_releases(shop) == []
