"""List the files of a user's folder, under names that are the same on every machine."""

import os
import re
import stat
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

# What systems and editors leave behind.
LITTER = re.compile(
    r"\..*|~\$.*|.*~|thumbs\.db|desktop\.ini|__macosx|__pycache__|icon\r|.*:zone\.identifier",
    re.IGNORECASE,
)


def portable(name: str) -> str:
    """A file's name with its accents composed, since macOS decomposes them."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


def walk(
    root: Path, folder: Path, path: str, above: frozenset[Path] = frozenset()
) -> Iterator[tuple[str, Path]]:
    """Each file below `folder`, with its name below `path`. Hidden files are left out."""
    above |= {folder}
    with os.scandir(folder) as entries:
        listed = [entry for entry in entries if not _is_hidden(entry)]
    for entry in listed:
        file = folder / entry.name
        name = f"{path}/{portable(entry.name)}"
        real = file
        if entry.is_symlink() or entry.is_dir():  # a junction on Windows looks like a folder
            real = Path(os.path.realpath(file))
            if real != file and not _is_visible_in(root, real):
                continue
        if entry.is_dir():
            if real not in above and not folder.is_relative_to(real):
                yield from walk(root, real, name, above)
        elif entry.is_file() or not file.exists():  # a broken link is reported when it is read
            yield name, file


def _is_visible_in(folder: Path, real: Path) -> bool:
    """Whether a resolved path stays in `folder`, and clear of hidden files such as .env."""
    if not real.is_relative_to(folder):
        return False
    return not any(part.startswith(".") for part in real.relative_to(folder).parts)


def _is_hidden(entry: os.DirEntry[str]) -> bool:
    if LITTER.fullmatch(entry.name):
        return True
    if os.name != "nt":
        return False
    return bool(getattr(entry.stat(), "st_file_attributes", 0) & stat.FILE_ATTRIBUTE_HIDDEN)


class Exclusions:
    """Patterns like those of .gitignore, in any letter case, for the files below `path`.

    People write them from the folder or from the project's root, so both are understood.
    """

    def __init__(self, path: str, patterns: Sequence[str]) -> None:
        self._prefix = f"{path}/".lower()
        self.patterns = tuple(_tidy(pattern) for pattern in patterns)
        self._spec = self._compile(self.patterns) if self.patterns else None

    def match(self, name: str) -> bool:
        """Whether the file, named from the project's root, is left out."""
        return self._spec is not None and self._matches(self._spec, name)

    def match_target(self, root: Path, name: str, file: Path) -> bool:
        """Whether the file is reached by a link, and is left out under its real name."""
        if self._spec is None:
            return False
        real = Path(os.path.realpath(file))
        target = portable(real.relative_to(root).as_posix()) if real.is_relative_to(root) else name
        return target != name and target.lower().startswith(self._prefix) and self.match(target)

    def unused(self, names: Collection[str]) -> list[str]:
        """The patterns that match none of these files, as after a typo or a renaming."""
        unused = []
        for pattern in self.patterns:
            spec = self._compile([pattern.removeprefix("!")])
            if not any(self._matches(spec, name) for name in names):
                unused.append(pattern)
        return unused

    def _matches(self, spec: Any, name: str) -> bool:
        return bool(spec.match_file(name.lower().removeprefix(self._prefix)))

    def _compile(self, patterns: Sequence[str]) -> Any:
        from pathspec import GitIgnoreSpec

        from_root = re.compile(rf"^(!?)/?{re.escape(self._prefix)}")
        lines = []
        for pattern in patterns:
            lines += [pattern, from_root.sub(r"\1/", pattern)]
        return GitIgnoreSpec.from_lines(lines)


def _tidy(pattern: str) -> str:
    tidy = portable(pattern).strip().replace("\\", "/").lower()
    return re.sub(r"^\./", "/", tidy)
