"""The example of docs/architecture.md, added to the runtime as that page says."""

import re
import sys
from datetime import datetime, timedelta
from types import ModuleType

import pytest

from foundry_agents.testing import Call
from foundry_agents.tools.registry import KINDS, TOOLS
from support.projects import REPO
from support.teams import ask_new_app

SECTION = (REPO / "docs/architecture.md").read_text("utf-8").partition("## Add a kind of tool")[2]
(ENTRY,) = re.findall(r"`(tools: \[clock: .*?\])`", SECTION)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    (code,) = re.findall(r"```python\n(.*?)```", SECTION, re.DOTALL)
    module = ModuleType("foundry_agents.tools.clock")
    module.__package__ = "foundry_agents.tools"
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(code, vars(module))
    monkeypatch.setitem(KINDS, "clock", module.ClockTool)
    TOOLS.insert(-1, module.ClockTool)
    yield
    TOOLS.remove(module.ClockTool)


def test_an_agent_calls_it_before_and_after_a_release(wired, agents):
    wired.agent("timer", ENTRY)
    agents.script(Call("get_time"), "Now.")
    drafted = agents.ask("timer", "What time is it?")
    wired.cli("apply")
    agents.script(Call("get_time"), "Now.")
    released = ask_new_app(wired, "timer")
    assert released.release == 1
    for result in (drafted, released):
        (call,) = result.tool_calls
        told = datetime.fromisoformat(call.output)
        assert told.utcoffset() == timedelta(hours=2)
        assert call.kind == "clock"


def test_a_check_can_expect_its_call(wired, agents):
    wired.agent("timer", ENTRY)
    expect = {"calls": [{"name": "get_time", "kind": "clock"}]}
    wired.write("checks/a.yaml", [{"name": "a", "agent": "timer", "ask": "Hi", "expect": expect}])
    wired.cli("check")
    agents.script(Call("get_time"), "Now.")
    wired.cli("smoke_test")


def test_check_reports_a_wrong_zone_with_its_place(project):
    project.agent("timer", "tools: [clock: 20]")
    said = project.cli("check", status=2).stdout
    assert "agents/timer.agent.md:2: No time zone is that far from UTC." in said
