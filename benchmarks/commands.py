"""Generating, installing and starting."""

import asyncio
import itertools
from collections.abc import Iterator
from pathlib import Path

from foundry_agents.cli.base import GC_THRESHOLD
from foundry_agents.testing import Agents

from .harness import COOKIECUTTER, Bench, Row, medians, seconds

# With the garbage collector set as our commands set it, so that the ratio is like for like.
IMPORT_SDK = f"""
import gc
gc.set_threshold({GC_THRESHOLD})
import azure.ai.projects.aio
gc.freeze()
"""
QUESTION = "Will I need an umbrella in Tokyo?"


def megabytes(folder: Path) -> float:
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return sum(path.stat().st_size for path in files if path.suffix != ".pyc") / 1e6


async def release(harness: Agents) -> None:
    """Apply the project to the harness's emulator."""
    async with harness.session() as foundry:
        await foundry.releases.apply()


def install(bench: Bench) -> Iterator[Row]:
    def cold() -> None:
        if "17 of 17 passed" not in bench.generate(
            "cold", "yes", UV_CACHE_DIR=str(bench.scratch / "cache")
        ):
            raise RuntimeError("The smoke test did not pass.")

    yield Row("Empty cache to green smoke test", seconds(cold), "s", at_most=10)
    yield Row(
        "Installed by the first `uv run`",
        megabytes(bench.scratch / "cold/.venv"),
        "MB",
        at_most=170,
    )
    bench.run("uv", "sync", "--no-dev", cwd=bench.scratch / "cold")
    yield Row(
        "Installed, runtime alone", megabytes(bench.scratch / "cold/.venv"), "MB", at_most=100
    )


def start_up(bench: Bench) -> Iterator[Row]:
    tiny, numbers = bench.scratch / "tiny", itertools.count()
    (tiny / "{{cookiecutter.name}}").mkdir(parents=True)
    (tiny / "{{cookiecutter.name}}/README.md").write_text("{{cookiecutter.name}}\n")
    (tiny / "cookiecutter.json").write_text('{"name": "x"}')
    ours, theirs = medians(
        lambda: bench.generate(f"p{next(numbers)}"),
        lambda: bench.run(COOKIECUTTER, "--no-input", tiny, f"name=t{next(numbers)}"),
        runs=31,
    )
    yield Row("Generate, against a one-file template", ours, "s", theirs, at_most=1.4)

    agents, python, project = bench.program("agents"), bench.program("python"), bench.project
    ours, theirs = medians(
        lambda: bench.run(agents, "--help"), lambda: bench.run(COOKIECUTTER, "--help")
    )
    yield Row("`agents --help`, against `cookiecutter --help`", ours, "s", theirs, at_most=0.6)
    for command in ("list", "check"):
        imports = bench.run(agents, command, cwd=project, PYTHONPROFILEIMPORTTIME="1").stderr
        yield Row(f"Azure SDK imports by `agents {command}`", imports.count(" azure"), "modules")

    floor, ask, smoke = medians(
        lambda: bench.run(python, "-c", IMPORT_SDK),
        lambda: bench.run(agents, "ask", "umbrella", QUESTION, cwd=project),
        lambda: bench.run(python, "scripts/smoke_test.py", cwd=project),
    )
    yield Row("`agents ask umbrella`, against importing the SDK", ask, "s", floor, at_most=1.5)
    yield Row("Smoke test, against importing the SDK", smoke, "s", floor, at_most=3)

    harness = Agents(project, bench.scratch / "requests")
    with harness.server:
        asyncio.run(release(harness))
        for agent, limit in (("tourist", 4), ("umbrella", 5)):
            harness.ask(agent, QUESTION)
            harness.emulator.requests.clear()
            harness.ask(agent, QUESTION).raise_for_status()
            yield Row(
                f"Requests for a question to the working copy's `{agent}`",
                len(harness.emulator.requests),
                "requests",
                at_most=limit,
            )
