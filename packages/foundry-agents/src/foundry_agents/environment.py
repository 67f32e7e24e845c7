"""The process's environment, and the values from `.env` that a project's own code finds there."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from .errors import ProjectError

_lock = threading.RLock()
_lent: dict[str, str] = {}  # what we put in os.environ, where it must not hide an edit of .env
_urls: dict[str, tuple[str, str]] = {}  # each local app's URL, and any value that it replaced
_in_use: list[Path] = []  # the root of each open Foundry


def environment() -> dict[str, str]:
    """The variables that the process was given, under upper-case names. An empty one is unset."""
    with _lock:
        given = dict(os.environ)
        for name, (url, replaced) in _urls.items():
            if given.get(name) == url:
                given[name] = replaced
        ours = {(name.upper(), value) for name, value in _lent.items()}
    variables = ((name.upper(), value) for name, value in given.items() if value)
    return dict(variable for variable in variables if variable not in ours)


def lend(root: Path, values: Mapping[str, str]) -> None:
    """Put a project's own values in os.environ, in place of those of any earlier project."""
    with _lock:
        other = next((held for held in _in_use if held != root), None)
        if other and values != _lent:
            name = min(name for name, _ in values.items() ^ _lent.items())
            raise ProjectError(
                f"The project in {other} is open in this process, and its .env differs from the "
                f"one in {root}, for example in {name}. Functions read these from os.environ, "
                "which is shared. Close that Foundry first, or use a process for each project."
            )
        for name, value in _lent.items():
            if name not in values and os.environ.get(name) == value:
                del os.environ[name]
        _lent.clear()
        _lent.update(values)
        os.environ.update(values)


def lend_urls(urls: Mapping[str, str]) -> None:
    """Point settings at the local apps, until the last open project is closed."""
    with _lock:
        for name, url in urls.items():
            if os.environ.get(name) != url:
                _urls[name] = (url, os.environ.get(name, ""))
                os.environ[name] = url


def _take_back_urls() -> None:
    for name, (url, replaced) in _urls.items():
        if os.environ.get(name) != url:
            continue
        if replaced:
            os.environ[name] = replaced
        else:
            del os.environ[name]
    _urls.clear()


@contextmanager
def lent(root: Path, values: Mapping[str, str]) -> Iterator[None]:
    """Lend the values, and keep other projects from replacing them during the block."""
    with _lock:
        lend(root, values)
        _in_use.append(root)
    try:
        yield
    finally:
        with _lock:
            _in_use.remove(root)
            if not _in_use:
                _take_back_urls()
