"""scripts/smoke_test.py."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .base import note, print_json, run, say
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
    from ..checks.outcomes import CaseResult, Report
    from ..session import Foundry


@click.command(cls=ReportingCommand)
@click.argument("names", nargs=-1, metavar="[CHECK]...")
@report_option("--junit", "Also write JUnit XML here.")
@run_options
def smoke_test(
    names: tuple[str, ...],
    repeat: int,
    jobs: int,
    junit: Path | None,
    record: bool,
    replay: bool,
    released: bool,
    local: bool,
    as_json: bool,
) -> bool:
    """Run the cases in checks/, or the cases or files named. A skip is not a success.

    \b
    uv run scripts/smoke_test.py
    uv run scripts/smoke_test.py --released --junit .foundry/junit.xml
    uv run scripts/smoke_test.py function openapi --repeat 10
    uv run scripts/smoke_test.py --replay
    """
    from ..checks.cases import load_cases, select

    foundry, recorder = prepare(
        "checks", record=record, replay=replay, repeat=repeat, local=local, released=released
    )
    cases = select(load_cases(foundry.project.root), names)

    async def check() -> "Report":
        async with foundry:
            (report,) = await run_cases("checks", [foundry], cases, repeat, jobs, recorder)
            if released and not names and report.is_green:  # or the release may be unreadable
                report.cases.extend(await _ask_hosted_agents(foundry))
            return report

    report = run(check())
    if junit:
        write_report(junit, report.to_junit("smoke"))
    if as_json:
        print_json({"target": report.target, "checks": [case.to_dict() for case in report.cases]})
    else:
        _show_cases(report)
        _show_summary(report)
    if recorder and record:
        note(recorder.summary())
    if report.interrupted:
        raise click.exceptions.Exit(INTERRUPTED)
    return report.is_green


async def _ask_hosted_agents(foundry: "Foundry") -> list["CaseResult"]:
    from ..checks.outcomes import CaseResult
    from ..hosted.smoke import QUESTION, ask_hosted_agents

    attempts = await ask_hosted_agents(foundry)
    return [CaseResult(name, QUESTION, [attempt]) for name, attempt in attempts.items()]


def _show_cases(report: "Report") -> None:
    from .display import row

    width = max(len(case.name) for case in report.cases)
    for case in report.cases:
        text = f"{case.name:<{width}} {case.seconds:6.2f} s"
        if case.status in ("not_set_up", "not_run"):
            text = case.name
        elif len(case.attempts) > 1:
            text += f" median, {case.slowest_seconds:.2f} s slowest, {case.tokens:,} tokens, "
            text += f"{case.counts['passed']} of {len(case.attempts)} passed"
        if case.model_judged:
            text += " (model-judged)"
        hint = f"Hint: {case.hint}" if case.hint else ""
        row(case.status.replace("_", " "), text, case.detail, hint)


def _show_summary(report: "Report") -> None:
    from ..checks.outcomes import STAND_IN

    statuses = [case.status for case in report.cases]
    not_set_up = statuses.count("not_set_up")
    count = f"{statuses.count('passed')} of {len(statuses) - not_set_up} passed"
    if not_set_up:
        count += f", {not_set_up} not set up"
    source = "Model: none answered."
    if report.models:
        source = f"Model: {', '.join(report.models)}. Answered by: {report.answered_by}."
    say(f"{count}. Target: {report.target}. {source}", bold=True)
    if STAND_IN in report.models:
        say("The stand-in proves the wiring, not the quality of answers.")
