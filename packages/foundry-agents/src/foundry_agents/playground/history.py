"""The playground's turns and their files, under .foundry/playground. They outlive the process."""

import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import ValidationError

from ..errors import ProjectError
from .turns import Turn

TITLE_CHARACTERS = 120

# The body comes last, so that listing the threads does not read through it.
SCHEMA = """
CREATE TABLE IF NOT EXISTS turns (
    id TEXT PRIMARY KEY, thread TEXT, created REAL, title TEXT, agents TEXT, status TEXT, body TEXT
)
"""
# Beside min() or max(), SQLite takes the other columns from the row that has that value.
THREADS = """
SELECT thread, title, agents, updated
FROM (SELECT thread, agents, max(created) AS updated FROM turns WHERE title != '' GROUP BY thread)
JOIN (SELECT thread, title, min(created) FROM turns GROUP BY thread) USING (thread)
ORDER BY updated DESC
"""


@dataclass
class Thread:
    """A row in the list of conversations."""

    id: str
    title: str
    agents: list[str]
    updated: float
    status: str = ""  # "running" or "needs_approval", if any of its turns is


class History:
    """Several playgrounds may use one history at the same time."""

    def __init__(self, root: Path) -> None:
        self._folder = root / ".foundry" / "playground"
        self._file = self._folder / "history.db"

    def save(self, turn: Turn) -> None:
        """Add the turn, or replace what was saved of it."""
        turn.updated = time.time()
        self._write(turn)

    @contextmanager
    def running(self, turn: Turn) -> Iterator[None]:
        """Save the turn, and show other playgrounds that its process lives. A kill ends it too."""
        with self._lock(turn.id):
            self.save(turn)
            yield

    def last_change(self) -> str:
        """Differs whenever any playground has saved or deleted something."""
        return str(self._file.stat().st_mtime_ns) if self._file.exists() else ""

    def threads(self) -> list[Thread]:
        """Every thread, the latest first."""
        return [
            Thread(id, title, agents.split(","), updated)
            for id, title, agents, updated in self._execute(THREADS)
        ]

    def unfinished(self) -> list[Turn]:
        """The turns that run, and those that ended with calls to approve."""
        return self._read("status IN ('running', 'needs_approval')")

    def turns(self, thread: str) -> list[Turn]:
        """A thread's turns, in order."""
        return _found(self._read("thread = ?", thread))

    def turn(self, id: str) -> Turn:
        """One turn."""
        return _found(self._read("id = ?", id))[0]

    def delete(self, thread: str) -> None:
        """Forget a thread, and remove its files."""
        for turn in self.turns(thread):
            if (self._folder / turn.id).exists():
                shutil.rmtree(self._folder / turn.id)
        self._execute("DELETE FROM turns WHERE thread = ?", thread)

    def attachments_folder(self, turn: Turn) -> Path:
        """The folder of a turn's `attachments`."""
        return self._folder / turn.id / "attached"

    def attachments(self, turn: Turn) -> list[Path]:
        """The files that were sent with a question."""
        return [self.attachments_folder(turn) / name for name in turn.attachments]

    def made_folder(self, turn: Turn) -> Path:
        """Where the files that the agents made are. Foundry itself soon drops them."""
        return self._folder / turn.id / "made"

    def made_files(self, turn: Turn) -> list[Path]:
        """The files in `made_folder`."""
        return [self.made_folder(turn) / name for step in turn.steps for name in step.files]

    def _read(self, condition: str, *parameters: str) -> list[Turn]:
        for (id,) in self._execute("SELECT id FROM turns WHERE status = 'running'"):
            self._stop_if_abandoned(id)
        return self._select(condition, *parameters)

    def _stop_if_abandoned(self, id: str) -> None:
        with suppress(Timeout), self._lock(id):
            for turn in self._select("id = ? AND status = 'running'", id):
                turn.end("stopped")
                self._write(turn)

    @contextmanager
    def _lock(self, id: str) -> Iterator[None]:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = self._folder / f"{id}.lock"
        with FileLock(file, blocking=False):
            yield
        with suppress(OSError):  # on Windows, another playground may have it open
            file.unlink()

    def _select(self, condition: str, *parameters: str) -> list[Turn]:
        query = f"SELECT body FROM turns WHERE {condition} ORDER BY created"
        try:
            return [Turn.model_validate_json(body) for (body,) in self._execute(query, *parameters)]
        except ValidationError:
            raise self._damaged("a turn cannot be read") from None

    def _write(self, turn: Turn) -> None:
        self._execute(
            "REPLACE INTO turns VALUES (?, ?, ?, ?, ?, ?, ?)",
            turn.id,
            turn.thread,
            turn.created,
            " ".join(turn.question.split())[:TITLE_CHARACTERS],
            ",".join(turn.setup.agents),
            turn.status,
            turn.model_dump_json(),
        )

    def _execute(self, query: str, *parameters: object) -> list[Any]:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self._file)) as database, database:
                database.execute("PRAGMA secure_delete = ON")
                database.execute(SCHEMA)
                return database.execute(query, parameters).fetchall()
        except sqlite3.OperationalError as error:
            raise ProjectError(f"{self._file} cannot be used: {error}.") from None
        except sqlite3.DatabaseError as error:
            raise self._damaged(str(error)) from None

    def _damaged(self, cause: str) -> ProjectError:
        advice = "Move it away to start an empty history."
        return ProjectError(f"{self._file} is damaged: {cause}. {advice}")


def _found(turns: list[Turn]) -> list[Turn]:
    if not turns:
        raise ProjectError("That conversation is not in this project's history.")
    return turns
