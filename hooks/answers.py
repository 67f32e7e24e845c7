"""A Jinja extension that derives, checks and escapes the answers.

`cruft update` renders the old template and the new one in one process, so the new one meets the
old copy of this module. The names that it gives to Jinja must therefore stay as they are.
"""

import inspect
import json
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment
from jinja2.ext import Extension
from slugify import slugify

ROOT = Path(__file__).resolve().parents[1]
START = Path.cwd()  # cookiecutter changes folder before it renders a hook
MAX_SLUG = 32  # an agent's name in Foundry is the slug plus its own, and may have 63 characters
LINE = r"[^\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]"
YES_OR_NO = (r"(?i) *(y|yes|true|1|n|no|false|0) *", "yes or no")
RULES = {
    "project_name": (rf"(?=.*\S){LINE}{{1,100}}", "one line of at most 100 characters"),
    "project_slug": (
        rf"(?=.{{2,{MAX_SLUG}}}$)[a-z0-9]+(-[a-z0-9]+)*",
        f"2 to {MAX_SLUG} lower-case letters, digits and single inner hyphens, such as my-agents",
    ),
    "description": (rf"{LINE}{{0,500}}", "one line of at most 500 characters"),
    "azure_location": (r" *[A-Za-z][A-Za-z0-9 ]{2,40}", "an Azure region, such as eastus2"),
    "model_name": (r" *[A-Za-z0-9][A-Za-z0-9._-]{1,63} *", "a model's name, such as gpt-5.4-mini"),
    "include_samples": YES_OR_NO,
    "run_smoke_test": YES_OR_NO,
}
WINDOWS_DEVICES = r"con|prn|aux|nul|com\d|lpt\d"
UNPINNED_PACKAGES = ("editables", "foundry-agents", "foundry-emulator", "hatchling", "uv-build")


def templated_folder() -> Path:
    """The folder that cookiecutter renders."""
    return next(ROOT.glob("*project_slug*"))


def is_taken(slug: str) -> bool:
    """Whether the slug names a package that the project needs, or a device on Windows."""
    if slug in UNPINNED_PACKAGES or re.fullmatch(WINDOWS_DEVICES, slug):
        return True
    pins = (templated_folder() / "pyproject.toml").read_text(encoding="utf-8")
    return f'"{slug}==' in pins


def to_slug(name: str) -> str:
    """The default slug for a project's name."""
    slug = slugify(str(name), max_length=MAX_SLUG, word_boundary=True, save_order=True) or "my"
    if len(slug) >= 3 and not is_taken(slug):
        return slug
    if slug.endswith("-agents"):
        return f"my-{slug}"
    stem = slug[: MAX_SLUG - len("-agents")].rstrip("-")
    return f"{stem}-agents"


def in_quotes(text: str) -> str:
    """Escape text for double quotes. Unlike `tojson`, this keeps an emoji valid in TOML."""
    return json.dumps(text, ensure_ascii=False)[1:-1]


def check_answers(answers: Mapping[str, object]) -> str:
    """Runs after the last prompt, so a refusal comes before any folder is made."""
    problems = []
    for key, (pattern, rule) in RULES.items():
        answer = str(answers[key])
        if not re.fullmatch(pattern, answer):
            problems.append(f"{key} must be {rule}, not {answer[:120]!r}.")
    slug = str(answers["project_slug"])
    if is_taken(slug):
        problems.append(
            f"project_slug {slug!r} is the name of a dependency or a device. Try {to_slug(slug)}."
        )
    for path in private_files():
        problems.append(f"{path} would be copied into the project. Move it out of the template.")
    if problems:
        raise SystemExit("\n".join(["Nothing was generated.", *problems]))
    return ""


def private_files() -> list[Path]:
    """A developer's own files in the templated folder. Cookiecutter does not read .gitignore."""
    folder = templated_folder()
    return list(filter(is_private, [*folder.glob("*"), *folder.glob("*/*")]))


def is_private(path: Path) -> bool:
    """Whether a file holds settings, or a folder an environment."""
    if path.name.startswith((".env", ".venv")) or path.name.endswith(".env"):
        return True
    return path.name in ("venv", ".azure", "local.settings.json")


def is_rerendering() -> bool:
    """Whether cruft renders the template only to compare it, as `cruft update` does."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") != "cruft._commands.utils.generate":
        frame = frame.f_back
    return frame is not None


def current_commit() -> str:
    """The template's commit, or "" if it did not come from git."""
    git = shutil.which("git")
    if not git or not (ROOT / ".git").exists():
        return ""
    command = [git, "rev-parse", "--verify", "--quiet", "HEAD"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()


def describe_run() -> dict[str, object]:
    """What the hook, in a process of its own, could find out only slowly or not at all."""
    return {
        "root": str(ROOT),
        "cwd": str(START),
        "commit": current_commit(),
        "rerendering": is_rerendering(),
    }


class Answers(Extension):
    """Gives Jinja the filters and the function that the template uses."""

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        environment.filters["in_quotes"] = in_quotes
        environment.filters["to_slug"] = to_slug
        environment.filters["check_answers"] = check_answers
        environment.globals["template"] = describe_run
