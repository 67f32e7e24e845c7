"""Every kind of tool, in the order in which a definition lists them."""

from ..parsing.files import StrictModel
from . import (
    ai_search,
    app_api,
    code_interpreter,
    delegate,
    file_search,
    functions,
    mcp,
    openapi,
    raw,
    skills,
    web_search,
)
from .base import Tool

TOOLS: list[type[Tool]] = [
    functions.FunctionTool,
    skills.SkillTool,
    delegate.DelegateTool,
    mcp.McpTool,
    app_api.AppApiTool,
    file_search.FileSearchTool,
    openapi.OpenApiTool,
    code_interpreter.CodeInterpreterTool,
    web_search.WebSearchTool,
    ai_search.AiSearchTool,
    raw.RawTool,
]
KINDS = {tool.kind: tool for tool in TOOLS}


def class_of(entry: StrictModel) -> type[Tool]:
    """The class that loads an entry. `openapi` has one for each `called_by`."""
    if isinstance(entry, openapi.OpenApiEntry):
        return app_api.AppApiTool if entry.called_by == "app" else openapi.OpenApiTool
    return next(tool for tool in TOOLS if type(entry) is tool.Entry)
