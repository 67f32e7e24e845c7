"""Import what the project names as `module:attribute`, and again once it has been edited.

A project whose top-level names are all free goes on `sys.path`, and its modules are ordinary ones.
If another project or the app has taken a name, the project is imported below a private package,
where its `import` statements find its own modules.
"""

import builtins
import importlib
import importlib.util
import os
import re
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from .errors import suggest

Stamps = dict[Path, tuple[int, int]]  # the time and size of each source file

SETTINGS_FILES = (".env", "pyproject.toml")

_stamps: dict[Path, Stamps] = {}  # by project, as they were when `reload_changed` last looked
_projects: dict[Path, "_ProjectImporter"] = {}
_lock = threading.Lock()


def import_object(root: Path, reference: str) -> Any:
    """The attribute that `reference` names. Whatever goes wrong is a `ValueError`."""
    parts = re.fullmatch(r"(\w+(?:\.\w+)*):(\w+)", reference.strip())
    if not parts:
        raise ValueError(f"{reference!r} should look like `tools.module:name`.")
    module_name, attribute = parts.groups()
    module = _import(root, module_name)
    if not hasattr(module, attribute):
        public = [name for name in vars(module) if not name.startswith("_")]
        raise ValueError(f"{module_name} has no {attribute!r}. {suggest(attribute, public)}")
    return getattr(module, attribute)


def reload_changed(root: Path) -> bool:
    """Forget the project's modules if any was edited since the last call, and say whether so.

    Call it before each use of the project, the first included. All modules go together, since
    they hold each other's names, and the next `import_object` imports them anew. An edit of the
    settings counts too, as a module may have read one when it was imported.
    """
    importer = _importer_for(root)
    settings = [(root / name).resolve() for name in SETTINGS_FILES]
    now = _stamp([*importer.source_files(), *settings])
    before = _stamps.get(root, now)
    has_new_settings = any(now.get(file) != before.get(file) for file in settings)
    _stamps[root] = now
    edited = {file for file in before if now.get(file) != before[file]}
    for file in edited:
        # Bytecode is matched to its source by whole seconds, so it can outlive a quick edit.
        with suppress(OSError):
            Path(importlib.util.cache_from_source(str(file))).unlink()
    modules = importer.loaded()
    files = [getattr(module, "__file__", None) for module in modules.values()]
    has_new_code = any(Path(file).resolve() in edited for file in files if file)
    if not has_new_code and not has_new_settings:
        return False
    for name in modules:
        sys.modules.pop(name, None)
    return True


def _stamp(files: list[Path]) -> Stamps:
    stamps = {}
    for file in files:
        with suppress(OSError):  # an editor may be replacing it just now
            status = file.stat()
            stamps[file.resolve()] = (status.st_mtime_ns, status.st_size)
    return stamps


def _import(root: Path, name: str) -> ModuleType:
    importer = _importer_for(root)
    importlib.invalidate_caches()
    try:
        return importer.import_module(name)
    except (Exception, SystemExit) as error:  # the user's module may raise anything
        reason = str(error).replace(f"{importer.package}.", "")
        raise ValueError(
            f"cannot import {name}: {type(error).__name__}: {reason}{_where(error)}"
        ) from error


def _where(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    for frame in reversed(frames):
        if frame.name == "<module>":
            return f" ({Path(frame.filename).name}, line {frame.lineno})"
    return ""


def _importer_for(root: Path) -> "_ProjectImporter":
    """The one importer of a project in this process."""
    with _lock:
        if root not in _projects:
            _projects[root] = _ProjectImporter(root, f"_foundry_project_{len(_projects) + 1}")
        return _projects[root]


class _ProjectImporter:
    """Imports for one project. It is also the finder of the modules below its private package."""

    def __init__(self, root: Path, package: str) -> None:
        self.root = root
        self.package = package

    def import_module(self, name: str) -> ModuleType:
        """The project's module of that name, or else an installed one."""
        if self.package not in sys.modules:
            self._claim_free_names()
        return importlib.import_module(self._real_name(name))

    def loaded(self) -> dict[str, ModuleType]:
        """The project's own modules that have been imported, by their names in `sys.modules`."""
        ordinary = {
            name for name in self._names() if name in sys.modules and self._is_found_here(name)
        }
        return {
            name: module
            for name, module in sys.modules.copy().items()
            if name.startswith(f"{self.package}.") or name.partition(".")[0] in ordinary
        }

    def source_files(self) -> list[Path]:
        """Every file that the project's modules may come from."""
        files = list(self.root.glob("*.py"))
        for name in self._names():
            for folder, subfolders, names in os.walk(self.root / name):
                subfolders[:] = filter(str.isidentifier, subfolders)
                files += [Path(folder, file) for file in names if file.endswith(".py")]
        return files

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Python's hook for finding a module."""
        if not name.startswith(f"{self.package}."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self)
        return spec

    def import_statement(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        """What `import` does in the modules below the private package."""
        real = name if level else self._real_name(name)
        module = builtins.__import__(real, globals, locals, fromlist, level)
        if real == name or fromlist:
            return module
        return sys.modules[f"{self.package}.{name.partition('.')[0]}"]  # `import a.b` binds `a`

    def _claim_free_names(self) -> None:
        if str(self.root) in sys.path:
            return
        if all(_locations(name) is None or self._is_found_here(name) for name in self._names()):
            sys.path.append(str(self.root))  # last, so that it hides nothing of the app's

    def _real_name(self, name: str) -> str:
        top = name.partition(".")[0]
        is_private = f"{self.package}.{top}" in sys.modules
        if not is_private and (not self._has(top) or self._is_found_here(top)):
            return name
        if self.package not in sys.modules:
            spec = ModuleSpec(self.package, None, is_package=True)
            spec.submodule_search_locations = [str(self.root)]
            sys.meta_path.insert(0, self)
            sys.modules[self.package] = importlib.util.module_from_spec(spec)
        return f"{self.package}.{name}"

    def _names(self) -> set[str]:
        names = {entry.name.removesuffix(".py") for entry in self.root.glob("*")}
        return {name for name in names if self._has(name)}

    def _has(self, name: str) -> bool:
        """A folder with no code, such as `agents`, must not hide an installed package."""
        if not name.isidentifier():
            return False
        folder = self.root / name
        if folder.with_suffix(".py").is_file():
            return True
        return folder.is_dir() and (any(folder.glob("*.py")) or any(folder.glob("*/*.py")))

    def _is_found_here(self, name: str) -> bool:
        """Whether an ordinary import of this name gives the project's own module."""
        own = {(self.root / name).resolve(), (self.root / f"{name}.py").resolve()}
        locations = _locations(name)
        return bool(locations) and own.issuperset(locations or ())


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, importer: _ProjectImporter) -> None:
        super().__init__(name, path)
        self._importer = importer

    def exec_module(self, module: ModuleType) -> None:
        # A module's own builtins also serve the imports inside its functions, on any thread.
        own = vars(builtins) | {"__import__": self._importer.import_statement}
        vars(module)["__builtins__"] = own
        super().exec_module(module)


def _locations(name: str) -> list[Path] | None:
    """Where an ordinary import finds a top-level name, or None if the name is free."""
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:  # a module that was made by hand has no spec
        return []
    if spec is None:
        return None
    places = spec.submodule_search_locations or [spec.origin or ""]
    return [Path(place).resolve() for place in places]
