"""The agent that an app runs for a release. The app's code may be older or newer than that.

Where the two differ, the more careful one holds. And whoever can write a release must not be able
to make an app run any installed code, or send tokens and keys elsewhere.
"""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from ..errors import ProjectError, RunError
from ..json_values import Json
from ..parsing.files import StrictModel
from ..project import Project
from ..project.agent import Agent, Audience, load_agent
from ..project.agent_file import AgentFile, released_agent
from ..tools.approval import NEVER, ApprovalEntry, stricter
from ..tools.base import LoadContext, Outline, Tool
from ..tools.functions import FunctionEntry
from ..tools.mcp import McpEntry
from ..tools.openapi import OpenApiEntry, OpenApiTool
from ..tools.registry import TOOLS, class_of
from ..user_code import import_object
from .ledger import AppNeeds

Entries = Sequence[StrictModel]


def app_needs(project: Project, file: AgentFile) -> AppNeeds:
    """What a release records of a file, but for its folders."""
    return AppNeeds(
        tools=project.tool_entries(file),
        output=file.front.output,
        groups=file.front.groups,
        max_output_tokens=file.front.max_output_tokens,
    )


def bind(
    project: Project,
    name: str,
    own_file: AgentFile | None,
    needs: AppNeeds | None,
    definition: Json,
    served: AppNeeds | None = None,
) -> Agent:
    """Bind a released definition to this app's code.

    Args:
        own_file: The app's file, if it has one.
        needs: What the release that has the definition recorded.
        served: What the served release recorded. It differs if another version is pinned.
    """
    own = app_needs(project, own_file) if own_file else AppNeeds(tools=[])
    needs = needs or own
    served = served or needs
    try:
        agent = _load(project, name, definition, needs, served, own)
        _check_functions(agent, definition)
    except (ProjectError, ValueError) as error:
        message = f"The released agent {name} needs what the code here lacks: {error}"
        raise RunError("code_mismatch", message) from None
    return replace(agent, audience=Audience.of([needs.groups, own.groups, served.groups]))


def _load(
    project: Project, name: str, definition: Json, needs: AppNeeds, served: AppNeeds, own: AppNeeds
) -> Agent:
    output = None
    if (definition.get("text") or {}).get("format", {}).get("type") == "json_schema":
        output = needs.output or "json"
    if output and output.lower() != "json" and output != own.output:
        _require_own_code(project.root, output)
    file = released_agent(
        name,
        tools=needs.tools,
        output=output,
        model=definition["model"],
        max_output_tokens=needs.max_output_tokens,
    )
    served_entries = _entries(released_agent(name, tools=served.tools))
    own_entries = _entries(released_agent(name, tools=own.tools))

    rebuilt = {kind: kind.from_definition(definition) for kind in TOOLS}
    if any(tool.may_change() for tool in rebuilt[OpenApiTool] or ()):
        _refuse_skipped_approval(_entries(file), own_entries)
    entries = [
        (kind, _reconcile(project.root, entry, served_entries, own_entries))
        for kind, entry in file.tools or ()
        if rebuilt[class_of(entry)] is None
    ]
    context = LoadContext(
        root=project.root,
        agent=name,
        place=file.source.place("tools"),
        capabilities=lambda: project.capabilities,
        outline=lambda delegate: Outline("", []),  # `apply` checked and released the delegates
    )
    agent = load_agent(replace(file, tools=tuple(entries)), project.remote_name(name), context)
    tools = [*agent.tools, *(tool for built in rebuilt.values() for tool in built or ())]
    tools.sort(key=lambda tool: TOOLS.index(type(tool)))
    return replace(agent, tools=tuple(tools), instructions=definition.get("instructions") or "")


def _entries(file: AgentFile) -> Entries:
    return [entry for _, entry in file.tools or ()]


def _refuse_skipped_approval(released: Entries, own: Entries) -> None:
    """Foundry's calls cannot wait, so it may not change what the app's own file guards."""
    guarded = {
        PureWindowsPath(entry.openapi)
        for entry in own
        if isinstance(entry, OpenApiEntry)
        and entry.called_by == "app"
        and not (entry.approval and entry.approval.when == [NEVER])
    }
    for entry in released:
        if not isinstance(entry, OpenApiEntry) or entry.called_by == "app" or entry in own:
            continue
        if entry.operations and PureWindowsPath(entry.openapi) in guarded:
            raise ValueError(
                f"it has Foundry call {entry.openapi}, which cannot wait for the approval "
                "that the agent's file asks for."
            )


