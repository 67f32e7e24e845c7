"""The samples of the service's further tools: each is green, and goes red when its tool breaks."""

import re
import runpy
import sys
from contextlib import chdir

import pytest
from mcp.server import MCPServer
from mcp.types import ToolAnnotations
from starlette.responses import Response

from foundry_emulator import Server
from foundry_emulator.app import create_app
from support.documents import pdf
from support.projects import REPO
from support.servers import serve

MANUAL = (REPO / "docs" / "tools.md").read_text("utf-8")
INDEX = "offline/search/search/attractions.json"
PAGE = "offline/web/en.wikipedia.org/wiki/Tokyo_Tower.md"
AS_KENJI = "headers: {Authorization: Bearer sample-token-of-kenji}"
BREAKAGES = [
    ("code-interpreter", "data/visits/visits.csv", "1287", "1288"),
    ("code-interpreter", "agents/analyst.agent.md", ": data/visits", ""),
    ("attachment", "checks/patterns.yaml", "data/booking.pdf", "data/other.pdf"),
    ("attachment", "checks/patterns.yaml", "  attach: [data/booking.pdf]\n", ""),
    ("delegation", "agents/triage.agent.md", "agent: city-guide", "agent: reader"),
    ("delegation", "tools/weather.py", "forecast(location) or ", ""),
    ("approval", "agents/booker.agent.md", "approval: always", "approval: never"),
    ("approval", "tools/bookings.py", "    return {", "    raise OSError\n    return {"),
    ("manager", "agents/booker.agent.md", "      by: managers\n", ""),
    ("manager", "agents/booker.agent.md", "      when: tools.bookings:is_large\n", ""),
    ("manager", "tools/bookings.py", "seats > 20", "False"),
    ("as-user", "agents/itinerary.agent.md", "auth: caller", AS_KENJI),
    ("outsider", "agents/itinerary.agent.md", "for: [travellers]\n", ""),
    ("web-search", PAGE, "333", "334"),
    ("web-search", "agents/researcher.agent.md", "[wikipedia.org]", "[rumours.example]"),
    ("web-search", "agents/researcher.agent.md", ": [wikipedia.org]", ":"),
    ("ai-search", INDEX, "740", "750"),
    ("ai-search", "agents/attractions.agent.md", "ai_search: attractions", "ai_search: other"),
]


def test_every_check_passes_with_no_settings(samples):
    (samples.root / ".env").unlink()
    assert "17 of 17 passed" in samples.cli("smoke_test", "--local").stdout


@pytest.mark.parametrize(("check", "file", "old", "new"), BREAKAGES)
def test_a_check_goes_red_when_its_tool_is_broken(samples, check, file, old, new):
    samples.write("data/other.pdf", pdf("Booking reference: QX-7295"))
    samples.edit(file, old, new)
    assert re.search(rf"failed +{check}", samples.cli("smoke_test", check, status=1).stdout)


@pytest.mark.slow
def test_the_patterns_pass_from_a_release_on_a_host_without_their_data(samples):
    checks = dict.fromkeys(check for check, *_ in BREAKAGES)
    samples.cli("apply", "--yes")
    (samples.root / "data/visits/visits.csv").unlink()
    assert "9 of 9 passed" in samples.cli("smoke_test", *checks, "--released").stdout


@pytest.mark.parametrize(
    ("script", "shown"),
    [
        ("code_interpreter", "summary.md"),
        ("attachment", "QX-7294"),
        ("delegation", "ask_umbrella fetch_weather"),
        ("approval", "TOUR-"),
        ("as_user", "TRIP-9046"),
        ("web_search", "title='Tokyo Tower'"),
        ("ai_search", "09:35"),
    ],
)
def test_each_script_runs(samples, capsys, script, shown):
    with chdir(samples.root):
        runpy.run_path(f"samples/{script}.py")
    assert shown in capsys.readouterr().out


@pytest.mark.slow
def test_each_tool_has_a_span(samples):
    with serve(lambda request, body: Response()) as collector:
        checks = ("code-interpreter", "web-search", "ai-search", "delegation")
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
        samples.run(sys.executable, REPO / "scripts" / "smoke_test.py", *checks, env=env)
    sent = b"".join(request.state.body for request in collector.seen)
    for name in (b"code_interpreter", b"web_search", b"ai_search", b"ask_umbrella"):
        assert b"execute_tool " + name in sent


def test_the_manuals_agents_load_and_its_commands_run(samples):
    for number, text in enumerate(re.findall(r"```markdown\n(.*?)```", MANUAL, re.DOTALL)):
        samples.write(f"agents/manual{number}.agent.md", text)
    samples.cli("check")
    commands = re.findall(r'uv run agents ask (\S+) "(.*)" (\S+) (\S+)', MANUAL)
    shown = "".join(samples.cli("ask", *command).stdout for command in commands)
    assert "QX-7294" in shown
    assert "total visitors: 16475" in samples.read(".foundry/out/summary.md")


def test_the_manuals_entry_reaches_a_toolbox(project, agents, monkeypatch):
    async def fixed_token(connection, scope, client_id):
        return f"for-{scope}"

    monkeypatch.setattr("foundry_agents.client.connection.Connection._get_token", fixed_token)
    toolbox = MCPServer("support")
    ran = []

    @toolbox.tool(name="desk___find_ticket", annotations=ToolAnnotations(read_only_hint=True))
    def find_ticket(ticket_id: str) -> str:
        """Find a ticket."""
        return f"{ticket_id} is open."

    @toolbox.tool(name="desk___close_ticket")
    def close_ticket(ticket_id: str) -> None:
        """Close a ticket."""
        ran.append(ticket_id)

    path = "/api/projects/local/toolboxes/support/mcp"
    mcp_app = toolbox.streamable_http_app(streamable_http_path=path, stateless_http=True)
    emulator_app = create_app(agents.emulator)
    seen = set()

    async def foundry(scope, receive, send):
        if scope["type"] == "http" and scope["path"] != path:
            return await emulator_app(scope, receive, send)
        if scope["type"] == "http":
            seen.add((scope["query_string"], dict(scope["headers"])[b"authorization"]))
        return await mcp_app(scope, receive, send)

    project.write("mcp.json", re.search(r"```json\n(.*?)```", MANUAL, re.DOTALL)[1])
    project.agent("desk", "tools: [mcp: toolbox]")
    with Server(foundry) as server:
        agents.settings["FOUNDRY_PROJECT_ENDPOINT"] = f"{server.url}/api/projects/local"
        found = agents.ask("desk", "Find ticket T-1.")
        found.raise_for_status()
        assert "T-1 is open." in found.text
        assert agents.ask("desk", "Close ticket T-1.").status == "needs_approval"
    assert ran == []
    assert seen == {(b"api-version=v1", b"Bearer for-https://ai.azure.com/.default")}
