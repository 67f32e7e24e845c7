"""The commands that ask agents: ask, pipeline, chat and approve."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from ..errors import ProjectError
from .base import (
    Command,
    caller_options,
    json_option,
    local_option,
    note,
    released_option,
    say,
    stdout,
)

conversation_option = click.option(
    "--conversation", metavar="ID", help="Go on with an earlier conversation."
)
attach_option = click.option(
    "--attach",
    multiple=True,
    metavar="FILE",
    help="Send a picture, a PDF or a table with the question. May be repeated.",
)


def dialogue_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options that become a Dialogue."""
    save = click.option(
        "--save",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="FOLDER",
        help="Keep the files that the agent makes. Nothing is overwritten.",
    )
    return save(caller_options(released_option(local_option(command))))


@click.command(cls=Command)
@click.argument("agent")
@click.argument("question")
@conversation_option
@attach_option
@dialogue_options
@json_option
def ask(
    agent: str, question: str, conversation: str | None, attach: tuple[str, ...], **options: Any
) -> None:
    """Ask an agent, as its files are now. Nobody else's answers change.

    \b
    agents ask support "How do I reset my password?"
    agents ask analyst "What is the total?" --attach sales.csv --save out
    """
    from ..session import Foundry
    from .dialogue import Dialogue

    dialogue = Dialogue(**options)
    request = partial(
        Foundry.ask, agent=agent, question=question, conversation=conversation, attach=attach
    )
    dialogue.conclude(dialogue.send(request))


@click.command(cls=Command)
@click.argument("question")
@click.argument("agents", nargs=-1, required=True, metavar="AGENT...")
@click.option("--keep-going", is_flag=True, help="Run the later steps even if one fails.")
@conversation_option
@attach_option
@dialogue_options
@json_option
def pipeline(
    question: str,
    agents: tuple[str, ...],
    keep_going: bool,
    conversation: str | None,
    attach: tuple[str, ...],
    **options: Any,
) -> None:
    """Run agents in order on one conversation.

    \b
    agents pipeline "Can order A-17 be returned?" find-order support
    """
    from ..session import Foundry
    from .dialogue import Dialogue

    dialogue = Dialogue(headings=True, **options)
    request = partial(
        Foundry.pipeline,
        question=question,
        agents=agents,
        keep_going=keep_going,
        conversation=conversation,
        attach=attach,
    )
    dialogue.conclude(dialogue.send(request))


@click.command(cls=Command)
@click.argument("conversation")
@click.option("--deny", is_flag=True, help="Refuse the calls, or withdraw your own request.")
@click.option("--reason", metavar="TEXT", help="Why they are refused. The requester is told.")
@click.option(
    "--call",
    "calls",
    multiple=True,
    metavar="ID",
    help="Decide only if these are the calls that wait. May be repeated.",
)
@dialogue_options
@json_option
def approve(
    conversation: str, deny: bool, reason: str | None, calls: tuple[str, ...], **options: Any
) -> None:
    """Run the calls that wait in a conversation, and go on with the answer.

    \b
    agents approve conv_0123 --caller ada
    agents approve conv_0123 --caller mia --group managers --deny --reason "Over budget."
    """
    from ..session import Foundry
    from .dialogue import Dialogue

    dialogue = Dialogue(**options)
    request = partial(
        Foundry.resume,
        conversation=conversation,
        approve=not deny,
        calls=calls or None,
        reason=reason,
    )
    dialogue.conclude(dialogue.send(request))


@click.command(cls=Command)
@click.argument("agent")
@conversation_option
@dialogue_options
def chat(agent: str, conversation: str | None, **options: Any) -> None:
    """Talk with an agent in the terminal.

    Ctrl-C stops an answer. To leave, type exit, or press Ctrl-C at the prompt.
    """
    from ..project import Project
    from ..session import Foundry
    from .dialogue import Dialogue

    dialogue = Dialogue(**options)
    if not dialogue.released:
        Project().agent_file(agent)
    note(f"Talking to {agent}. Type exit to leave.")
    result = None
    for question in iter(_next_question, None):
        request = partial(Foundry.ask, agent=agent, question=question, conversation=conversation)
        try:
            result = dialogue.send(request)
            conversation = result.conversation_id
        except KeyboardInterrupt:
            conversation = dialogue.conversation or conversation
        except ProjectError as error:  # a file in mid-edit must not end the conversation
            if not conversation:
                raise
            note(f"Error: {error}", fg="red")
    if result:
        dialogue.conclude(result)


def _next_question() -> str | None:
    """The next line that is not blank. None once the user leaves."""
    while True:
        if stdout().isatty():
            say("> ", nl=False, bold=True)
        try:
            line = sys.stdin.readline()
        except KeyboardInterrupt:
            return None
        if not line or line.strip().lower() in ("exit", "quit"):
            return None
        if line.strip():
            return line.strip()


COMMANDS = [ask, pipeline, chat, approve]
