"""What the model is told of a function, of its value and of its errors."""

import asyncio
import itertools
import sqlite3
import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from foundry_agents.results import ToolCall
from foundry_agents.settings import read_settings
from foundry_agents.tools.base import CallContext
from foundry_agents.tools.calls import MAX_HUNG_CALLS, run_function
from foundry_agents.tools.functions import function_tool

pytestmark = pytest.mark.anyio


@pytest.fixture
def call(project):
    settings = read_settings(project.root)

    async def call(function, timeout=30):
        tool = replace(function_tool(function, "f", "function"), timeout=timeout)
        asked = ToolCall(id="1", kind="function", name="f", arguments={})
        return await run_function(tool, asked, CallContext(None, None, None), settings)

    return call


class Ledger:
    def __str__(self):
        return "Ledger(1200 rows)"


def row(query):
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    found = database.execute(query).fetchone()
    database.close()
    return found


@pytest.mark.parametrize(
    ("value", "output"),
    [
        (np.arange(1200), list(range(1200))),
        ({"paid": np.bool_(False), "count": np.int64(3)}, {"paid": False, "count": 3}),
        (np.array([[0.5, np.nan]], dtype=np.float32), [[0.5, None]]),
        (np.datetime64("2027-01-04T10:40", "ns"), "2027-01-04T10:40:00.000000000"),
        (np.timedelta64(90 * 10**9, "ns"), "PT1M30S"),
        ({"a": 1}.values(), [1]),
        (range(3), [0, 1, 2]),
    ],
)
async def test_a_value_reaches_the_model_whole(call, value, output):
    returned = await call(lambda: value)
    assert not returned.failed
    assert returned.output == output


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ([Ledger()], "A Ledger is not JSON"),
        ({Ledger(): 1}, "A Ledger is not JSON"),
        (row("SELECT 1 AS id, 2 AS id"), "two values under one name"),
    ],
)
async def test_a_value_that_would_lose_something_is_an_error(call, value, said):
    returned = await call(lambda: value)
    assert returned.failed
    assert "The call ran" in returned.output["error"]
    assert said in returned.output["error"]


async def test_an_iterator_is_read_in_the_thread_that_made_it(call):
    def rows():  # as SQLite demands of a cursor
        maker = threading.get_ident()
        return (threading.get_ident() == maker for _ in range(2))

    assert (await call(rows)).output == [True, True]


@pytest.mark.slow
async def test_an_endless_generator_ends(call):
    def count():
        yield from itertools.count()

    async def count_async():
        for number in itertools.count():
            yield number

    for generator in (count, count_async, lambda: itertools.count()):
        assert "is over 1,000,000 characters" in (await call(generator)).output["error"]


async def test_the_errors_of_a_task_group_are_named(call):
    async def fail(error):
        raise error

    async def gather():
        async with asyncio.TaskGroup() as group:
            group.create_task(fail(KeyError("OSL")))
            group.create_task(fail(ExceptionGroup("inner", [ValueError("No seats")])))

    assert (await call(gather)).output == {"error": "KeyError: 'OSL'; ValueError: No seats"}


@pytest.mark.slow
async def test_a_function_that_hangs_gets_no_more_threads_until_it_returns(call):
    threads = []
    released = threading.Event()

    def hang():
        threads.append(threading.current_thread())
        return released.wait(60)

    try:
        async with asyncio.timeout(30):
            while "has not run" not in (await call(hang, timeout=0.02)).output["error"]:
                assert len(threads) <= 2 * MAX_HUNG_CALLS
        assert len(threads) >= MAX_HUNG_CALLS
        assert (await call(lambda: "Others work.")).output == "Others work."
    finally:
        released.set()
    async with asyncio.timeout(30):
        while (await call(hang)).failed:
            await asyncio.sleep(0.01)


def described(docstring):
    def fares(airport: str): ...

    fares.__doc__ = docstring
    tool = function_tool(fares, "fares", "function")
    return tool.description, tool.parameters["properties"]["airport"].get("description")


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    - airport: A code such as OSL.",
        "Args:\n    `airport` (str): A code such as OSL.",
        ":param airport: A code such as OSL.\n:type airport: str",
        "Parameters\n----------\nairport : str\n    A code such as OSL.",
    ],
)
def test_a_docstring_describes_a_parameter(section):
    assert described(f"Find fares.\n\n{section}") == ("Find fares.", "A code such as OSL.")


LINES = [
    "",
    "Args:",
    "    airport: Alpha.",
    "    - airport: Bravo.",
    "    airprot: Charlie.",
    "Never delta.",
    "Returns:",
    "    Echo.",
    "Note:",
    ":param airport: Foxtrot.",
    ":: Golf",
    "Notes\n-----",
]


@given(st.lists(st.sampled_from(LINES), unique=True))
@example(["Args:", "    airport: Alpha.", "", "Never delta."])
@example(["Args:", "    airport: Alpha.", "    - airport: Bravo."])
def test_no_text_of_a_docstring_is_lost(lines):
    docstring = "\n".join(["Find fares.", "", "More.", *lines])
    told = str(described(docstring))
    for word in ("Alpha", "Bravo", "Charlie", "delta", "Echo", "Foxtrot", "Golf"):
        assert (word in told) == (word in docstring)
