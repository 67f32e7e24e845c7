"""The commands about releases: plan, apply, releases, rollback, destroy and clean."""

import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

import click

from ..words import pluralize
from .base import (
    Command,
    confirm,
    json_option,
    local_option,
    minute,
    note,
    print_json,
    say,
    table,
    with_foundry,
    yes_option,
)

if TYPE_CHECKING:
    from ..events import Listener
    from ..releases.manager import Consent, Releases
    from ..releases.reports import Change, ReleaseSummary, Report

T = TypeVar("T")

names_argument = click.argument("names", nargs=-1, metavar="[AGENT]...")


@click.command(cls=Command)
@names_argument
@local_option
@json_option
def plan(names: tuple[str, ...], local: bool, as_json: bool) -> bool:
    """Show how the working copy differs from the served release.

    \b
    agents plan city-guide
    """
    report = _call(local, lambda releases, progress: releases.plan(names, on_event=progress))
    return _show(report, as_json, "to make")


@click.command(cls=Command)
@names_argument
@click.option(
    "--keep",
    type=click.IntRange(min=1),
    help="How many releases to keep from now on. At first it is 3.",
)
@yes_option
@local_option
@json_option
def apply(names: tuple[str, ...], keep: int | None, yes: bool, local: bool, as_json: bool) -> bool:
    """Make a release of the working copy, and serve it to everyone.

    It asks before it removes an agent, and if this checkout lacks the served release's commit.
    Given names, it releases those agents, and the others stay as they are.

    \b
    agents apply
    agents apply city-guide --keep 5
    """

    def work(releases: "Releases", progress: "Listener") -> Awaitable["Report"]:
        remove = _consent(yes, releases)
        overwrite = yes or _ask_to_overwrite
        return releases.apply(
            names, remove=remove, overwrite=overwrite, keep=keep, on_event=progress
        )

    return _show(_call(local, work), as_json)


@click.command("releases", cls=Command)
@local_option
@json_option
def list_releases(local: bool, as_json: bool) -> None:
    """List the kept releases, and show which one is served."""

    async def work(releases: "Releases", progress: "Listener") -> None:
        history = await releases.history(on_event=progress)
        target = releases.connection.target
        if as_json:
            print_json({"target": target, "releases": history})
            return
        if history:
            headings = ["Release", "Made (UTC)", "Commit", "Agents", "", "By"]
            table(headings, [_release_row(release) for release in history])
        say(f"{_pluralize_or_no(len(history), 'release')} ({target}).")

    _call(local, work)


@click.command(cls=Command)
@click.argument("number", type=int, required=False)
@yes_option
@local_option
@json_option
def rollback(number: int | None, yes: bool, local: bool, as_json: bool) -> bool:
    """Serve an earlier release again, with its instructions, tools and documents.

    With no NUMBER, that is the release that the served one replaced. It asks before it removes an
    agent which that release lacks.

    \b
    agents rollback
    agents rollback 2 --yes
    """

    def work(releases: "Releases", progress: "Listener") -> Awaitable["Report"]:
        return releases.rollback(number, remove=_consent(yes, releases), on_event=progress)

    return _show(_call(local, work), as_json)


@click.command(cls=Command)
@yes_option
@local_option
@json_option
def destroy(yes: bool, local: bool, as_json: bool) -> bool:
    """Remove this project's releases and sandboxes from Foundry."""

    def work(releases: "Releases", progress: "Listener") -> Awaitable["Report"]:
        return releases.destroy(remove=_consent(yes, releases), on_event=progress)

    return _show(_call(local, work), as_json)


@click.command(cls=Command)
@click.option("--all", "everyone", is_flag=True, help="Remove the sandboxes of all checkouts.")
@click.option("--yes", "-y", is_flag=True, expose_value=False, help="Not needed: it never asks.")
@local_option
@json_option
def clean(everyone: bool, local: bool, as_json: bool) -> bool:
    """Remove this checkout's sandbox from Foundry. The next question makes it again."""

    def work(releases: "Releases", progress: "Listener") -> Awaitable["Report"]:
        return releases.clean(everyone=everyone, on_event=progress)

    return _show(_call(local, work), as_json)


def _call(local: bool, work: Callable[["Releases", "Listener"], Awaitable[T]]) -> T:
    from .display import Progress

    with Progress() as progress:
        return with_foundry(local, lambda foundry: work(foundry.releases, progress))


def _consent(yes: bool, releases: "Releases") -> "Consent":
    def ask(removals: list["Change"]) -> bool:
        note("\n".join(_change_line(change) for change in removals))
        target = releases.connection.target
        return confirm(
            f"These are this project's ({target}), but a teammate may use them. Remove them?"
        )

    return yes or ask


def _ask_to_overwrite(served: "ReleaseSummary", changes: list["Change"]) -> bool:
    from ..releases.manager import describe_missed

    if not sys.stdin.isatty():
        return False
    note("\n".join(_change_line(change) for change in changes))
    return confirm(f"{describe_missed(served)} Go on?")


def _show(report: "Report", as_json: bool, state: str = "made") -> bool:
    """Print a report. Returns whether all that was asked for is done."""
    if as_json:
        print_json(report)
    else:
        _show_changes(report, state)
    for line in report.notes:
        note(line, dim=True)
    for warning in report.warnings:
        note(warning, fg="yellow")
    if report.kept:
        note(f"Nothing was removed. Pass --yes to remove these {len(report.kept)}.")
    for agent in report.left_out:
        note(f"Left out {agent.agent}: {agent.reason}", fg=None if agent.optional else "red")
    if not all(agent.optional for agent in report.left_out):
        raise click.exceptions.Exit(2)
    return not report.kept


def _show_changes(report: "Report", state: str) -> None:
    for change in report.changes:
        say(_change_line(change))
        if change.detail:
            say("\n".join(f"    {line}" for line in change.detail.splitlines()), dim=True)
    for pin in report.pins:
        say(
            f"{pin.agent} is pinned to version {pin.version} in the portal. Its endpoint and your "
            "apps use that version until it is unpinned."
        )
    served = f"Release {report.release} is served." if report.release else "No release is served."
    say(f"{_pluralize_or_no(len(report.changes), 'change')} {state} ({report.target}). {served}")


def _change_line(change: "Change") -> str:
    return f"{change.action} {change.kind} {change.name}"


def _release_row(release: "ReleaseSummary") -> list[str | None]:
    commit = (release.commit or "no commit")[:10]
    if release.dirty:
        commit += " with edits"
    state = "served" if release.served else ""
    agents = str(len(release.agents))
    return [str(release.number), minute(release.time), commit, agents, state, release.author]


def _pluralize_or_no(count: int, noun: str) -> str:
    return pluralize(count, noun) if count else f"No {noun}s"


COMMANDS = [plan, apply, list_releases, rollback, destroy, clean]
