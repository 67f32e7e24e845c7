"""Show progress and reports on a terminal."""

import sys
import textwrap
import time
from collections.abc import Iterable
from typing import Any, Self

from ..events import Event, Indexing, Retry
from ..findings import Finding
from .base import note, plain, print_json, say

COLOURS = {"ok": "green", "passed": "green", "failed": "red"}
MANY_DOCUMENTS = 20
SECONDS_BETWEEN_LINES = 10  # in a log, so a quick run adds none


class Progress:
    """Shows the upload of documents, and retries, on standard error."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._label = ""

    def __call__(self, event: Event) -> None:
        if isinstance(event, Indexing):
            self._indexing(event)
            return
        self.close()
        if isinstance(event, Retry):
            note(f"({event.text})", dim=True)

    def _indexing(self, event: Indexing) -> None:
        done, total = event.progress
        if sys.stderr.isatty():
            self._bar = self._bar or _start_bar(total)
            task = self._bar.task_ids[0]
            self._bar.update(task, description=plain(event.text), completed=done, total=total)
        elif event.text != self._label and total >= MANY_DOCUMENTS:
            self._label = event.text
            note(f"{event.text}: {total:,} documents")

    def close(self) -> None:
        """Take the bar off the screen."""
        if self._bar:
            self._bar.stop()
            self._bar = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Counter:
    """How far a run of many cases has come: a bar on a terminal, or a line now and then."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._done = 0
        self._bar: Any = None
        self._last_news = ""
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            self._bar = _start_bar(self._total, with_time_left=True)
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def advance(self, name: str) -> None:
        """Count a finished case."""
        self._done += 1
        if self._bar:
            self._bar.update(self._bar.task_ids[0], advance=1, description=plain(name))
        elif time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            note(f"[{self._done}/{self._total}] {name}", dim=True)

    def hear(self, event: Event) -> None:
        """The listener of the runs."""
        if not isinstance(event, Indexing | Retry):
            return
        if self._bar:
            news = event.text
            if isinstance(event, Indexing):
                news += " ({:,} of {:,})".format(*event.progress)
            self._bar.update(self._bar.task_ids[0], description=plain(news))
        elif event.text != self._last_news:
            self._last_news = event.text
            note(f"({event.text})", dim=True)


def _start_bar(total: int, with_time_left: bool = False) -> Any:
    from rich import progress
    from rich.console import Console

    columns: list[Any] = [progress.BarColumn(), progress.MofNCompleteColumn()]
    if with_time_left:
        columns.append(progress.TimeRemainingColumn())
    columns.append(progress.TextColumn("{task.description}", markup=False))
    bar = progress.Progress(*columns, console=Console(stderr=True), transient=True)
    bar.add_task("", total=total)
    bar.start()
    return bar


def row(status: str, text: str, *details: str) -> None:
    """One line of a report, with its details below it."""
    say(f"{status:<7} ", nl=False, fg=COLOURS.get(status, "yellow"))
    say(text)
    for detail in filter(None, details):
        say(textwrap.indent(detail, " " * 10))


def show_findings(findings: Iterable[Finding], as_json: bool, **extra: str) -> bool:
    """Print a report. True if nothing in it failed."""
    findings = list(findings)
    if as_json:
        print_json({**extra, "checks": findings})
    else:
        for finding in findings:
            fix = f"Fix: {finding.fix}" if finding.fix else ""
            row(finding.status, f"{finding.name}: {finding.detail}", fix)
    return all(finding.status != "failed" for finding in findings)
