"""Which of a project's files stay out of a hosted agent's zip.

pathspec cannot tell a line that names a file from one that names a folder above it. With it,
`!scripts/` would bring back scripts/tls.pem, and `!*.md` the notes in an ignored folder.
"""

import glob
import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Self

from ..folders import portable
from ..parsing.files import read_text

IGNORE_FILE = ".agentignore"
# Hidden files, such as .env, are never listed at all.
LEFT_OUT = [
    *("*.env", "*.env[.~_-]*", "*.env copy*", r"\#.env#", "local.settings.json"),
    *("*.pem", "*.key", "*.pfx", "*.p12", "venv", "node_modules", "uv.lock", "/readme.md"),
    *("/checks", "/dist", "/docs", "/evals", "/infra", "/offline", "/recordings", "/samples"),
    *("/scripts", "/tests", "/vendor/foundry-agents", "/vendor/foundry-emulator"),
]


class IgnoreFiles:
    """The defaults and the repository's .gitignore files, with .agentignore above them all.

    `excluded` has more files to leave out, by their names in the project.
    """

    def __init__(self, root: Path, excluded: Collection[str] = ()) -> None:
        self._root = root
        self._excluded = excluded
        self._top = next((f for f in (root, *root.parents) if (f / ".git").exists()), root)
        self._own = _read(root, IGNORE_FILE)
        self._defaults = _parse(root, LEFT_OUT)
        self._gitignore = cache(self._read_gitignore)
        self._is_left_out = cache(self._decide)

    def leaves_out(self, name: str, file: Path) -> bool:
        """Whether a file stays out, by its name in the zip or by where it really is."""
        if self._is_left_out(self._root / name, False):
            return True
        return self._is_left_out(Path(os.path.realpath(file)), False)

    def _decide(self, path: Path, is_folder: bool) -> bool:
        if self._root not in path.parents:
            return False
        own = _last_word(self._own, path, is_folder)
        if own is not None:
            return own
        return bool(
            self._is_left_out(path.parent, True)
            or portable(path.relative_to(self._root).as_posix()) in self._excluded
            or _last_word(self._defaults, path, is_folder)
            or _last_word(self._gitignore(path.parent), path, is_folder)
        )

    def _read_gitignore(self, folder: Path) -> list["_Line"]:
        """The lines that hold in a folder, its own last."""
        is_top = folder == self._top
        above = _read(folder, ".git/info/exclude") if is_top else self._gitignore(folder.parent)
        return above + _read(folder, ".gitignore")


@dataclass(frozen=True)
class _Line:
    """A line in git's form. Letter case does not count, as on Windows and macOS."""

    depth: int  # of the folder that it is written for
    pattern: list[str]  # for each name of the path from there
    only_folders: bool
    leaves_out: bool

    @classmethod
    def parse(cls, folder: Path, line: str) -> Self:
        text = portable(line).lower().removeprefix("!").removesuffix("/")
        text = re.sub(r"\\(.)", lambda found: glob.escape(found[1]), text.replace("[^", "[!"))
        pattern = text.removeprefix("/").split("/") if "/" in text else ["**", text]
        if pattern[-1] == "**":  # all that is inside, but not the folder itself
            pattern.append("*")
        return cls(len(folder.parts), pattern, line.endswith("/"), not line.startswith("!"))


def _read(folder: Path, name: str) -> list[_Line]:
    file = folder / name
    return _parse(folder, read_text(file, str(file)).splitlines()) if file.is_file() else []


def _parse(folder: Path, lines: Iterable[str]) -> list[_Line]:
    trimmed = [re.sub(r"(?<!\\)\s+$", "", line) for line in lines]
    return [_Line.parse(folder, line) for line in trimmed if line and not line.startswith("#")]


def _last_word(lines: list[_Line], path: Path, is_folder: bool) -> bool | None:
    """Whether the last line that names this very file or folder leaves it out."""
    names = [portable(name).lower() for name in path.parts]
    for line in reversed(lines):
        if (is_folder or not line.only_folders) and _matches(line.pattern, names[line.depth :]):
            return line.leaves_out
    return None


def _matches(pattern: Sequence[str], names: Sequence[str]) -> bool:
    if not pattern or not names:
        return not pattern and not names
    if pattern[0] == "**":
        return _matches(pattern[1:], names) or _matches(pattern, names[1:])
    return fnmatchcase(names[0], pattern[0]) and _matches(pattern[1:], names[1:])
