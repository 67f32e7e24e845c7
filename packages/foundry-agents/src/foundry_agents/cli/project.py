"""The commands about the project itself: list, check, new and doctor."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from ..errors import Problems, ProjectError
from ..words import pluralize
from .base import Command, json_option, local_option, note, print_json, run, say

if TYPE_CHECKING:
    from ..checks.cases import Case
    from ..project import Project
    from ..project.agent import Agent
    from ..project.agent_file import AgentFile


@dataclass(frozen=True)
class Listed:
    """One agent, as `agents list` shows it."""

    name: str
    display_name: str
    description: str
    tools: list[str]  # the kinds
    tool_names: list[str]


@click.command("list", cls=Command)
@json_option
def list_agents(as_json: bool) -> None:
    """Show the agents, and the names by which checks know their tools."""
    from ..project import Project
    from ..settings import read_settings

    project = Project()
    read_settings(project.root).share(but=project.local_apps)  # modules read them on import
    errors = Problems()
    listed = {}
    for name in project.names():
        with errors.gather():
            file = project.agent_file(name)
            listed[name] = _listed(file, [])  # it stays in the list if a tool cannot be loaded
            listed[name] = _listed(file, _tool_names(project.load(file)))
    if not as_json:
        _show(list(listed.values()))
    errors.raise_any()
    if as_json:
        print_json(list(listed.values()))
    elif not listed:
        note("There are no agents yet. `agents new NAME` starts one.")


def _listed(file: "AgentFile", tool_names: list[str]) -> Listed:
    kinds = ["skill", "mcp"]
    if file.tools is not None:
        kinds = list(dict.fromkeys(kind for kind, _ in file.tools))
    display_name = file.front.name or file.name
    return Listed(file.name, display_name, file.front.description or "", kinds, tool_names)


def _tool_names(agent: "Agent") -> list[str]:
    """An MCP server is not asked, so `*` stands for its tools."""
    from ..tools.mcp import McpTool

    servers = [tool.server.name for tool in agent.tools if isinstance(tool, McpTool)]
    return [*agent.tool_names(), *(f"{server}_*" for server in servers)]


def _show(agents: list[Listed]) -> None:
    width = max((len(agent.name) for agent in agents), default=0)
    for agent in agents:
        about = agent.description
        if agent.display_name != agent.name:
            about = f"({agent.display_name}) {about}"
        say(f"{agent.name:<{width}}  {' '.join(about.split())}".rstrip())
        say(f"{'':<{width}}  Tools: {', '.join(agent.tool_names) or 'none'}", dim=True)


@click.command(cls=Command)
@json_option
def check(as_json: bool) -> None:
    """Validate every agent, tool, document, check and eval, offline."""
    from ..checks.validate import inspect, missing_from_cases
    from ..evals.datasets import read_data_sets
    from ..project import Project

    project = Project()
    found = inspect(project)
    data = read_data_sets(project)
    errors = [*found.errors, *data.errors, *missing_from_cases(project, found.agents, data.cases)]
    notes = [*found.notes, *data.notes]
    if not errors:  # a case that cannot be read may well have a recording
        notes += _unused_recordings(project, data.cases)
    secrets = _secret_names(project)
    if as_json:
        status = "failed" if errors else "passed"
        print_json({"status": status, "faults": errors, "notes": notes, "secrets": secrets})
    else:
        for line in notes:
            say(f"Note: {line}", dim=True)
        if secrets:
            advice = "To change that, see secrets and not-secrets under [tool.foundry]."
            say(f"Masked as secrets: {', '.join(secrets)}. {advice}", dim=True)
        for line in errors:
            say(line)
        total = pluralize(len(errors), "error") if errors else "No errors"
        say(f"{total} in a project of {pluralize(len(project.names()), 'agent')}.")
    if errors:
        raise click.exceptions.Exit(2)


def _unused_recordings(project: "Project", evals: list["Case"]) -> list[str]:
    from ..checks.cases import load_cases
    from ..checks.recordings import unused_recordings
    from ..settings import read_settings

    root = project.root
    masker = read_settings(root).masker
    return list(unused_recordings(root, {"checks": load_cases(root), "evals": evals}, masker))


def _secret_names(project: "Project") -> list[str]:
    from ..settings import read_settings

    try:
        return read_settings(project.root).masker.names
    except ProjectError:  # an unreadable .env is among the errors
        return []


@click.command(cls=Command)
@click.argument("name")
def new(name: str) -> None:
    """Start an agent, with a check of its own."""
    from ..checks.scaffold import new_agent
    from ..project import Project

    project = Project()
    agent, case = new_agent(project, name)
    for path in (agent, case):
        say(f"Wrote {path.relative_to(project.root).as_posix()}")
    say(f"Edit them, then run: uv run scripts/smoke_test.py {case.stem}")


@click.command(cls=Command)
@click.option(
    "--explain",
    metavar="ERROR",
    help="Only explain this error, as azd or an SDK printed it. With -, read standard input.",
)
@local_option
@json_option
def doctor(explain: str | None, local: bool, as_json: bool) -> bool:
    """Find what is wrong with the settings, sign-in, roles, store, model, APIs or release.

    \b
    agents doctor
    agents doctor --explain "401 (PermissionDenied)"
    """
    if explain is not None:
        return _explain(explain, as_json)

    from ..doctor import examine
    from ..project import Project
    from .display import show_findings

    report = run(examine(Project(), local))
    if not as_json:
        say(f"Target: {report.target}")
    return show_findings(report.findings, as_json, target=report.target)


def _explain(error: str, as_json: bool) -> bool:
    from ..findings import Finding
    from ..hints import hint
    from .display import show_findings

    if error == "-":
        error = sys.stdin.buffer.read().decode(errors="replace")
    advice = hint(error)
    if not advice:
        return show_findings([Finding("diagnosis", "failed", "Not a known error.")], as_json)
    if as_json:
        return show_findings([Finding("diagnosis", "warning", advice)], as_json)
    say(advice)
    return True


COMMANDS = [list_agents, check, new, doctor]
