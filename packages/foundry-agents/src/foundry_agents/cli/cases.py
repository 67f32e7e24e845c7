"""What the smoke test and `agents eval` share: their options, the run, and report files."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import ProjectError
from .base import Command, json_option, local_option, released_option

if TYPE_CHECKING:
    from ..checks.cases import Case
    from ..checks.outcomes import Report
    from ..checks.recorder import Recorder
    from ..checks.recordings import Kind
    from ..session import Foundry

INTERRUPTED = 130  # the exit status after Ctrl-C
# How each kind of report starts.
OPENINGS = {
    "junit": rb"(<\?xml[^>]*>\s*)?<testsuite",
    "markdown": rb"## Eval: ",
    "html": rb"<!doctype html>\s*<html.*<title>Eval: ",
}
RUN_OPTIONS = [
    click.option(
        "--repeat", type=click.IntRange(1, 1000), default=1, help="Run each case this many times."
    ),
    click.option(
        "--jobs",
        type=click.IntRange(1, 200),
        default=16,
        show_default=True,
        help="The most runs at once.",
    ),
    click.option(
        "--record", is_flag=True, help="Ask a real model, and keep its turns in recordings/."
    ),
    click.option("--replay", is_flag=True, help="Answer from recordings/, with no model."),
    released_option,
    local_option,
    json_option,
]


def run_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options of both commands."""
    for option in reversed(RUN_OPTIONS):
        command = option(command)
    return command


def prepare(
    kind: "Kind",
    *,
    record: bool,
    replay: bool,
    repeat: int,
    local: bool,
    released: bool,
    agent: str | None = None,
) -> tuple["Foundry", "Recorder | None"]:
    """The project to run cases on. With a recorder, it is on the emulator."""
    from ..session import Foundry

    if not (record or replay):
        return Foundry(local=local, released=released, passages=kind == "evals"), None
    if record and replay:
        raise ProjectError("Give either --record or --replay.")
    if repeat > 1:
        raise ProjectError("A recording answers the same each time. Leave out --repeat.")

    from ..checks.recorder import Recorder
    from ..client.local import MODEL_URL, model_to_record
    from ..project import Project

    settings = model_to_record(Project(), local) if record else {MODEL_URL: ""}
    foundry = Foundry(local=True, released=released, settings=settings, passages=True)
    options = ["--agent", agent] if agent else []
    if released:
        options.append("--released")
    return foundry, Recorder(kind, record, options)


async def run_cases(
    kind: "Kind",
    sides: list["Foundry"],
    cases: list["Case"],
    repeat: int,
    jobs: int,
    recorder: "Recorder | None",
) -> list["Report"]:
    """Run the cases on each open side, and show how far that has come."""
    from ..checks.runner import CaseRunner
    from .display import Counter

    with Counter(len(sides) * len(cases) * repeat) as counter:
        runner = CaseRunner(kind, repeat, jobs, recorder, counter.hear, counter.advance)
        return await runner.run(sides, cases)


class ReportingCommand(Command):
    """A command with report options."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if any(name in args for name in ctx.help_option_names):
            args = ["--help"]  # which must not cost the earlier reports
        try:
            return super().parse_args(ctx, list(args))
        except (click.NoSuchOption, click.BadOptionUsage):
            # Click stopped before it came to the reports, and the earlier ones have to go.
            lenient = click.Context(self, ignore_unknown_options=True, resilient_parsing=True)
            click.Command.parse_args(self, lenient, args)
            raise


def report_option(flag: str, help: str) -> Callable[[Any], Any]:
    """An option that names a report file."""
    kind = click.Path(dir_okay=False, path_type=Path)
    return click.option(flag, type=kind, is_eager=True, callback=_remove_earlier, help=help)


def _remove_earlier(ctx: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    """An earlier report goes before anything can fail, so that it never passes for this run's."""
    if path is None:
        return None
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_file():
            _require_report(path, OPENINGS[str(option.name)])
            path.unlink()
    except OSError as error:
        raise click.BadParameter(f"{path}: {error.strerror}.") from None
    return path


def _require_report(path: Path, opening: bytes) -> None:
    """Someone who takes the option for a switch names their data set after it."""
    with path.open("rb") as file:
        start = file.read(1000)
    if start and not re.match(opening, start):
        raise click.BadParameter(f"{path} exists, and is not such a report. Name another file.")


def write_report(path: Path, text: str) -> None:
    """Write a report, the same on every system."""
    path.write_text(text, encoding="utf-8", errors="replace", newline="\n")
