"""Hold the calls that a case names against the tools that its agents have.

A slip under `calls` fails the case. One under `not_calls` would pass for ever, so a run looks too.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..errors import FoundryError, suggest
from ..project.agent import Agent
from ..tools.base import LocalTool, Tool
from ..tools.mcp import McpTool
from .cases import Case, ExpectedCall

if TYPE_CHECKING:  # `agents check` must not wait for the SDK to load
    from ..client.connection import Connection


@dataclass(frozen=True)
class KnownTool:
    """What can be told of a tool's calls before any is made."""

    kind: str
    parameters: list[str] | None  # None if any name may occur


def misnamed_calls(case: Case, agents: list[Agent]) -> Iterator[str]:
    """An error for each call that the agents cannot make, as far as that is known offline."""
    tools = _tools_of(agents)
    servers = [tool for tool in tools if isinstance(tool, McpTool)]
    known = _known(tools, [function for tool in tools for function in tool.functions()])
    for turn in case.all_turns:
        for call in [*(turn.expect.calls or []), *turn.expect.not_calls]:
            if call.name in known or not any(server.may_offer(call.name) for server in servers):
                yield from _errors(case, call, tools, known)


async def misnamed_not_calls(connection: "Connection", case: Case) -> list[str]:
    """An error for each entry of `not_calls` that no call could match. MCP servers are asked."""
    calls = [call for turn in case.all_turns for call in turn.expect.not_calls]
    if not calls:
        return []
    project = connection.project
    with suppress(FoundryError):  # the run meets the same cause, and reports it
        agents = project.with_delegates(project.agents(case.agents))
        functions = []
        async with connection.toolbox() as toolbox:
            for agent in agents:
                functions += await toolbox.functions(agent.tools, case.place)
        tools = _tools_of(agents)
        known = _known(tools, functions)
        return [error for call in calls for error in _errors(case, call, tools, known)]
    return []


def _errors(
    case: Case, call: ExpectedCall, tools: list[Tool], known: dict[str, list[KnownTool]]
) -> Iterator[str]:
    if call.name not in known:
        if not any(tool.kind == "raw" for tool in tools):  # only Foundry knows its calls' names
            who = ", ".join(case.agents)
            yield f"{case.place}: {who} has no tool {call.name!r}. {suggest(call.name, known)}"
        return
    namesakes = known[call.name]
    if call.kind and not any(tool.kind == call.kind for tool in namesakes):
        yield f"{case.place}: the kind of {call.name} is {namesakes[0].kind}, not {call.kind}."
    if list(call.arguments) == ["contains"] or any(tool.parameters is None for tool in namesakes):
        return
    parameters = [name for tool in namesakes for name in tool.parameters or []]
    for name in call.arguments:
        if name not in parameters:
            advice = suggest(name, parameters)
            yield f"{case.place}: {call.name} has no parameter {name!r}. {advice}"


def _known(tools: list[Tool], functions: Sequence[LocalTool]) -> dict[str, list[KnownTool]]:
    """The tools by name. Two agents of one case may each have a tool of the same name."""
    known: dict[str, list[KnownTool]] = {}
    for function in functions:
        known.setdefault(function.name, []).append(KnownTool(function.kind, _parameters(function)))
    for tool in tools:
        if not tool.functions():
            for name in tool.names():
                known.setdefault(name, []).append(KnownTool(tool.kind, None))
    return known


def _parameters(function: LocalTool) -> list[str] | None:
    schema = function.parameters
    if "properties" not in schema or schema.get("additionalProperties"):
        return None
    return list(schema["properties"])


def _tools_of(agents: list[Agent]) -> list[Tool]:
    return [tool for agent in agents for tool in agent.tools]
