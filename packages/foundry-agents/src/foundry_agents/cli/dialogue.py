"""One run on a terminal: what is shown of it, and a person's decisions on its way."""

import shlex
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import click
from pydantic_core import to_json

from ..errors import ProjectError
from ..events import AgentFinished, AgentStarted, Event, TextDelta, ToolFinished, ToolStarted
from ..results import Caller, Outcome, PendingCall, PipelineResult, Result, ToolCall, UrlCitation
from ..session import Foundry
from .base import confirm, note, one_line, print_json, run, say, show_error, stdout
from .display import Progress

TOKEN = "FOUNDRY_CALLER_TOKEN"  # not an option, which other users of the machine could read

# A method of Foundry with its own arguments bound. It still takes those that all of them have.
Request = Callable[..., Awaitable[Outcome]]
MAX_SHOWN = 160


@dataclass
class Dialogue:
    """The options of a command that talks to agents."""

    local: bool
    released: bool = False
    caller: str | None = None
    groups: tuple[str, ...] = ()
    as_json: bool = False
    save: Path | None = None
    headings: bool = False
    conversation: str | None = field(default=None, init=False)  # known before there is a result

    def send(self, request: Request) -> Outcome:
        """Make the request. On a terminal, ask about each call that waits, and go on."""
        try:
            result = run(self._send(request))
            while (own := by_decider(result.pending).get(None)) and self._has_person():
                decision = partial(
                    Foundry.resume,
                    conversation=str(result.conversation_id),
                    approve=confirm("Run it?", nl=False, bold=True),
                    calls=own,
                )
                result = run(self._send(decision))
            return result
        except KeyboardInterrupt:
            note("\n(stopped)")
            if self.conversation:
                note(f"Conversation: {self.conversation}", dim=True)
            raise

    def conclude(self, result: Outcome) -> None:
        """Print the end, and exit with the result's status."""
        if self.as_json:
            print_json(result)
        else:
            if isinstance(result, PipelineResult):
                ending = "waits" if result.pending else result.status
                say(f"== The pipeline {ending} ({result.target}).", bold=True)
            self._show_next_step(result)
        statuses = {"completed": 0, "failed": 1, "needs_approval": 3}
        raise click.exceptions.Exit(statuses[result.status])

    def _show_next_step(self, result: Outcome) -> None:
        if result.conversation_id:
            say(f"Conversation: {result.conversation_id}", dim=True)
        id = str(result.conversation_id)
        for group, calls in by_decider(result.pending).items():
            if group:
                command = approve_command(id, calls, "THEIR_ID", [group], self.local)
                say(f"Someone else in {group} decides with: {command}")
            else:
                command = approve_command(
                    id, calls, self.caller, self.groups, self.local, self.save
                )
                say(f"To run what waits: {command}")
        if result.pending:
            say("To refuse it, add --deny.")

    async def _send(self, request: Request) -> Outcome:
        with Progress() if self.as_json else Transcript(self.headings) as show:

            def listen(event: Event) -> None:
                if isinstance(event, AgentStarted) and not event.parent:
                    self.conversation = event.conversation_id
                show(event)

            async with Foundry(local=self.local, released=self.released) as foundry:
                caller = as_caller(self.caller, self.groups, foundry.settings.get(TOKEN))
                return await request(foundry, caller=caller, save=self.save, on_event=listen)

    def _has_person(self) -> bool:
        return not self.as_json and sys.stdin.isatty() and stdout().isatty()


def as_caller(id: str | None, groups: Sequence[str], token: str = "") -> Caller | None:
    """The person that --caller and --group name."""
    if id is None and groups:
        raise ProjectError("--group needs --caller.")
    return None if id is None else Caller(id, groups=tuple(groups), token=token or None)


def by_decider(calls: Sequence[PendingCall]) -> dict[str | None, list[str]]:
    """The ids of the calls that each group decides. Under None are the requester's own."""
    ids: dict[str | None, list[str]] = {}
    for call in calls:
        ids.setdefault(call.by, []).append(call.id)
    return ids


