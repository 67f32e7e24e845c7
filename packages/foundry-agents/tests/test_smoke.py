"""The smoke test: what makes it green, what makes it red, and what it leaves behind."""

import asyncio
import os
from xml.etree import ElementTree

import pytest

from foundry_agents.client.connection import Connection
from foundry_emulator import Call, Emulator
from foundry_emulator.errors import ApiError
from support.servers import closed_port_url

FIRST_EIGHT = [
    "function",
    "file-search",
    "openapi",
    "multi-tool",
    "pipeline",
    "structured-output",
    "skill",
    "mcp",
]
DAMAGES = {
    "api down": (
        lambda p: os.environ.update(WEATHER_API_URL=closed_port_url()),
        {"openapi", "multi-tool", "mcp"},
    ),
    "guide emptied": (
        lambda p: p.write("knowledge/cities/london.md", ""),
        {"file-search", "multi-tool", "pipeline"},
    ),
    "guide gutted": (
        lambda p: p.write("knowledge/cities/london.md", "# London"),
        {"file-search", "multi-tool", "pipeline"},
    ),
    "tool removed": (lambda p: p.agent("umbrella", "tools: []"), {"function"}),
    "step's tool": (lambda p: p.agent("weather-info", "tools: []"), {"pipeline"}),
    "city": (lambda p: p.edit("tools/users.py", '"London"', '"Tokyo"'), {"pipeline"}),
    "value": (
        lambda p: p.edit("tools/weather.py", "forecast(location)", "forecast('Tokyo')"),
        {"function", "pipeline"},
    ),
    "schema": (lambda p: p.agent("summary", "tools: []"), {"pipeline", "structured-output"}),
    "skill": (lambda p: p.edit("skills/packing/SKILL.md", "Wren", "Crow"), {"skill"}),
}


def statuses(report):
    return [check["status"] for check in report["checks"]]


@pytest.mark.slow
def test_the_smoke_test_passes_and_deletes_its_conversations(samples):
    samples.write(".env", "FOUNDRY_PROJECT_ENDPOINT=local\nFOUNDRY_MODEL_NAME=m")
    report = samples.json("smoke_test", *FIRST_EIGHT, "--junit", "out/junit.xml")
    assert report["target"] == "local"
    assert [check["name"] for check in report["checks"]] == FIRST_EIGHT
    assert statuses(report) == ["passed"] * 8
    assert ElementTree.parse(samples.root / "out/junit.xml").getroot().attrib["failures"] == "0"
    state = Emulator(samples.root / ".foundry", {}).store
    assert state.conversations.count() == 0
    assert state.agents.count() == 10
    assert state.vector_stores.count() == 1


@pytest.mark.slow
@pytest.mark.parametrize(("damage", "red"), DAMAGES.values(), ids=DAMAGES)
def test_exactly_the_dependent_checks_go_red(samples, damage, red):
    damage(samples)
    checks = samples.json("smoke_test", *FIRST_EIGHT, status=1)["checks"]
    failed = [check for check in checks if check["status"] != "passed"]
    assert {check["name"] for check in failed} == red
    assert all(check["detail"] and check["hint"] for check in failed)


@pytest.mark.parametrize("place", ["New York, NY", "New York City", "new york, USA"])
def test_the_checks_take_a_place_as_a_real_model_writes_it(samples, wired, agents, place):
    agents.script(Call("fetch_weather", {"location": place}), "No: it is **25\u202f°C** and sunny.")
    assert statuses(samples.json("smoke_test", "function")) == ["passed"]


def test_a_skip_is_not_a_success(samples, wired):
    report = samples.json("smoke_test", "function", "openapi", "mcp", "--junit", "j.xml", status=1)
    assert statuses(report) == ["passed", "skipped", "skipped"]
    assert ElementTree.parse(samples.root / "j.xml").getroot().attrib["skipped"] == "2"
    assert "Did you mean 'function'" in samples.cli("smoke_test", "funtion", status=2).stderr


@pytest.mark.parametrize("flags", [(), ("--released",)])
def test_a_sample_that_nobody_opted_in_to_is_not_set_up(samples, wired, monkeypatch, flags):
    monkeypatch.setattr(Connection, "on_azure", True)
    samples.cli("apply", "umbrella")
    shown = samples.cli("smoke_test", "function", "web-search", "--junit", "j.xml", *flags).stdout
    assert "not set up web-search" in shown
    assert "1 of 1 passed, 1 not set up." in shown
    suite = ElementTree.parse(samples.root / "j.xml").getroot()
    assert (suite.attrib["failures"], suite.attrib["skipped"]) == ("0", "1")
    # On its own it proves nothing.
    assert statuses(samples.json("smoke_test", "web-search", *flags, status=1)) == ["not_set_up"]


