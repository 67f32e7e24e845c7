"""The command lines of azd, Azure and GitHub, which hold the person's sign-in."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

from ..environment import environment
from ..errors import FoundryError, ProjectError, RunError

ENV_NAME = "AZURE_ENV_NAME"


def run_program(root: Path, name: str, *arguments: str, given: str = "") -> str:
    """What the program prints, with `given` as its input. Its failure is `NAME_failed`."""
    done = subprocess.run(
        [_find(name), *arguments],
        cwd=root,
        input=given,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode:
        # azd prints its errors to standard output, and gh the details of a refusal.
        raise RunError(f"{name}_failed", f"{done.stderr.strip()}\n{done.stdout}".strip())
    return done.stdout


def az(root: Path, *arguments: str) -> Any:
    """The Azure CLI's answer, or None for a command that gives none."""
    return json.loads(run_program(root, "az", *arguments, "--output", "json") or "null")


def run_azd(root: Path, *arguments: str) -> tuple[int, str]:
    """Run azd, passing on what it prints. Returns its exit status and that text."""
    lines = []
    with subprocess.Popen(
        [_find("azd"), *arguments],
        cwd=root,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    return process.returncode, "".join(lines)


def set_value(root: Path, name: str, value: str) -> None:
    """Set a value of the azd environment. azd reads them again after each hook."""
    run_program(root, "azd", "env", "set", name, value)


def azd_values(root: Path, hook_has: str = ENV_NAME) -> dict[str, str]:
    """The values of the azd environment that are not empty, over those of this process.

    A hook is given them, which `hook_has` shows unless it is empty, and anyone else asks azd. Its
    own file escapes values in a way that python-dotenv does not undo, so it is never read.
    """
    values = environment()
    if ENV_NAME in values and hook_has in values:
        return values
    return values | {name: value for name, value in saved_values(root).items() if value}


def saved_values(root: Path) -> dict[str, str]:
    """The values of the azd environment alone, empty ones too, as far as azd gives any."""
    try:
        # Asked for values when it has no environment, azd would make one.
        if not _ask_azd(root, "env", "list"):
            return {}
        saved = _ask_azd(root, "env", "get-values") or {}
    except (FoundryError, ValueError):
        return {}
    return {name.upper(): str(value) for name, value in saved.items()}


def _ask_azd(root: Path, *arguments: str) -> Any:
    return json.loads(run_program(root, "azd", *arguments, "--output", "json", "--no-prompt"))


def _find(name: str) -> str:
    program = shutil.which(name)
    if not program:
        raise ProjectError(f"{name} is not installed.")
    return program
