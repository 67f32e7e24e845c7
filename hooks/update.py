"""Fit a `cruft update` to the project that gets it.

cruft renders the old template, then the new one, and applies their difference as a patch. Where
that patch would collide with what nearly every user does, both sides of it are adjusted here.
"""

import json
import shutil
import sys
import tomllib
from pathlib import Path

from .assemble import ESSENTIAL, Answers, is_yes, keep_only, remove_api, write
from .first_run import IDENTITY_FILE, write_identity
from .merge_toml import merge_toml


def is_the_project(folder: Path, answers: Answers) -> bool:
    """Whether cruft was started in the project that it updates."""
    record = folder / ".cruft.json"
    if not record.is_file():
        return False
    recorded = json.loads(record.read_bytes())["context"]["cookiecutter"]
    return bool(recorded["project_slug"] == answers["project_slug"])


def prepare_update(template: Path, project: Path, answers: Answers) -> None:
    """Adjust the two renderings. The new one is the working directory."""
    old = template.parent / "current_template"
    new = Path()
    # The file is missing while cruft renders the old template, and under `cruft diff`.
    if not (old / "pyproject.toml").is_file() or not is_the_project(project, answers):
        return

    if is_yes(answers["include_samples"]) and not (project / "checks/samples.yaml").exists():
        # The user removed the samples: add none, and leave their files of the same names alone.
        keep_only(new, ESSENTIAL)
        keep_only(old, (*ESSENTIAL, "src"))  # 0.1.0 had the runtime there
    if not (project / "api").exists():
        remove_api(new)
        remove_api(old)
    if not (project / IDENTITY_FILE).exists():
        write_identity()

    # `uv add` writes into the very lists that an update changes, so a patch would conflict.
    files = [folder / "pyproject.toml" for folder in (old, project, new)]
    try:
        write(new / "pyproject.toml", merge_toml(*(file.read_text("utf-8-sig") for file in files)))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        sys.exit(f"\n*** Nothing was updated. Correct pyproject.toml first: {error} ***\n")
    shutil.copyfile(project / "pyproject.toml", old / "pyproject.toml")
