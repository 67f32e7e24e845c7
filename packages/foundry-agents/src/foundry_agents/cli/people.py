"""The commands about what is stored of people: approvals, audit, conversations, usage, forget."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from ..errors import ProjectError
from ..words import pluralize
from .base import (
    Command,
    caller_options,
    confirm,
    json_option,
    local_option,
    minute,
    note,
    one_line,
    print_json,
    say,
    table,
    with_foundry,
    yes_option,
)

if TYPE_CHECKING:
    from ..history import ApprovalRequest
    from ..results import Caller
    from ..session import Foundry

SOFT_DELETE_DAYS = 7  # as in infra/state-store.bicep

days_option = click.option(
    "--days",
    type=click.IntRange(1, 3650),
    metavar="N",
    help="Only the last N days, today included.",
)


@click.command(cls=Command)
@caller_options
@local_option
@json_option
def approvals(caller: str | None, groups: tuple[str, ...], local: bool, as_json: bool) -> None:
    """List the calls that wait, or those that one person may decide.

    \b
    agents approvals --caller mia --group managers
    """
    from .dialogue import as_caller, describe_pending

    person = as_caller(caller, groups)

    async def show(foundry: "Foundry") -> None:
        requests = await foundry.records.approvals(person)
        if as_json:
            return print_json({"pending": requests})
        for request in requests:
            asked = f"{request.caller or 'Nobody'} asked {request.agent}"
            ending = f", until {minute(request.expires)}" if request.expires else ""
            say(one_line(f"{asked} at {minute(request.requested)}{ending}."), bold=True)
            for call in request.calls:
                say(describe_pending(call), fg="yellow")
            for command in await _commands_to_decide(foundry, request, person, local):
                say(command)
            say()
        if not requests:
            say("Nothing waits.")

    with_foundry(local, show)


async def _commands_to_decide(
    foundry: "Foundry", request: "ApprovalRequest", person: "Caller | None", local: bool
) -> list[str]:
    """This person's command, or else one for each decider."""
    from .dialogue import approve_command, by_decider

    command = partial(approve_command, request.conversation, local=local)
    if person:
        return [command([call.id for call in request.calls], person.id, person.groups)]
    commands = []
    for group, ids in by_decider(request.calls).items():
        if group:
            commands.append(command(ids, "YOUR_ID", [group]))
        else:  # the agent may be only for the requester's groups
            transcript = await foundry.records.read(request.conversation)
            commands.append(command(ids, request.caller, transcript.caller_groups))
    return commands


@click.command(cls=Command)
@days_option
@local_option
@json_option
def audit(days: int | None, local: bool, as_json: bool) -> None:
    """Show who asked for approval, who decided, and what ran.

    \b
    agents audit --days 30 --json
    """
    from pydantic_core import to_json

    entries = with_foundry(local, lambda foundry: foundry.records.audit(days))
    if as_json:
        return print_json({"entries": entries})
    rows = [
        [
            minute(e.time),
            e.event,
            e.caller,
            e.by,
            f"{e.name} {to_json(e.arguments).decode()}",
            e.reason,
        ]
        for e in entries
    ]
    _table(["Time (UTC)", "Event", "Caller", "By", "Call", "Reason"], rows, "There are no entries.")


@click.command(cls=Command)
@click.option("--caller", metavar="ID", help="Only this person's.")
@local_option
@json_option
def conversations(caller: str | None, local: bool, as_json: bool) -> None:
    """List conversations, the latest first.

    \b
    agents conversations --caller ada
    """
    found = with_foundry(local, lambda foundry: foundry.records.conversations(caller))
    if as_json:
        return print_json({"conversations": found})
    rows = [[c.id, minute(c.updated), c.caller, c.agent, c.feedback, c.title] for c in found]
    headings = ["Conversation", "Updated (UTC)", "Caller", "Agent", "Thumb", "Title"]
    _table(headings, rows, "There are no conversations.")


@click.command(cls=Command)
@days_option
@local_option
@json_option
def usage(days: int | None, local: bool, as_json: bool) -> None:
    """Show the tokens by day, caller, agent and model.

    \b
    agents usage --days 7
    """
    found = with_foundry(local, lambda foundry: foundry.records.usage(days))
    if as_json:
        return print_json({"usage": found})
    rows = [
        [
            row.day,
            row.caller,
            row.agent,
            row.model,
            f"{row.input_tokens:,}",
            f"{row.output_tokens:,}",
        ]
        for row in found
    ]
    _table(["Day", "Caller", "Agent", "Model", "Input", "Output"], rows, "Nothing was used.")


@click.command(cls=Command)
@click.option("--caller", metavar="ID", help="Erase this person's conversations.")
@click.option(
    "--older-than",
    type=click.FloatRange(min=0),
    metavar="DAYS",
    help="Erase those that have been idle for this long.",
)
@yes_option
@local_option
@json_option
def forget(
    caller: str | None, older_than: float | None, yes: bool, local: bool, as_json: bool
) -> bool:
    """Erase conversations, with all that hangs on them.

    \b
    agents forget --caller ada
    agents forget --older-than 90 --yes
    """
    if caller is None and older_than is None:
        raise click.UsageError("Give --caller ID or --older-than DAYS.")

    def ask(ids: list[str]) -> bool:
        question = f"This erases {pluralize(len(ids), 'conversation')} for good."
        if not sys.stdin.isatty():
            raise ProjectError(f"{question} Add --yes to go on.")
        if not confirm(f"{question} Go on?"):
            raise ProjectError("Nothing was erased.")
        return True

    done = with_foundry(
        local, lambda foundry: foundry.records.forget(caller, older_than, yes or ask)
    )
    if as_json:
        print_json(done)
    else:
        say(f"Erased {pluralize(len(done.conversations), 'conversation')}.")
        say("The audit trail and usage keep callers' ids, and the arguments of their approvals.")
        say(f"On Azure, the store's soft delete keeps a copy for {SOFT_DELETE_DAYS} days.")
    for id in done.kept:
        note(f"An approved call is running in {id}. Run this again when it has ended.")
    return not done.kept


def _table(headings: list[str], rows: Sequence[Sequence[str | None]], if_empty: str) -> None:
    if rows:
        table(headings, rows)
    else:
        say(if_empty)


COMMANDS = [approvals, audit, conversations, usage, forget]
