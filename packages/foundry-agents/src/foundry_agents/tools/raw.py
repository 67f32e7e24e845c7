"""`raw: {type: ...}` sends any other tool that Foundry runs, as it is written."""

from dataclasses import dataclass
from typing import Self

from pydantic import JsonValue

from ..json_values import Json, json_value
from ..parsing.files import StrictModel
from .base import CallUpdate, LoadContext, Resources, Tool

# Foundry hands the calls of these back. Unanswered, they would block the conversation.
RUN_BY_THE_CALLER = ("function", "custom", "computer_use_preview", "local_shell", "apply_patch")
BOOKKEEPING = {"type", "id", "call_id", "status", "name", "agent_reference", "response_id"}
OUTPUT_KEYS = ("error", "output", "outputs", "result", "results")


class RawEntry(StrictModel):
    """`- raw: {type: TYPE, ...}`."""

    raw: dict[str, JsonValue]


@dataclass(frozen=True)
class RawTool(Tool):
    """It takes every item that no other tool has claimed, so it is the registry's last kind."""

    kind = "raw"
    Entry = RawEntry
    span_type = "extension"

    definition: Json

    @classmethod
    def load(cls, entry: RawEntry, context: LoadContext) -> Self:
        tool_type = entry.raw.get("type")
        if not isinstance(tool_type, str):
            raise ValueError("a raw tool needs its `type`, such as {type: bing_grounding}.")
        if tool_type in RUN_BY_THE_CALLER:
            raise ValueError(f"nothing would run a raw {tool_type} tool. Use `- function:`.")
        if tool_type == "mcp" and entry.raw.get("require_approval") != "never":
            raise ValueError(
                "a raw MCP tool cannot wait for a person. Use `- mcp:`, which can, or give it "
                "`require_approval: never` and list the harmless tools in `allowed_tools`."
            )
        return cls(entry.raw)

    async def definitions(self, resources: Resources) -> list[Json]:
        return [self.definition]

    def may_change(self) -> bool:
        return True

    def read(self, item: Json, done: bool) -> CallUpdate | None:
        if item["type"] == "mcp_list_tools":
            return None
        if item["type"].startswith("openapi_call") and not done:  # it may be an `openapi` tool's
            return None
        id = item.get("call_id") or item["id"]
        name = item.get("name") or item["type"].removesuffix("_output").removesuffix("_call")
        if not done:
            return CallUpdate(id, name)
        output = next((json_value(item[key]) for key in OUTPUT_KEYS if item.get(key)), None)
        failed = item.get("status") == "failed" or bool(item.get("error"))
        if item["type"].endswith("_output"):
            return CallUpdate(id, name, output=output, finished=True, failed=failed)
        # A call with a `call_id` gets its output in an item of its own.
        finished = failed or not item.get("call_id")
        return CallUpdate(id, name, _arguments(item), output, finished, failed)


def _arguments(item: Json) -> object:
    if "arguments" in item:
        return json_value(item["arguments"])
    return {key: value for key, value in item.items() if key not in {*BOOKKEEPING, *OUTPUT_KEYS}}
