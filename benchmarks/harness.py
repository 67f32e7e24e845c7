"""A generated, installed project to measure, and the rows of the report."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
BIN = "Scripts" if os.name == "nt" else "bin"
COOKIECUTTER = Path(sys.executable).with_name("cookiecutter")


@dataclass(frozen=True)
class Row:
    """One figure, with its baseline and its target."""

    what: str
    ours: float
    unit: str
    baseline: float = 0  # without one, the limits apply to `ours` itself
    at_most: float = 0
    at_least: float = 0

    @property
    def measured(self) -> float:
        return self.ours / (self.baseline or 1)

    @property
    def met(self) -> bool:
        return self.measured >= self.at_least if self.at_least else self.measured <= self.at_most

    def __str__(self) -> str:
        def amount(value: float) -> str:
            return f"{value:,.0f} {self.unit}" if value >= 100 else f"{value:.3g} {self.unit}"

        beside = f"{amount(self.baseline)} | {self.measured:.2f}×" if self.baseline else " | "
        target = f"at least {self.at_least:g}" if self.at_least else f"at most {self.at_most:g}"
        target += "×" if self.baseline else f" {self.unit}"
        if not self.met:
            target += " **missed**"
        return f"| {self.what} | {amount(self.ours)} | {beside} | {target} |"


class Bench:
    """A scratch folder with a clone of the template."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        dropped = (
            "PYTHON",
            "VIRTUAL_ENV",
            "UV_PROJECT",
            "FOUNDRY_",
            "WEATHER_",
            "AZURE_",
            "OTEL_",
            "APPLICATIONINS",
        )
        self.env = {
            name: value for name, value in os.environ.items() if not name.startswith(dropped)
        }
        self.env["FOUNDRY_EMULATOR_EMBEDDINGS"] = "off"
        self.template = scratch / "template"
        self.run("git", "clone", REPO, self.template)  # what is committed, with no caches in it

    def run(
        self, *command: object, cwd: Path | None = None, **env: str
    ) -> subprocess.CompletedProcess[str]:
        words = [str(word) for word in command]
        done = subprocess.run(
            words,
            cwd=cwd or self.scratch,
            env=self.env | env,
            capture_output=True,
            encoding="utf-8",
        )
        if done.returncode:
            raise RuntimeError(f"{words} failed:\n{done.stdout}{done.stderr}")
        return done

    def generate(self, name: str, smoke_test: str = "no", **env: str) -> str:
        answers = [f"project_slug={name}", f"run_smoke_test={smoke_test}"]
        return self.run(COOKIECUTTER, "--no-input", self.template, *answers, cwd=None, **env).stdout

    def install(self, name: str, *options: str) -> Path:
        """A project with the samples, and its environment."""
        self.generate(name)
        self.run("uv", "sync", "--compile-bytecode", *options, cwd=self.scratch / name)
        return self.scratch / name

    @cached_property
    def project(self) -> Path:
        return self.install("bench")

    def empty_project(self, name: str) -> Path:
        """A project with no agents, which runs in the generated project's environment."""
        root = self.scratch / name
        (root / "agents").mkdir(parents=True)
        (root / "pyproject.toml").write_text('[project]\nname = "bench"\n')
        (root / ".env").write_text("FOUNDRY_PROJECT_ENDPOINT=local\nFOUNDRY_MODEL_NAME=m\n")
        return root

    def program(self, name: str) -> Path:
        return self.project / ".venv" / BIN / name


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(*works: Callable[[], object], runs: int = 9) -> list[float]:
    """After one run to warm up. They take turns, so that a busy spell slows all alike."""
    rounds = [[seconds(work) for work in works] for _ in range(runs + 1)][1:]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]
