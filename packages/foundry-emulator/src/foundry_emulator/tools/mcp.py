"""The service-side MCP tool."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from ..errors import ApiError, invalid, refused_input, tool_failed
from ..models import Call, Tool
from ..store import Json
from ..wire import Body
from . import http_client
from .base import Entry, Exchange, Item, ItemType, Kind, Name, Run, arguments_of

if TYPE_CHECKING:
    from mcp import Client

MAX_PAGES = 100


class _Filter(Body):
    tool_names: list[str] | None = None
    read_only: bool | None = None


_Rule = Literal["always", "never"]


class _Entry(Entry):
    server_label: Name
    server_url: str = Field(pattern="^https?://")
    server_description: str | None = None
    require_approval: _Rule | dict[_Rule, _Filter] = "always"
    allowed_tools: list[str] | _Filter | None = None
    project_connection_id: str | None = None
    headers: dict[str, str] | None = None
    authorization: str | None = None


class _CallItem(Item):
    server_label: str
    name: str
    arguments: str


class _Decision(Item):
    approval_request_id: str
    approve: bool


class Mcp(Kind):
    """Lists a server's tools for each response, and calls one once it is approved."""

    entry = _Entry
    items: ClassVar = {
        "mcp_list_tools": ItemType("mcpl_", Item, has_status=False),
        "mcp_call": ItemType("mcp_", _CallItem),
        "mcp_approval_request": ItemType("mcpr_", _CallItem, has_status=False),
        "mcp_approval_response": ItemType("mcpa_", _Decision),
    }

    async def offer(self, run: Run, entry: Json) -> list[Tool]:
        allowed = entry.get("allowed_tools")
        if isinstance(allowed, list):
            allowed = {"tool_names": allowed}
        tools = await _list_tools(run, entry)
        tools = [tool for tool in tools if _matches(tool, allowed or {})]

        label = entry["server_label"]
        listings = _of_type(run.history, "mcp_list_tools")
        if not any(listing.get("server_label") == label for listing in listings):
            run.output.start("mcp_list_tools", server_label=label, tools=[])
            run.output.finish(tools=[_listed(tool) for tool in tools])
        return tools

    def needs_caller(self, tool: Tool) -> bool:
        rule = tool.source.get("require_approval", "always")
        if not isinstance(rule, dict):
            return bool(rule != "never")
        if rule.get("always") and _matches(tool, rule["always"]):
            return True
        return not (rule.get("never") and _matches(tool, rule["never"]))

    async def call(self, run: Run, tool: Tool, call: Call) -> None:
        if self.needs_caller(tool):
            run.output.start("mcp_approval_request", **_names(tool), arguments=call.text)
            run.output.finish()
        else:
            await _call_server(run, tool, call)

    def check_history(self, items: list[Json]) -> None:
        asked = {item["id"] for item in _of_type(items, "mcp_approval_request")}
        decided = {item["approval_request_id"] for item in _of_type(items, "mcp_approval_response")}
        if asked - decided:
            waiting = min(asked - decided)
            raise refused_input(
                f"The following MCP approval requests do not have an approval: {waiting}."
            )
        if decided - asked:
            raise invalid(f"Unknown approval request {min(decided - asked)}.", "input")

    async def resume(self, run: Run, tools: Mapping[str, Tool]) -> None:
        decisions = _of_type(run.history, "mcp_approval_response")
        approved = {item["approval_request_id"] for item in decisions if item["approve"]}
        done = {str(item.get("approval_request_id")) for item in _of_type(run.history, "mcp_call")}
        for request in _of_type(run.history, "mcp_approval_request"):
            if request["id"] in approved - done:
                tool = tools.get(_full_name(request))
                if tool is None or tool.source["type"] != "mcp":
                    raise tool_failed()
                call = Call(tool.name, request["arguments"])
                await _call_server(run, tool, call, approval_request_id=request["id"])

    def recall(self, item: Json, answer: Json) -> Exchange | None:
        if item["type"] == "mcp_call":
            output = str(item.get("error") or item.get("output"))
            return Exchange(_full_name(item), item["arguments"], output)
        if item["type"] == "mcp_approval_request" and answer.get("approve") is False:
            return Exchange(_full_name(item), item["arguments"], "Not approved.")
        return None


def _of_type(items: list[Json], type: str) -> list[Json]:
    return [item for item in items if item["type"] == type]


def _matches(tool: Tool, filter: Json) -> bool:
    names = filter.get("tool_names")
    if names is not None and tool.source["name"] not in names:
        return False
    return filter.get("read_only") in (None, bool(tool.source["read_only"]))


def _names(tool: Tool) -> Json:
    return {"server_label": tool.source["server_label"], "name": tool.source["name"]}


def _full_name(named: Json) -> str:
    return f"{named['server_label']}_{named['name']}"


def _listed(tool: Tool) -> Json:
    return {
        "name": tool.source["name"],
        "description": tool.description,
        "input_schema": tool.parameters,
        "annotations": {},
    }


async def _list_tools(run: Run, entry: Json) -> list[Tool]:
    async with _connect(run, entry) as client:
        listed = []
        cursor = None
        for _ in range(MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            listed += page.tools
            cursor = page.next_cursor
            if not cursor:
                break
        else:
            raise ValueError("The list of tools does not end.")
    tools = []
    for tool in listed:
        read_only = tool.annotations.read_only_hint if tool.annotations else None
        source = entry | {"name": tool.name, "read_only": read_only}
        tools.append(Tool(_full_name(source), tool.description or "", tool.input_schema, source))
    return tools


async def _call_server(run: Run, tool: Tool, call: Call, **fields: str) -> None:
    arguments = arguments_of(call)
    run.output.start("mcp_call", **_names(tool), arguments=call.text, **fields)
    async with _connect(run, tool.source) as client:
        result = await client.call_tool(tool.source["name"], arguments)
    text = "\n".join(part.text for part in result.content if part.type == "text")
    if result.is_error:
        run.output.finish(error=text, status="failed")
    else:
        run.output.finish(output=text)


@asynccontextmanager
async def _connect(run: Run, entry: Json) -> AsyncIterator["Client"]:
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    url = entry["server_url"]
    headers = dict(entry.get("headers") or {})
    connection = entry.get("project_connection_id") or ""
    token = entry.get("authorization") or run.services.connection_secret(connection)
    if token:
        headers["Authorization"] = f"Bearer {token.removeprefix('Bearer ')}"
    try:
        async with (
            http_client(url, run.services.tool_timeout, headers) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            yield client
    except Exception as error:  # transport errors arrive in groups, of many types
        message = f"Error reaching the MCP server '{entry['server_label']}'."
        raise ApiError(424, "external_connector_error", message, "tools", openai=True) from error