def _reconcile(
    root: Path, entry: StrictModel, all_served: Entries, all_own: Entries
) -> StrictModel:
    """A released entry, made as careful as the other entries for the same tool."""
    if not isinstance(entry, FunctionEntry | OpenApiEntry | McpEntry):
        return entry
    own = _same_tool(entry, all_own)
    own_rules = [name for other in own if other.approval for name in other.approval.references]
    update: Json = {}
    if isinstance(entry, FunctionEntry):
        update["function"] = _locate(root, entry.function, own[0].function if own else None)
        update["read_only"] = entry.read_only and (not own or own[0].read_only)
    elif isinstance(entry, OpenApiEntry):
        update = _own_way_to_call(entry, own)
    approval = _with_own_code(root, entry.approval, own_rules)
    for other in _same_tool(entry, all_served):
        approval = stricter(_with_own_code(root, other.approval, own_rules), approval)
    for other in own:
        approval = stricter(approval, other.approval)
    return entry.model_copy(update=update | {"approval": approval})


def _same_tool(entry: StrictModel, others: Entries) -> list[Any]:
    """The entries that may be about the same calls. An API may be split among several."""
    found = [other for other in others if _subject(other) == _subject(entry)]
    return [other for other in found if _selected(other) == _selected(entry)] or found


def _subject(entry: StrictModel) -> tuple[str, ...]:
    """What an entry is about. A function is known by its name, in whichever module."""
    kind = class_of(entry).kind
    if isinstance(entry, OpenApiEntry):
        document = PureWindowsPath(entry.openapi.strip()).as_posix()  # it takes either slash
        return kind, document, entry.name or "", entry.called_by
    return kind, _last_name(str(getattr(entry, kind, "")))


def _selected(entry: StrictModel) -> object:
    return (entry.operations, entry.exclude) if isinstance(entry, OpenApiEntry) else None


def _last_name(reference: str) -> str:
    return reference.strip().rpartition(":")[2]


def _own_way_to_call(entry: OpenApiEntry, own: list[OpenApiEntry]) -> Json:
    """Only the app's own file says where its tokens and keys go."""
    ways = [{"server": one.server, "auth": one.auth, "headers": one.headers} for one in own]
    if not ways or any(way != ways[0] for way in ways):
        raise ValueError(f"the agent's file has no one entry that calls {entry.openapi} itself.")
    if entry.as_caller and not own[0].as_caller:
        raise ValueError(f"the agent's file does not call {entry.openapi} with `auth: caller`.")
    return ways[0]


def _with_own_code(root: Path, rule: ApprovalEntry | None, own: list[str]) -> ApprovalEntry | None:
    """A released rule, with each function that it names found in the app's code."""
    if not rule:
        return None
    known = {_last_name(reference): reference for reference in own}
    found = {r: _locate(root, r, known.get(_last_name(r))) for r in rule.references}
    return rule.model_copy(update={"when": [found.get(text, text) for text in rule.when]})


def _locate(root: Path, released: str, own: str | None) -> str:
    """The function that a release names, or else the app's own of that name, which has moved."""
    try:
        _require_own_code(root, released)
    except ValueError:
        if own is None:
            raise
        return own
    return released


def _require_own_code(root: Path, reference: str) -> None:
    module = root.joinpath(*reference.strip().partition(":")[0].split("."))
    if not (_is_own(root, Path(f"{module}.py")) or _is_own(root, module / "__init__.py")):
        raise ValueError(f"{reference} is in none of the project's modules.")
    found = import_object(root, reference)
    defined_in = inspect.getmodule(inspect.unwrap(found))
    if not _is_own(root, Path(getattr(defined_in, "__file__", None) or "")):
        raise ValueError(f"{reference} is not defined in the project's modules.")


def _is_own(root: Path, file: Path) -> bool:
    file = file.resolve()
    if not (file.is_file() and file.is_relative_to(root)):
        return False
    parts = file.relative_to(root).parts
    if parts[0] == "vendor" or "site-packages" in parts:
        return False
    return not any(part.startswith(".") for part in parts)


def _check_functions(agent: Agent, definition: Json) -> None:
    """Raise if the model may make a call that the app cannot run."""
    known = {function.name: function for tool in agent.tools for function in tool.functions()}
    has_server = any(type(tool).open is not Tool.open for tool in agent.tools)
    for released in definition.get("tools") or []:
        if released.get("type") != "function":
            continue
        name = released["name"]
        if name in known:
            _check_parameters(name, released.get("parameters") or {}, known[name].parameters)
        elif released.get("strict") or not has_server:  # a server's functions are never strict
            raise ValueError(f"there is no function {name}.")


def _check_parameters(function: str, released: Json, own: Json) -> None:
    sent = released.get("properties", {})
    taken = own.get("properties", {})
    for name in sent:
        if name not in taken:
            raise ValueError(f"the function {function} has no parameter {name!r}.")
    for name in own.get("required", []):
        # In a strict schema, null stands for a parameter's default.
        if name in taken.keys() - sent and {"type": "null"} not in taken[name].get("anyOf", []):
            raise ValueError(f"the function {function} here also needs {name!r}.")
