"""The SQLite file. Every write is committed before its request is answered."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..errors import SetupError, StorageError

FORMAT = 1
SCHEMA = f"""
BEGIN;
-- A deleted object keeps its row, without a body, so that it still works as a paging cursor.
CREATE TABLE objects (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT, parent TEXT, id TEXT, body TEXT,
    UNIQUE (kind, parent, id));
CREATE INDEX live ON objects (kind, parent, seq) WHERE body IS NOT NULL;
CREATE TABLE contents (file TEXT PRIMARY KEY, data BLOB);
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY, store TEXT, file TEXT, text TEXT, embedder TEXT, vectors BLOB);
CREATE INDEX chunks_of_file ON chunks (store, file);
CREATE VIRTUAL TABLE words USING fts5(
    text, content=chunks, content_rowid=id, tokenize='porter unicode61');
CREATE TRIGGER indexed AFTER INSERT ON chunks BEGIN
    INSERT INTO words (rowid, text) VALUES (new.id, new.text); END;
CREATE TRIGGER unindexed AFTER DELETE ON chunks BEGIN
    INSERT INTO words (words, rowid, text) VALUES ('delete', old.id, old.text); END;
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# These change no data, so a file that lacks one gains it and keeps its format.
ADDITIONS = """
-- The bytes come last, so that a listing does not read past them.
CREATE TABLE IF NOT EXISTS blobs (
    name TEXT PRIMARY KEY, etag TEXT, created INTEGER, modified INTEGER, content_type TEXT,
    metadata TEXT, data BLOB);
CREATE INDEX IF NOT EXISTS attached_files ON objects (
    parent, json_extract(body, '$.batch_id'), json_extract(body, '$.status'),
    json_extract(body, '$.usage_bytes')) WHERE kind = 'store file' AND body IS NOT NULL;
"""
# They last as long as the connection. `query` turns a query's words into the index's terms.
SEARCH_TABLES = """
CREATE VIRTUAL TABLE temp.occurrences USING fts5vocab(main, words, instance);
CREATE VIRTUAL TABLE temp.query USING fts5(text, tokenize='porter unicode61');
CREATE VIRTUAL TABLE temp.query_terms USING fts5vocab(temp, query, row);
"""
TUNING = """
PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 10000; PRAGMA temp_store = MEMORY;
"""
START_AFRESH = "Move it away to start afresh."


class Database:
    """One connection, which turns a failure of the file or the disk into one plain line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # SQLite does not wait for another process while it switches to WAL, hence the lock.
            with FileLock(path.with_suffix(".lock")):
                self._open()
        except OSError as error:
            raise SetupError(f"Cannot open {path}: {error.strerror}.") from error
        except sqlite3.DatabaseError as error:
            raise SetupError(f"Cannot open {path}: {_cause(error)}") from error

    def run(self, sql: str, *values: Any) -> list[Any]:
        """Execute one statement, and return its rows."""
        try:
            return self._connection.execute(sql, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise StorageError(f"Cannot use {self.path}: {_cause(error)}") from error

    def damage(self) -> StorageError:
        """The error for a row that SQLite could read but that we did not write."""
        return StorageError(f"Cannot use {self.path}: it is damaged. {START_AFRESH}")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, also against other processes.

        Requests share the connection, so never await inside.
        """
        self.run("BEGIN IMMEDIATE")
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            self._connection.rollback()
            raise

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Reads that agree with each other, whatever other processes write. Never await inside."""
        self.run("BEGIN")
        try:
            yield
        finally:
            self._connection.rollback()

    def sync_to_disk(self, wanted: bool) -> None:
        """Without it, the file still survives a killed process, but not a power cut."""
        self._connection.execute(f"PRAGMA synchronous = {'NORMAL' if wanted else 'OFF'}")

    def close(self) -> None:
        """Release the file."""
        self._connection.close()

    def _open(self) -> None:
        self._connection = sqlite3.connect(
            self.path, timeout=30, isolation_level=None, check_same_thread=False
        )
        try:
            (found,) = self._connection.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                problem = f"it has format {found}, and this release reads {FORMAT}."
                raise SetupError(f"Cannot open {self.path}: {problem} {START_AFRESH}")
            self.sync_to_disk(bool(found))  # a new file has nothing to lose yet
            self._connection.executescript(TUNING)
            if not found:
                self._connection.executescript(SCHEMA)
            self._connection.executescript(ADDITIONS + SEARCH_TABLES)
            self.sync_to_disk(True)
        except BaseException:
            self.close()
            raise


def _cause(error: sqlite3.DatabaseError) -> str:
    # The low byte is the primary code. Errors of Python's own making have none.
    match getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF:
        case sqlite3.SQLITE_FULL:
            return "the disk is full. Free some space."
        case sqlite3.SQLITE_IOERR | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY:
            return f"{error}. See whether the disk is full, or the folder is read-only."
        case sqlite3.SQLITE_BUSY:
            return "another program keeps it locked."
        case _:
            reason = str(error).partition("\n")[0][:80]
            return f"it is damaged ({reason}). {START_AFRESH}"
