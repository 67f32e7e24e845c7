"""The commands about the quality of answers: eval and capture."""

from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import ProjectError
from .base import Command, json_option, local_option, note, print_json, run, say
from .cases import (
    INTERRUPTED,
    ReportingCommand,
    prepare,
    report_option,
    run_cases,
    run_options,
    write_report,
)

if TYPE_CHECKING:
    from ..evals.capture import Captured
    from ..evals.evaluation import Evaluation
    from ..session import Foundry

MOST_SHOWN = 20  # of the cases that did not pass


def _rate(text: str) -> float:
    with suppress(ValueError):
        rate = float(text.removesuffix("%"))
        if text.endswith("%"):
            rate = round(rate / 100, 12)  # 56.7 / 100 is a hair above 0.567
        if 0 <= rate <= 1:
            return rate
    raise ValueError(f"{text!r} is not a rate. Write it as 0.8 or as 80%.")


@click.command("eval", cls=ReportingCommand)
@click.argument(
    "files", nargs=-1, type=click.Path(exists=True, path_type=Path), metavar="[FILE]..."
)
@click.option("--agent", metavar="NAME", help="The agent for rows that name none.")
@click.option("--against", metavar="released|MODEL", help="Compare with the release or a model.")
@click.option(
    "--min-pass-rate",
    type=_rate,
    metavar="RATE",
    help="Exit with status 1 below this rate, such as 0.8 or 80%.",
)
@report_option("--junit", "Also write JUnit XML here.")
@report_option("--markdown", "Also write a summary for a pull request here.")
@report_option("--html", "Also write a page with every answer here.")
@run_options
def evaluate(
    files: tuple[Path, ...],
    agent: str | None,
    against: str | None,
    min_pass_rate: float | None,
    junit: Path | None,
    markdown: Path | None,
    html: Path | None,
    repeat: int,
    jobs: int,
    record: bool,
    replay: bool,
    released: bool,
    local: bool,
    as_json: bool,
) -> bool:
    """Measure the quality of answers, on the cases in evals/ or in the files given.

    \b
    agents eval --html .foundry/eval.html
    agents eval --against released --repeat 5
    agents eval faq.xlsx --agent helpdesk --min-pass-rate 0.9
    agents eval --replay
    """
    from ..evals.datasets import load_data_sets
    from ..evals.evaluation import Evaluation

    if against and (record or replay):
        raise ProjectError("A case has one recording, so there is nothing to hold it --against.")
    foundry, recorder = prepare(
        "evals",
        record=record,
        replay=replay,
        repeat=repeat,
        local=local,
        released=released,
        agent=agent,
    )
    sides = [foundry]
    if against:
        sides.append(_other_side(against, local=local, released=released))
    data = load_data_sets(foundry.project, files, agent)

    async def measure() -> Evaluation:
        async with AsyncExitStack() as stack:
            for side in sides:
                await stack.enter_async_context(side)
            reports = await run_cases("evals", sides, data.cases, repeat, jobs, recorder)
        return Evaluation(reports, data.notes)

    evaluation = run(measure())
    if as_json:
        print_json(evaluation.to_dict())
    else:
        _show_cases(evaluation)
        _show_figures(evaluation)
    _write(evaluation, junit, markdown, html)
    if recorder and record:
        note(recorder.summary())
    if evaluation.interrupted:
        raise click.exceptions.Exit(INTERRUPTED)
    if recorder and recorder.is_out_of_date:
        return False  # no pass rate makes up for that
    return _is_success(evaluation, min_pass_rate)


def _other_side(against: str, *, local: bool, released: bool) -> "Foundry":
    from ..session import Foundry

    if against.lower() not in ("released", "release"):
        return Foundry(local=local, released=released, model=against, passages=True)
    if released:
        raise ProjectError("With --released, both sides would be the release. Leave it out.")
    return Foundry(local=local, released=True, passages=True)


