"""The command line. Commands import what they need when they run, so `--help` answers at once."""

import click

from . import evals, people, project, questions, releases, serve
from .base import EntryPoint


class Group(EntryPoint, click.Group):
    """The `agents` command."""


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"]})
def main() -> None:
    """Run and manage this project's agents, offline or on Microsoft Foundry.

    \b
    Exit status: 0 success; 1 a run or check failed; 2 bad usage, settings or files;
    3 a call waits for approval.
    """


for _module in (questions, project, people, releases, evals, serve):
    for _command in _module.COMMANDS:
        # Click would cut the summary short to fit one line.
        _command.short_help = (_command.help or "").partition("\n")[0]
        main.add_command(_command)
