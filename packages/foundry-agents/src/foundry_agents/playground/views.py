"""A turn as the page shows it."""

import json
from typing import Any

from ..json_values import Json
from ..pages.views import as_html, as_text, show_citation
from .turns import Call, Step, Turn

MAX_OUTPUT_CHARACTERS = 50_000
MAX_SUMMARY_CHARACTERS = 200


def show_turn(turn: Turn) -> Json:
    """The turn, ready to be drawn."""
    shown = turn.model_dump(exclude={"steps"})
    steps = turn.steps
    if turn.pending and turn.status != "needs_approval":  # the later steps are in a later turn
        steps = [step for step in steps if step.status != "waiting"]
    return shown | {"steps": [_show_step(step, turn.is_offline) for step in steps]}


def _show_step(step: Step, is_offline: bool) -> Json:
    return step.model_dump(exclude={"calls"}) | {
        "html": as_html(step.text),
        "output": _as_text(step.output),
        "citations": [show_citation(one.model_dump(), is_offline) for one in step.citations],
        "calls": [_show_call(call) for call in step.calls],
        "pending": [
            call.model_dump() | {"arguments": _as_text(call.arguments)} for call in step.pending
        ],
    }


def _show_call(call: Call) -> Json:
    shown = call.model_dump(exclude={"arguments", "output"})
    shown["summary"] = _summary(call.arguments)[:MAX_SUMMARY_CHARACTERS]
    shown["passages"] = call.passages
    if call.kind == "code_interpreter" and isinstance(call.arguments, dict):
        shown["code"] = _as_text(call.arguments.get("code"))
        shown["summary"] = shown["code"].partition("\n")[0][:MAX_SUMMARY_CHARACTERS]
    elif call.arguments:
        shown["arguments"] = _as_text(call.arguments)
    is_only_error = isinstance(call.output, dict) and list(call.output) == ["error"]
    if is_only_error and call.status != "completed":
        shown["output"] = _shortened(_as_text(call.output["error"]))
    elif not shown["passages"]:
        shown["output"] = _shortened(_as_text(call.output))
    return shown


def _summary(arguments: Any) -> str:
    if not isinstance(arguments, dict):
        return _as_text(arguments)
    pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in arguments.items())
    return as_text(", ".join(pairs))


def _as_text(value: Any) -> str:
    return "" if value is None else as_text(value)


def _shortened(text: str) -> str:
    left_out = len(text) - MAX_OUTPUT_CHARACTERS
    if left_out <= 0:
        return text
    return f"{text[:MAX_OUTPUT_CHARACTERS]}\n({left_out:,} more characters are not shown.)"