def test_released_tests_what_is_served_and_says_so(project, wired):
    project.cli("new", "help")
    assert project.json("smoke_test", "--released", status=1)["status"] == "failed"
    project.cli("apply")
    project.edit("agents/help.agent.md", "7:45", "9:00")
    assert "Answered by: working copy." in project.cli("smoke_test", status=1).stdout
    assert "Answered by: release 1." in project.cli("smoke_test", "--released").stdout


@pytest.mark.parametrize(
    "command",
    [("smoke_test", "--released"), ("eval", "--released"), ("eval", "--against", "released")],
)
def test_the_working_copy_never_passes_for_a_release(project, command):
    project.cli("new", "help")
    project.write("evals/help.yaml", project.read("checks/help.yaml"))
    failure = project.json(*command, "--local", status=1)
    assert failure["last_error"]["code"] == "not_released"


@pytest.mark.parametrize(
    "arguments", [("nonesuch",), ("--repeat", "0"), ("--released", "x"), ("--relaesed",)]
)
def test_a_run_that_cannot_start_leaves_no_green_report(project, wired, arguments):
    project.cli("new", "help")
    project.cli("smoke_test", "--junit", "j.xml")
    assert (project.root / "j.xml").exists()
    project.cli("smoke_test", *arguments, "--junit", "j.xml", status=2)
    assert not (project.root / "j.xml").exists()


def test_help_keeps_the_report_and_an_option_with_no_value_does_not(project, wired):
    project.cli("new", "help")
    project.cli("smoke_test", "--junit", "j.xml")
    assert "--repeat" in project.cli("smoke_test", "--junit", "j.xml", "--help").stdout
    assert (project.root / "j.xml").exists()
    project.cli("smoke_test", "--junit", "j.xml", "--repeat", status=2)  # $TIMES was unset
    assert not (project.root / "j.xml").exists()


def test_a_report_never_replaces_a_case(project):
    project.cli("new", "help")
    project.cli("smoke_test", "--junit", "checks/help.yaml", status=2)
    assert "7:45" in project.read("checks/help.yaml")


@pytest.mark.parametrize(
    "name", ["desk", "Desk.yaml", "checks/hr/desk.yaml", r".\checks\hr\desk.yaml"]
)
def test_a_file_selects_its_cases(project, wired, name):
    project.cli("new", "help")
    case = {"agent": "help", "ask": "When does the help desk open?", "expect": {"answer": "7:45"}}
    project.write("checks/hr/desk.yaml", [{"name": "one", **case}, {"name": "two", **case}])
    checks = project.json("smoke_test", name, "two")["checks"]
    assert [check["name"] for check in checks] == ["one", "two"]


@pytest.mark.parametrize(
    ("agent", "unwanted", "error"),
    [
        ("umbrella", "fetch_wether", "Did you mean 'fetch_weather'?"),
        ("triage", "fetch_wether", "Did you mean 'fetch_weather'?"),
        ("concierge", "weather_delete_all", "has no tool 'weather_delete_all'"),
        ("umbrella", {"name": "fetch_weather", "arguments": {"locaton": "x"}}, "'location'?"),
        ("umbrella", {"name": "fetch_weather", "kind": "mcp"}, "is function, not mcp"),
    ],
)
def test_a_not_calls_that_nothing_could_match_is_no_pass(samples, agent, unwanted, error):
    case = {"name": "mine", "agent": agent, "ask": "Hi", "expect": {"not_calls": [unwanted]}}
    samples.write("checks/mine.yaml", [case])
    (check,) = samples.json("smoke_test", "mine", status=1)["checks"]
    assert error in check["detail"]


def test_the_examples_in_a_new_agent_work_once_uncommented(project):
    project.cli("new", "help")
    assert project.json("list")[0]["tools"] == []
    project.write("knowledge/faq/a.md", "Open at nine.")
    project.edit("agents/help.agent.md", "# - file_search", "- file_search")
    assert project.json("list")[0]["tools"] == ["file_search"]


def test_a_new_agent_is_written_with_its_check_or_not_at_all(project):
    project.write(".env", "A=\0")
    project.cli("new", "help", status=2)
    assert not (project.root / "agents/help.agent.md").exists()