def approve_command(
    conversation: str,
    calls: Sequence[str],
    caller: str | None,
    groups: Sequence[str],
    local: bool,
    save: Path | None = None,
) -> str:
    """The command that decides just these calls."""
    command = ["uv", "run", "agents", "approve", conversation]
    for call in calls:
        command += ["--call", call]
    if local:
        command.append("--local")
    if caller:
        command += ["--caller", caller]
    for group in groups:
        command += ["--group", group]
    if save:
        command += ["--save", save.as_posix()]
    return one_line(shlex.join(command))


class Transcript(Progress):
    """A terminal gets the answer as it comes. A pipe gets it once it is known to be good."""

    def __init__(self, headings: bool = False) -> None:
        super().__init__()
        self._headings = headings
        self._live = stdout().isatty()
        self._mid_line = False
        self._depths: dict[str | None, int] = {None: 0}  # by the id of the call that delegated
        self._shown: set[str] = set()

    def __call__(self, event: Event) -> None:
        if self._mid_line and not isinstance(event, TextDelta):
            say()
            self._mid_line = False
        super().__call__(event)
        depth = self._depths.get(event.parent, 0)
        match event:
            case ToolStarted(call=call):
                self._depths[call.id] = depth + 1
                if call.arguments and (self._live or call.kind == "agent"):
                    self._request(call, depth)
            case ToolFinished(call=call):
                self._request(call, depth)
                _show_output(call, "   " * depth)
            case AgentStarted(parent=None) if self._headings:
                say(f"== {event.agent}", bold=True)
            case TextDelta(parent=None) if self._live:
                say(event.text, nl=False)
                self._mid_line = True
            case AgentFinished(parent=None):
                self._finished(event.result)

    def _request(self, call: ToolCall, depth: int) -> None:
        if call.id in self._shown:
            return
        self._shown.add(call.id)
        indent = "   " * depth
        if call.kind == "code_interpreter" and isinstance(call.arguments.get("code"), str):
            say(f"{indent}-> {call.name}", fg="cyan")
            for line in call.arguments["code"].splitlines():
                say(f"{indent}   {line}", dim=True)
        else:
            say(f"{indent}-> {call.name} {_short(call.arguments)}", fg="cyan")

    def _finished(self, result: Result) -> None:
        if result.text and not self._live:
            if result.output is None:
                say(result.text)
            else:
                say(to_json(result.output, indent=2).decode())
        for citation in result.citations:
            if isinstance(citation, UrlCitation):
                say(f"Source: {citation.title} ({citation.url})")
            else:
                say(f"Source: {citation.file}")
        for file in result.files:
            if file.path:
                say(f"Saved: {file.path}")
            else:
                say(f"Made: {file.name} (add --save FOLDER to keep such files)")
        for call in result.pending:
            say(describe_pending(call), fg="yellow")
        if result.last_error:
            show_error(result.last_error.code, result.last_error.message, result.hint)
        facts: list[str] = [result.target]
        if result.model:
            source = "working copy" if result.release is None else f"release {result.release}"
            facts += [source, f"{result.model} model"]
        facts += [f"{result.usage.total_tokens:,} tokens", f"{result.seconds:.1f} s"]
        failed = [call.name for call in result.all_calls() if call.failed and not call.denied]
        if failed:
            facts.append(f"{' and '.join(dict.fromkeys(failed))} failed")
        say(f"[{result.status}: {', '.join(facts)}]", dim=True)


def _show_output(call: ToolCall, indent: str) -> None:
    if call.output is not None:
        colour = "red" if call.failed else "cyan"
        say(f"{indent}<- {_short(call.output)} ({call.seconds:.2f} s)", fg=colour)
    if call.masked:
        say(f"{indent}   Masked in this result: {', '.join(call.masked)}", fg="yellow")
    if call.raised_at:
        say(f"{indent}   {call.name} raised at {call.raised_at}", fg="red", bold=True)


def describe_pending(call: PendingCall) -> str:
    """A waiting call with all of its arguments. What a terminal would hide is spelt out."""
    arguments = to_json(call.arguments, indent=2).decode()
    visible = "\n".join(map(one_line, arguments.split("\n")))
    by = f" by {call.by}" if call.by else ""
    return f"Waits for approval{by}: {call.name} {visible}"


def _short(value: Any) -> str:
    text = to_json(value).decode()
    if len(text) <= MAX_SHOWN:
        return text
    return f"{text[: MAX_SHOWN - 3]}..."
