"""`function: MODULE:NAME` makes a plain typed function a strict tool."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import Field

from ..json_values import Json
from ..parsing.files import StrictModel
from .approval import ALWAYS, DEFAULT, NO_RULE, ApprovalKey, Approvals
from .base import CallContext, LoadContext, LocalTool, Tool
from .calls import call_user_code
from .signatures import import_function, read_signature


class FunctionEntry(StrictModel):
    """`- function: MODULE:NAME`, with its options."""

    function: str
    timeout: float = Field(default=30, gt=0)
    approval: ApprovalKey = None
    read_only: bool = False


@dataclass(frozen=True)
class FunctionTool(Tool):
    """Unless its entry says `read_only`, a function counts as one that may change something."""

    kind = "function"
    Entry = FunctionEntry

    function: LocalTool

    @classmethod
    def load(cls, entry: FunctionEntry, context: LoadContext) -> Self:
        rule = entry.approval
        if rule and rule.by and not rule.references and ALWAYS not in rule.when:
            raise ValueError(
                f"no call of a function waits by {DEFAULT}, so {rule.by} would decide nothing. "
                "Remove `when`, or name a function there."
            )
        function = import_function(context.root, entry.function)
        name = entry.function.strip().rpartition(":")[2]
        tool = function_tool(function, name, cls.kind, Approvals.load(entry.approval, context.root))
        return cls(replace(tool, timeout=entry.timeout, may_change=not entry.read_only))

    def functions(self) -> Sequence[LocalTool]:
        return [self.function]


def function_tool(
    function: Callable[..., Any], name: str, kind: str, approvals: Approvals = NO_RULE
) -> LocalTool:
    """A Python function, sync or async, as something that the model can call."""
    if not re.fullmatch(r"[A-Za-z0-9_]{1,64}", name):
        raise ValueError(
            f"{name!r} cannot be a tool's name. Use at most 64 letters (a to z), digits and _."
        )
    signature = read_signature(function, name)
    types = {parameter.name: parameter.annotation for parameter in signature.parameters.for_model}
    approvals.check({name: types})
    rule = approvals.rule_for(types, signature.values, may_change=True, waits_by_default=False)

    async def run(arguments: Json, context: CallContext) -> Any:
        given = signature.bind(arguments) | signature.parameters.with_caller(context.caller)
        return await call_user_code(function, given)

    return LocalTool(kind, name, signature.description, signature.schema, run, approval=rule)
