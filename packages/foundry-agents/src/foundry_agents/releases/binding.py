"""The agent that an app runs for a release. The app's code may be older or newer than that."""

import inspect
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from ..errors import ProjectError, RunError
from ..json_values import Json
from ..parsing.files import StrictModel
from ..parsing.user_code import import_object
from ..project import Project
from ..project.agent import Agent, Audience, load_agent
from ..project.agent_file import AgentFile, parse_agent
from ..tools.approval import NEVER, ApprovalEntry, stricter
from ..tools.base import LoadContext, Outline, Tool
from ..tools.functions import FunctionEntry
from ..tools.mcp import McpEntry
from ..tools.openapi import OpenApiEntry, OpenApiTool
from ..tools.registry import TOOLS
from .ledger import AppNeeds

Entry = tuple[str, StrictModel]


def bind(
    project: Project,
    name: str,
    own: AgentFile | None,
    needs: AppNeeds | None,
    definition: Json,
    served: AppNeeds | None = None,
) -> Agent:
    """Bind a released definition to this app's code.

    Args:
        own: The app's file, if it has one.
        needs: What the release that has the definition recorded.
        served: What the served release recorded. It differs if another version is pinned.
    """
    own_needs = app_needs(project, own) if own else AppNeeds(tools=[])
    needs = needs or own_needs
    try:
        agent = _load(project, name, needs, own_needs, served or needs, definition)
        _check_functions(agent, definition)
    except (ProjectError, ValueError) as error:
        message = f"The released agent {name} needs what the code here lacks: {error}"
        raise RunError("code_mismatch", message) from None
    audience = Audience.of(known.groups for known in (needs, own_needs, served) if known)
    return replace(agent, audience=audience)


def app_needs(project: Project, file: AgentFile) -> AppNeeds:
    """What a release records of a file, but for its folders."""
    tools = file.front.tools
    if tools is None:  # with no such key, it has what the project grants at present
        context = _load_context(project, file)
        granted = [entry for kind in TOOLS for entry in kind.granted(context)]
        tools = [entry.model_dump(mode="json", exclude_unset=True) for entry in granted]
    return AppNeeds(
        tools=tools,
        output=file.front.output,
        groups=file.front.groups,
        max_output_tokens=file.front.max_output_tokens,
    )


def released_entries(name: str, needs: AppNeeds) -> Sequence[Entry]:
    """The recorded `tools` of an agent, parsed."""
    return _file(name, tools=needs.tools).tools or ()


def _load(
    project: Project,
    name: str,
    needs: AppNeeds,
    own: AppNeeds,
    served: AppNeeds,
    definition: Json,
) -> Agent:
    output = None
    if (definition.get("text") or {}).get("format", {}).get("type") == "json_schema":
        output = needs.output or "json"
    if output and output.lower() != "json" and output != own.output:
        _require_own_code(project.root, output)
    file = _file(
        name,
        tools=needs.tools,
        output=output,
        model=definition["model"],
        max_output_tokens=needs.max_output_tokens,
    )
    own_entries = released_entries(name, own)
    served_entries = released_entries(name, served)

    rebuilt = {kind: kind.from_definition(definition) for kind in TOOLS}
    if any(tool.may_change() for tool in rebuilt[OpenApiTool] or ()):
        _refuse_skipped_approval(file.tools or (), own_entries)
    entries = [
        _reconcile(project.root, entry, served_entries, own_entries)
        for entry in file.tools or ()
        if rebuilt[_class_of(entry)] is None
    ]
    file = replace(file, tools=tuple(entries))
    agent = load_agent(file, project.remote_name(name), _load_context(project, file))
    tools = [*agent.tools, *(tool for built in rebuilt.values() for tool in built or ())]
    tools.sort(key=lambda tool: TOOLS.index(type(tool)))
    return replace(agent, tools=tuple(tools), instructions=definition.get("instructions") or "")


def _refuse_skipped_approval(released: Sequence[Entry], own: Sequence[Entry]) -> None:
    """Foundry's calls cannot wait, so it may not change what the app's own file guards."""
    own_apis = [entry for _, entry in own if isinstance(entry, OpenApiEntry)]
    for _, entry in released:
        if not isinstance(entry, OpenApiEntry) or entry.called_by == "app" or entry in own_apis:
            continue
        for api in own_apis:
            is_same = PureWindowsPath(api.openapi) == PureWindowsPath(entry.openapi)
            waits = api.called_by == "app" and not (api.approval and api.approval.when == [NEVER])
            if entry.operations and is_same and waits:
                raise ValueError(
                    f"it has Foundry call {entry.openapi}, which cannot wait for the approval "
                    "that the agent's file asks for."
                )


