"""The releases that 0.2.0 made open whole. Its own code writes that state."""

import itertools
import os
import shutil

import pytest

from foundry_agents.client.connection import Connection
from foundry_agents.testing import Agents
from support.first_release import check_out
from support.projects import AGENTS, Folder
from support.teams import (
    Parrot,
    ask_new_app,
    by_name,
    edit,
    edition,
    everything,
    kept_releases,
    killed_at,
    make_shop,
    served,
    stored_ledger,
    uploads,
    writes,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run_old(tmp_path_factory):
    """Runs a command of 0.2.0 in a project."""
    source = check_out("packages/foundry-agents/src", tmp_path_factory.mktemp("0.2.0"), "3b13aa0")
    env = {"PYTHONPATH": os.pathsep.join([str(source), os.environ["PYTHONPATH"]])}

    def run(project, *arguments, status=0):
        return project.run(*AGENTS, *arguments, env=env, status=status)

    return run


def emulator_in(project):
    harness = Agents(project.root, project.root / ".foundry")
    project.write(".env", "".join(f"{name}={value}\n" for name, value in harness.settings.items()))
    return harness


@pytest.fixture(scope="module")
def old_project(tmp_path_factory, run_old):
    """Three releases. Only the first has `retired`, whose version 0.2.0 moved to its archive."""
    project = Folder(tmp_path_factory.mktemp("old-project"))
    project.write("pyproject.toml", '[project]\nname = "shop"\n')
    harness = emulator_in(project)
    make_shop(project, harness)
    retired = project.agent("retired", body="Retired.")
    with harness.server:
        run_old(project, "apply")
        retired.unlink()
        for number in (2, 3):
            edit(project, number)
            run_old(project, "apply", "--yes")
    harness.emulator.close()
    return project


@pytest.fixture
def shop(old_project, tmp_path):
    return Folder(shutil.copytree(old_project.root, tmp_path / "shop"))


@pytest.fixture
def agents(shop):
    harness = emulator_in(shop)
    harness.emulator.model = Parrot()
    with harness.server:
        yield harness
    harness.emulator.close()


def test_the_old_ledger_is_read_until_the_first_apply(shop, agents, http):
    assert kept_releases(shop) == ["3*", "2", "1"]
    assert shop.json("plan")["changes"] == []
    assert served(shop, http) == edition(3)
    assert shop.json("ask", "plain", "Hi")["release"] == 3
    assert (writes(agents), stored_ledger(shop)) == ([], None)


def test_an_app_with_no_store_serves_it(shop, agents, monkeypatch):
    unset = property(lambda _: "", lambda *_: None)  # an emulator would always get one
    monkeypatch.setattr(Connection, "store_url", unset, raising=False)
    answer = ask_new_app(shop)
    assert (answer.text, answer.release) == (edition(3), 3)
    assert shop.json("apply", status=1)["last_error"]["code"] == "no_state_store"
    assert writes(agents) == []


@pytest.mark.parametrize("first_command", [["apply"], ["rollback"]])
def test_every_release_can_still_be_served(shop, agents, http, first_command):
    files = everything(agents)["files"]
    shop.cli(*first_command)
    assert stored_ledger(shop)["last_number"] == 3
    for number in (2, 3, 1):
        shop.cli("rollback", str(number))
        assert served(shop, http) == edition(number)
    assert served(shop, http, "retired") == "Retired."
    assert everything(agents)["files"] == files


def test_the_next_release_uploads_what_changed_and_the_archive_goes_in_time(shop, agents, http):
    edit(shop, 4)
    assert shop.json("apply")["release"] == 4
    assert uploads(writes(agents)) == 1
    assert (served(shop, http), kept_releases(shop)) == (edition(4), ["4*", "3", "2"])
    assert not any("archive" in agent["name"] for agent in everything(agents)["agents"])
    shop.cli("destroy", "--yes")
    assert not any(everything(agents).values())


def test_an_agent_that_the_old_ledger_lacks_still_goes_only_with_a_yes(shop, agents, http):
    version = agents.emulator.store.versions("shop-reader").newest()
    body = {key: version[key] for key in ("definition", "metadata")}
    http.post("/agents/shop-theirs/versions", json=body).raise_for_status()
    for _ in range(2):
        assert [each["name"] for each in shop.json("apply", status=1)["kept"]] == ["shop-theirs"]
    assert by_name(http, "theirs") == edition(3)
    shop.cli("apply", "--yes")
    assert by_name(http, "theirs") is None


@pytest.mark.parametrize(
    "command", [["apply", "--yes"], ["destroy", "--yes"], ["ask", "plain", "Hi", "--released"]]
)
def test_a_clone_with_the_old_code_stops(shop, agents, run_old, command):
    shop.cli("apply")
    edit(shop, 4)
    writes(agents)
    assert "cruft update" in run_old(shop, *command, status=2).stderr
    assert writes(agents) == []


def test_an_old_clones_write_that_lands_after_the_marker_does_not_count(shop, agents, http):
    name = "shop-releases-a7374cb33201"
    entry = agents.emulator.store.versions(name).newest()
    edit(shop, 4)
    shop.cli("apply")
    body = {key: entry[key] for key in ("definition", "metadata")}
    http.post(f"/agents/{name}/versions", json=body).raise_for_status()
    assert (served(shop, http), shop.json("plan")["changes"]) == (edition(4), [])


def test_a_kill_during_the_conversion_loses_nothing(shop, agents, http):
    for number in itertools.count(1):
        result = killed_at(number, shop, agents, "apply")
        assert kept_releases(shop) == ["3*", "2", "1"]
        assert ask_new_app(shop).text == by_name(http) == edition(3)
        if result != "killed" or stored_ledger(shop):
            break
    assert number > 8
    shop.cli("rollback", "1")
    assert (served(shop, http), uploads(writes(agents))) == (edition(1), 0)
