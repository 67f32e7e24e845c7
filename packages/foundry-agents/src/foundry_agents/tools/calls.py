"""Run one function in this process. Whatever goes wrong is the model's to hear, as its output."""

import asyncio
import inspect
import math
import threading
import traceback
from collections.abc import AsyncIterator, Callable, Iterator, Sequence, ValuesView
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from anyio import CapacityLimiter, to_thread
from pydantic_core import PydanticSerializationError, from_json, to_json

from ..json_values import Json
from ..results import ToolCall
from ..settings import Settings
from .base import CallContext, LocalTool

MAX_OUTPUT_CHARACTERS = 1_000_000
MAX_ITEMS = MAX_OUTPUT_CHARACTERS  # so an endless generator ends as a result that is too long
MAX_ERROR_CHARACTERS = 2000
MAX_HUNG_CALLS = 16  # of one function, in one process

# The sync calls that are running: an event that is set once nobody waits, and the function.
_running: dict[threading.Event, Callable[..., Any]] = {}


@dataclass(frozen=True)
class Returned:
    """What came of a call."""

    output: Any
    failed: bool = False
    raised_at: str = ""
    is_unknown: bool = False  # no answer came, so it may still have its effect


class CallFailedError(Exception):
    """A failure that the model hears as it is written, with any details beside it."""

    def __init__(self, message: str, *, is_unknown: bool = False, **details: Any) -> None:
        super().__init__(message)
        self.returned = _failure(message, is_unknown=is_unknown, **details)


async def run_function(
    function: LocalTool | None, call: ToolCall, context: CallContext, settings: Settings
) -> Returned:
    """Call the function within its time limit, and give its value as plain JSON."""
    if not function:
        return _failure(f"There is no tool {call.name!r}.")
    if not isinstance(call.arguments, dict):
        return _failure("The arguments are not a JSON object.")
    limit = asyncio.timeout(function.timeout)
    try:
        async with limit:
            value = await function.run(call.arguments, context)
        return Returned(_as_json(value))
    except CallFailedError as error:
        return error.returned
    except (Exception, BaseExceptionGroup, SystemExit, asyncio.CancelledError) as error:
        if isinstance(error, asyncio.CancelledError) and _is_run_cancelled():
            raise
        if limit.expired():
            late = f"TimeoutError: No result within {function.timeout:g} seconds."
            return _failure(late, is_unknown=True)
        causes = _ungrouped(error)
        reason = "; ".join(dict.fromkeys(f"{type(cause).__name__}: {cause}" for cause in causes))
        # Masking comes first, as a secret that is cut in two would not be recognised.
        reason = settings.masker.error(reason)[:MAX_ERROR_CHARACTERS]
        reason = reason.encode(errors="replace").decode()
        return Returned({"error": reason}, failed=True, raised_at=_place(causes[0], settings.root))


def _failure(message: str, *, is_unknown: bool = False, **details: Any) -> Returned:
    if is_unknown:
        message += " The outcome is unknown: the call may still have its effect."
    return Returned({"error": message, **details}, failed=True, is_unknown=is_unknown)


async def call_user_code(function: Callable[..., Any], arguments: Json) -> Any:
    """Call a function, sync or async, without blocking. A generator or a cursor gives a list."""
    if inspect.iscoroutinefunction(function):
        result = function(**arguments)
    else:
        result = await _in_thread(lambda: _listed(function(**arguments)), inspect.unwrap(function))
    if inspect.isawaitable(result):
        result = _listed(await result)
    if not isinstance(result, AsyncIterator):
        return result
    items = []
    async for item in result:
        items.append(item)
        if len(items) == MAX_ITEMS:
            break
    return items


def _listed(result: Any) -> Any:
    """An iterator does its work as it is read, so that is part of the call."""
    return list(islice(result, MAX_ITEMS)) if isinstance(result, Iterator) else result


async def _in_thread(call: Callable[[], Any], function: Callable[..., Any]) -> Any:
    """A thread cannot be stopped, so a function that keeps hanging is given no more of them."""
    hung = [event for event, of in _running.copy().items() if of == function and event.is_set()]
    if len(hung) >= MAX_HUNG_CALLS:
        raise RuntimeError(
            f"This call has not run, as {len(hung)} earlier ones have still not returned."
        )
    given_up = threading.Event()

    def watched() -> Any:
        _running[given_up] = function
        try:
            return call()
        finally:
            del _running[given_up]

    # Each call has a thread at once, so that none spends its time limit in a queue.
    unlimited = CapacityLimiter(math.inf)
    try:
        return await to_thread.run_sync(watched, abandon_on_cancel=True, limiter=unlimited)
    finally:
        given_up.set()


def _is_run_cancelled() -> bool:
    """False if a function only waited for a task of its own, which was cancelled."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())


def _ungrouped(error: BaseException) -> list[BaseException]:
    """The errors inside a group, such as a TaskGroup raises, or else the error itself."""
    if isinstance(error, BaseExceptionGroup):
        return [cause for member in error.exceptions for cause in _ungrouped(member)]
    return [error]


def _place(error: BaseException, root: Path) -> str:
    """The innermost line of the project's own code that the error passed through."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = Path(frame.f_code.co_filename)
        if file.is_relative_to(root):
            path = file.relative_to(root)
            if {"site-packages", "vendor"}.isdisjoint(path.parts):
                return f"{path.as_posix()}:{line}"
    return ""


def _as_json(value: Any) -> Any:
    """The whole value, or an error that keeps the model from thinking that nothing happened."""
    try:
        text = to_json(value, inf_nan_mode="null", fallback=_plain).decode()
    except (PydanticSerializationError, TypeError, ValueError) as error:
        raise ValueError(f"The call ran, but its result cannot be sent. {error}") from None
    if len(text) > MAX_OUTPUT_CHARACTERS:
        most = f"{MAX_OUTPUT_CHARACTERS:,}"
        raise ValueError(f"The call ran, but its result is over {most} characters. Ask for less.")
    return from_json(text)


def _plain(value: Any) -> Any:
    """For a type that pydantic does not know. Its `str()` would often leave values out."""
    name = type(value).__name__
    if hasattr(value, "keys"):  # a database's row, or a table of pandas
        keys = list(value.keys())
        if len(set(keys)) < len(keys):
            raise TypeError(f"A {name} has two values under one name. Give each its own.")
        return {key: value[key] for key in keys}
    if hasattr(value, "tolist"):  # numpy's arrays and numbers
        # Its times and durations would become bare counts of nanoseconds.
        kind = getattr(getattr(value, "dtype", None), "kind", "")
        if kind == "M":
            value = value.astype(str)
        elif kind == "m":
            value = value.astype("timedelta64[us]")
        return value.tolist()
    if isinstance(value, Sequence | AbstractSet | ValuesView):
        return list(value)
    raise TypeError(f"A {name} is not JSON. Return text, a dict, a dataclass or a pydantic model.")