def _class_of(entry: Entry) -> type[Tool]:
    return next(kind for kind in TOOLS if kind.kind == entry[0] and kind.takes(entry[1]))


def _file(name: str, **front: Any) -> AgentFile:
    text = f"---\n{json.dumps(front, ensure_ascii=False)}\n---\nAs released."
    return parse_agent(name, "release", text)


def _load_context(project: Project, file: AgentFile) -> LoadContext:
    return LoadContext(
        root=project.root,
        agent=file.name,
        place=file.source.place("tools"),
        capabilities=lambda: project.capabilities,
        outline=lambda name: Outline("", []),  # `apply` checked and released the delegates
    )


def _reconcile(
    root: Path, released: Entry, served_entries: Sequence[Entry], own_entries: Sequence[Entry]
) -> Entry:
    """A released entry, made as careful as the other entries for the same tool."""
    kind, entry = released
    served = _same_tool(released, served_entries)
    own = _same_tool(released, own_entries)
    if isinstance(entry, FunctionEntry):
        entry = _reconcile_function(root, entry, own[0] if own else None)
    elif isinstance(entry, OpenApiEntry):
        entry = _reconcile_api(entry, own)
    elif not isinstance(entry, McpEntry):
        return released
    own_rules = [name for other in own if other.approval for name in other.approval.references]
    approval = _with_own_code(root, entry.approval, own_rules)
    for other in served:
        approval = stricter(_with_own_code(root, other.approval, own_rules), approval)
    for other in own:
        approval = stricter(approval, other.approval)
    return kind, entry.model_copy(update={"approval": approval})


def _same_tool(entry: Entry, others: Sequence[Entry]) -> list[Any]:
    """The entries that may be about the same calls. An API may be split among several."""
    found = [other[1] for other in others if _subject(other) == _subject(entry)]
    return [keys for keys in found if _selected(keys) == _selected(entry[1])] or found


def _selected(entry: StrictModel) -> object:
    return (entry.operations, entry.exclude) if isinstance(entry, OpenApiEntry) else None


def _with_own_code(root: Path, rule: ApprovalEntry | None, own: list[str]) -> ApprovalEntry | None:
    """A released rule, with each function that it names found in the app's code."""
    if not rule:
        return None
    known = {_last_name(reference): reference for reference in own}
    found = {r: _locate(root, r, known.get(_last_name(r))) for r in rule.references}
    return rule.model_copy(update={"when": [found.get(text, text) for text in rule.when]})


def _reconcile_api(entry: OpenApiEntry, own: list[OpenApiEntry]) -> OpenApiEntry:
    """Whoever can write a release must not be able to say where an app sends tokens and keys."""
    ways = [{"server": one.server, "auth": one.auth, "headers": one.headers} for one in own]
    if not ways or any(way != ways[0] for way in ways):
        raise ValueError(f"the agent's file has no one entry that calls {entry.openapi} itself.")
    if entry.as_caller and not own[0].as_caller:
        raise ValueError(f"the agent's file does not call {entry.openapi} with `auth: caller`.")
    return entry.model_copy(update=ways[0])


def _reconcile_function(
    root: Path, entry: FunctionEntry, own: FunctionEntry | None
) -> FunctionEntry:
    reference = _locate(root, entry.function, own.function if own else None)
    read_only = entry.read_only and (not own or own.read_only)
    return entry.model_copy(update={"function": reference, "read_only": read_only})


def _locate(root: Path, released: str, own: str | None) -> str:
    """The function that a release names, or else the app's own of that name, which has moved."""
    try:
        _require_own_code(root, released)
    except ValueError:
        if own is None:
            raise
        return own
    return released


def _subject(entry: Entry) -> tuple[str, ...]:
    """What an entry is about. A function is known by its name, in whichever module."""
    kind, keys = entry
    if isinstance(keys, OpenApiEntry):
        document = PureWindowsPath(keys.openapi.strip()).as_posix()  # it takes either slash
        return kind, document, keys.name or "", keys.called_by
    return kind, _last_name(str(getattr(keys, kind, "")))


def _last_name(reference: str) -> str:
    return reference.strip().rpartition(":")[2]


def _require_own_code(root: Path, reference: str) -> None:
    """Whoever can write to Foundry must not be able to make an app run any installed code."""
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
    for name, schema in taken.items():
        # In a strict schema, null stands for a parameter's default.
        has_default = name not in own.get("required", []) or {"type": "null"} in schema.get(
            "anyOf", []
        )
        if name not in sent and not has_default:
            raise ValueError(f"the function {function} here also needs {name!r}.")