def _show_cases(evaluation: "Evaluation") -> None:
    from .display import row

    missed = [one for one in evaluation.measured.cases if one.status not in ("passed", "not_run")]
    for case in missed[:MOST_SHOWN]:
        title = f"{case.name}: {' '.join(case.question.split())[:100]}"
        row(case.status.replace("_", " "), title, case.detail)
    if len(missed) > MOST_SHOWN:
        say(f"{len(missed) - MOST_SHOWN} more did not pass. --html and --json have them all.")

    _show_hints(evaluation)
    for heading, changes in evaluation.changes.items():
        for change in changes:
            row(heading.lower(), f"{change.name}: {change.describe()}")


def _show_hints(evaluation: "Evaluation") -> None:
    """A wrong answer explains itself, while many cases share the one cause of an error."""
    shown = set()
    for side in evaluation.sides:
        for case in side.cases:
            if case.status == "failed" or not case.hint or case.hint in shown:
                continue
            shown.add(case.hint)
            if side is not evaluation.measured:
                say(f"{side.label}: {case.detail}")
            say(f"Hint: {case.hint}")


def _show_figures(evaluation: "Evaluation") -> None:
    rows = evaluation.figures()
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    say()
    for cells in rows:
        say("  ".join(map(str.ljust, cells, widths)).rstrip(), bold=cells[0] == "Pass rate")
    say()
    for remark in evaluation.remarks():
        say(remark)
    for line in evaluation.notes:
        say(f"Note: {line}")


def _write(
    evaluation: "Evaluation", junit: Path | None, markdown: Path | None, html: Path | None
) -> None:
    from ..evals.reports import as_markdown, as_page

    if junit:
        write_report(junit, evaluation.measured.to_junit("eval"))
    if markdown:
        write_report(markdown, as_markdown(evaluation))
    if html:
        write_report(html, as_page(evaluation))
    for path in filter(None, (junit, markdown, html)):
        note(f"Wrote {path}", dim=True)


def _is_success(evaluation: "Evaluation", min_pass_rate: float | None) -> bool:
    """Without a threshold, wrong answers are only measured, but the measuring has to work."""
    from ..evals.evaluation import percent

    side = evaluation.measured
    if evaluation.compared_nothing:
        return False
    if min_pass_rate is None:
        return side.total > 0 and not (side.counts["error"] or side.counts["skipped"])
    if side.pass_rate >= min_pass_rate:
        return True
    note(f"The pass rate is {percent(side.pass_rate)}, below {min_pass_rate * 100:g}%.", fg="red")
    return False


@click.command(cls=Command)
@click.argument("conversation")
@click.option("--name", help="The name of the case and its file. By default, AGENT-1 and so on.")
@local_option
@json_option
def capture(conversation: str, name: str | None, local: bool, as_json: bool) -> None:
    """Turn a real conversation into a case in evals/.

    \b
    agents capture conv_0123 --name late-refund
    """
    from ..evals.capture import capture
    from ..session import Foundry

    foundry = Foundry(local=local)

    async def write() -> "Captured":
        async with foundry:
            return await capture(foundry, conversation, name)

    def shown(path: Path) -> str:
        return path.relative_to(foundry.project.root).as_posix()

    captured = run(write())
    case = shown(captured.case)
    attachments = list(map(shown, captured.attachments))
    missing = list(map(shown, captured.missing))
    if as_json:
        print_json({"case": case, "attachments": attachments, "missing": missing})
    else:
        for path in (case, *attachments):
            say(f"Wrote {path}")
        for path in missing:
            say(f"Foundry did not give back {path}. Put it there, or take it out of the case.")
        say(f"Say under `judge` what a good answer does. `agents eval {case}` runs it.")
    note(
        "This holds a person's words and id, and any files of theirs. Read it before you commit "
        "it, since `agents forget` cannot erase it from git.",
        fg="yellow",
    )


COMMANDS = [evaluate, capture]
