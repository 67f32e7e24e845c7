"""What every command shares: the process, options, output, and failures without a traceback."""

import gc
import io
import logging
import os
import re
import sys
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import redirect_stdout, suppress
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ..errors import ProjectError, RunError

if TYPE_CHECKING:
    from ..session import Foundry

T = TypeVar("T")

# What these would log reaches the user as an error of ours, and some log URLs that hold a key.
QUIET_LOGGERS = ("azure", "httpx2", "mcp.client")
GC_THRESHOLD = 200_000
MAX_COLUMN = 60  # a longer cell pushes the rest of its row aside

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON value and nothing else."
)
local_option = click.option(
    "--local", is_flag=True, help="Use the emulator, whatever the settings say."
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Answer yes to every question.")
released_option = click.option(
    "--released", is_flag=True, help="Use the release that is served, not the working copy."
)


def caller_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """--caller and --group."""
    groups = click.option(
        "--group",
        "groups",
        multiple=True,
        metavar="NAME",
        help="A group of the caller's. May be repeated.",
    )
    caller = click.option("--caller", metavar="ID", help="Who is asking or deciding.")
    return caller(groups(command))


class EntryPoint(click.Command):
    """Calling the command, as a script does, takes over the process. `main` alone does not."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Importing the SDKs makes millions of objects that stay. Sweeping them would take a
        # third of a command's time.
        gc.set_threshold(GC_THRESHOLD)
        for name in QUIET_LOGGERS:
            logging.getLogger(name).setLevel(logging.CRITICAL)
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # a pipe on Windows is not UTF-8
                stream.reconfigure(encoding="utf-8", errors="replace")
        if isinstance(sys.stdin, io.TextIOWrapper):
            sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")
        if "--json" in sys.argv:
            # A program that a user's tool starts writes to descriptor 1, so we take it away.
            sys.stdout = os.fdopen(os.dup(1), "w", encoding="utf-8")
            os.dup2(2, 1)
        try:
            return super().__call__(*args, **kwargs)
        finally:
            gc.freeze()  # spares the last sweep, at exit


class Command(EntryPoint):
    """A command returns False to exit with status 1."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        as_json = "--json" in args
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            if as_json:
                print_json(_failure("bad_usage", error.format_message(), ""))
            raise

    def invoke(self, ctx: click.Context) -> None:
        ctx.meta["stdout"] = sys.stdout
        try:
            with redirect_stdout(sys.stderr):  # a print() in a tool must not land in our output
                succeeded = super().invoke(ctx) is not False
        except BrokenPipeError:
            raise
        except ProjectError as error:
            _fail(ctx, "invalid_project", str(error))
            ctx.exit(2)
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            _fail(ctx, "invalid_project", f"{place}{error.strerror or error}.")
            ctx.exit(2)
        except RunError as error:
            from ..hints import hint

            _fail(ctx, error.code, error.message, hint(error))
            ctx.exit(1)
        ctx.exit(0 if succeeded else 1)


def _fail(ctx: click.Context, code: str, message: str, hint: str = "") -> None:
    message = _masked(message)
    show_error(code, message, hint)
    if ctx.params.get("as_json"):
        print_json(_failure(code, message, hint))


def _masked(message: str) -> str:
    """An error can quote anything, such as what a user's module raised on import."""
    from ..project.project import find_root
    from ..settings import read_settings

    with suppress(ProjectError, OSError, ValueError):  # the error may be that .env is unreadable
        return read_settings(find_root()).masker.error(message)
    return message


def _failure(code: str, message: str, hint: str) -> dict[str, object]:
    return {"status": "failed", "last_error": {"code": code, "message": message}, "hint": hint}


def run(work: Coroutine[Any, Any, T]) -> T:
    """Run a command's async part. The errors of the SDKs become RunError."""
    import asyncio

    from ..client.failures import translated

    with translated():
        return asyncio.run(work)


def with_foundry(local: bool, work: Callable[["Foundry"], Awaitable[T]]) -> T:
    """Run a command's async part, with the project open."""
    from ..session import Foundry

    async def opened() -> T:
        async with Foundry(local=local) as foundry:
            return await work(foundry)

    return run(opened())


def plain(text: str) -> str:
    """Text from a model, a tool or a file cannot drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def one_line(text: str) -> str:
    """Text with what a terminal would hide spelt out, so that its author cannot forge a line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def minute(time: str) -> str:
    """An ISO 8601 time, as a table shows it."""
    return time[:16].replace("T", " ")


def stdout() -> Any:
    """The real standard output, which a command's own `sys.stdout` is not."""
    return click.get_current_context().meta.get("stdout", sys.stdout)


def say(text: str = "", nl: bool = True, **style: Any) -> None:
    """The command's output. Styles are dropped when it is piped."""
    text = plain(text)
    click.echo(click.style(text, **style) if style else text, stdout(), nl=nl)


def note(text: str, **style: Any) -> None:
    """Progress and errors."""
    click.secho(plain(text), err=True, **style)


def show_error(code: str, message: str, hint: str) -> None:
    """Why something failed, and what to do about it."""
    label = "Error" if code == "invalid_project" else f"Error ({code})"
    note(f"{label}: {message}", fg="red")
    if hint:
        note(f"Hint: {hint}")


def table(headings: list[str], rows: Sequence[Sequence[str | None]]) -> None:
    """Rows in columns, with a dash where there is no value."""
    lines = [headings, *(["-" if cell is None else one_line(cell) for cell in row] for row in rows)]
    widths = [min(MAX_COLUMN, max(map(len, column))) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        say("  ".join(cells).rstrip(), bold=line is headings)


def confirm(question: str, nl: bool = True, **style: Any) -> bool:
    """Ask on standard error. Anything but yes means no, and so does the end of the input."""
    note(f"{question} [y/N]" if nl else f"{question} [y/N] ", nl=nl, **style)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def print_json(value: Any) -> None:
    """The command's one JSON value."""
    from pydantic_core import to_json

    text = to_json(value, indent=2, ensure_ascii=True, inf_nan_mode="null").decode()
    click.echo(text, stdout())
