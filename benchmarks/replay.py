"""Replaying, against the stand-in and at ten times the size."""

from collections.abc import Iterator
from pathlib import Path

from .harness import Bench, Row, medians

# Runs a command with the stand-in in place of a chat server, so both sides take the same turns.
WITH_STAND_IN = """
import runpy, sys
from foundry_emulator import emulator
emulator.ChatModel = lambda url, key: emulator.StandIn()
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def record(bench: Bench, root: Path, python: Path, *command: object) -> None:
    """Run a command with --record."""
    model = {"FOUNDRY_EMULATOR_MODEL_URL": "http://127.0.0.1:1/v1"}
    bench.run(python, "-c", WITH_STAND_IN, *command, "--record", cwd=root, **model)


def _recorded_cases(bench: Bench, count: int) -> Path:
    root = bench.empty_project(f"recorded{count}")
    (root / "agents/a.agent.md").write_text("---\ntools: []\n---\nHelp.\n")
    rows = [f"What is order {number}?,refund\n" for number in range(count)]
    (root / "evals").mkdir()
    (root / "evals/a.csv").write_text("question,lacks\n" + "".join(rows))
    record(bench, root, bench.program("python"), bench.program("agents"), "eval")
    return root


def replay(bench: Bench) -> Iterator[Row]:
    python, agents, project = bench.program("python"), bench.program("agents"), bench.project
    record(bench, project, python, "scripts/smoke_test.py")
    ours, theirs = medians(
        lambda: bench.run(python, "scripts/smoke_test.py", "--replay", cwd=project),
        lambda: bench.run(python, "scripts/smoke_test.py", cwd=project),
    )
    yield Row("Smoke test with `--replay`, against the stand-in", ours, "s", theirs, at_most=1.2)

    small, large = _recorded_cases(bench, 100), _recorded_cases(bench, 1000)
    ours, theirs = medians(
        lambda: bench.run(agents, "eval", "--replay", cwd=large),
        lambda: bench.run(agents, "eval", "--replay", cwd=small),
        runs=3,
    )
    yield Row("`eval --replay` with 1,000 cases, against a tenth", ours, "s", theirs, at_most=10)
