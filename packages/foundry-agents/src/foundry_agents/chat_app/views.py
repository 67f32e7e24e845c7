"""Values as the page shows them."""

from contextlib import suppress
from dataclasses import replace

from pydantic_core import from_json, to_json

from ..history import ApprovalCall, ApprovalRequest, Transcript, Turn
from ..json_values import Json
from ..pages.citations import Part, mark_closest
from ..pages.views import as_html, as_text, show_citation
from ..project.agent import AgentListing
from ..results import PendingCall
from .runs import Run


def agent(listing: AgentListing) -> Json:
    """An agent, without whom it is for."""
    return {
        "name": listing.name,
        "title": listing.title,
        "description": listing.description,
        "takes_tables": listing.takes_tables,
    }


def progress(run: Run) -> Json:
    """All that there is of an answer so far, or how it ended."""
    shown = {"conversation": run.conversation, "status": "running", "html": _html(run.text)}
    if run.reply:
        html = _html(run.reply.text or run.text)
        return shown | run.reply.model_dump(include={"status", "text", "error"}) | {"html": html}
    if run.task.done():
        return shown | {"status": "stopped"}
    return shown


def conversation(transcript: Transcript, is_offline: bool) -> Json:
    """A conversation, with its answers rendered."""
    turns = [_turn(turn, is_offline) for turn in transcript.turns]
    return transcript.model_dump(exclude={"turns"}) | {"turns": turns}


def request(waiting: ApprovalRequest, agents: list[AgentListing]) -> Json:
    """A request for approval, with the title of its agent if that is among these."""
    title = next((agent.title for agent in agents if agent.name == waiting.agent), waiting.agent)
    return waiting.model_dump() | {"title": title, "calls": [_call(call) for call in waiting.calls]}


def document(text: str, answer: str) -> Json:
    """A cited text, with the line that is most like the answer marked."""
    parts = mark_closest([Part(text, "passage")], answer)
    return {"parts": [p if p.kind == "closest" else replace(p, kind="context") for p in parts]}


def _turn(turn: Turn, is_offline: bool) -> Json:
    return turn.model_dump() | {
        "html": _html(turn.text),
        "citations": [show_citation(citation, is_offline) for citation in turn.citations],
        "calls": [_call(call) for call in turn.calls],
    }


def _html(text: str) -> str:
    if text.startswith("{"):  # an agent with `output` answers in JSON, which is not Markdown
        with suppress(ValueError):
            text = f"```\n{to_json(from_json(text), indent=2).decode()}\n```"
    return as_html(text)


def _call(call: PendingCall | ApprovalCall) -> Json:
    arguments = call.arguments if isinstance(call.arguments, dict) else {"value": call.arguments}
    pairs = [(as_text(name), as_text(value)) for name, value in arguments.items()]
    return vars(call) | {"arguments": pairs}