def test_repeat_and_turns(project, wired, agents):
    project.agent("a")
    turns = [{"ask": "1", "expect": {"answer": "one"}}, {"ask": "2", "expect": {"answer": 25}}]
    project.write("checks/a.YML", [{"name": "two", "agent": "a", "turns": turns}])
    model = agents.script("One", "25 C", "One", "125 C")
    (check,) = project.json("smoke_test", "--repeat", "2", status=1)["checks"]
    assert (check["pass_rate"], check["runs"]) == (0.5, 2)
    assert check["tokens"] > 0
    assert check["detail"].startswith("Turn 2: The answer lacks '25'")
    assert [message["content"] for message in model.prompts[1].messages] == ["1", "One", "2"]


def test_an_empty_list_expects_none(samples):
    asks = {"calls": "umbrella", "cites": "city-guide"}
    cases = [
        {"name": key, "agent": agent, "ask": "What is in Tokyo?", "expect": {key: []}}
        for key, agent in asks.items()
    ]
    samples.write("checks/samples.yaml", [*cases, cases[1] | {"name": "none", "ask": "Medlar?"}])
    report = samples.json("smoke_test", "calls", "cites", "none", status=1)
    assert statuses(report) == ["failed", "failed", "passed"]


class Meeting:
    """A model that answers only once several questions wait for it together."""

    def __init__(self, size):
        self.barrier = asyncio.Barrier(size)

    def name(self, deployment):
        return "meeting"

    async def respond(self, prompt):
        await asyncio.wait_for(self.barrier.wait(), 60)
        yield "Met."


@pytest.mark.slow
@pytest.mark.parametrize(("command", "folder"), [("smoke_test", "checks"), ("eval", "evals")])
def test_cases_run_side_by_side(project, wired, agents, command, folder):
    project.agent("a")
    case = {"agent": "a", "ask": "Hi", "expect": {"answer": "met"}}
    project.write(f"{folder}/a.yaml", [{"name": f"c{n}", **case} for n in range(16)])
    agents.emulator.model = Meeting(16)
    report = project.json(command)
    results = report.get("checks") or report["cases"]
    assert [(r["name"], r["status"]) for r in results] == [(f"c{n}", "passed") for n in range(16)]


@pytest.mark.slow
def test_the_repeats_of_an_eval_run_side_by_side(project, wired, agents):
    project.agent("a")
    project.write("evals/a.csv", "question,contains\nHi,met\nHello,met")
    agents.emulator.model = Meeting(8)
    assert project.json("eval", "--repeat", "4")["counts"]["passed"] == 8


def test_an_eval_asks_every_case_before_it_repeats_one(project, wired, agents):
    project.agent("a")
    project.write("evals/a.csv", "question,contains\nOne,met\nTwo,met")
    model = agents.script(*["Met."] * 4)
    project.cli("eval", "--repeat", "2", "--jobs", "1")
    assert [prompt.messages[-1]["content"] for prompt in model.prompts] == ["One", "Two"] * 2


def test_the_repeats_of_a_check_follow_each_other(project, wired, agents):
    project.agent("a")
    turns = [{"ask": ask, "expect": {"answer": "met"}} for ask in ("One", "Two")]
    project.write("checks/a.yaml", {"name": "c", "agent": "a", "turns": turns})
    model = agents.script(*["Met."] * 8)
    assert "tokens, 4 of 4 passed" in project.cli("smoke_test", "--repeat", "4").stdout
    assert [prompt.messages[-1]["content"] for prompt in model.prompts] == ["One", "Two"] * 4


class Busy:
    """A model that throttles the first question, and meanwhile answers any other."""

    def __init__(self):
        self.asked = []

    def name(self, deployment):
        return "busy"

    async def respond(self, prompt):
        self.asked.append(prompt.messages[-1]["content"])
        if len(self.asked) == 1:
            raise ApiError(429, "rate_limit_exceeded", "Slow down.")
        yield "Met."


@pytest.mark.slow
def test_no_case_starts_while_another_waits_out_throttling(project, wired, agents, monkeypatch):
    monkeypatch.setattr("foundry_agents.client.failures.THROTTLE_PAUSES", [0.4])
    project.agent("a")
    case = {"agent": "a", "expect": {"answer": "met"}}
    project.write("checks/a.yaml", [case | {"name": f"c{n}", "ask": f"q{n}"} for n in range(6)])
    model = agents.emulator.model = Busy()
    project.cli("smoke_test", "--jobs", "2")
    throttled, *later = model.asked
    # One other case had begun, and a second may have before the news came.
    assert later.index(throttled) <= 2
