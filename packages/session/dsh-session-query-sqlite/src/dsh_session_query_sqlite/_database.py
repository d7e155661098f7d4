"""The index's file. Every call here blocks."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from dsh_kernel import DshError
from dsh_private_file import locked

T = TypeVar("T")

_VERSION = 1
_SCHEMA = (
    "CREATE TABLE logs"
    "(key INTEGER PRIMARY KEY, id TEXT UNIQUE, stamp TEXT, read_ns INT, count INT, digest BLOB)",
    "CREATE VIRTUAL TABLE passages USING fts5"
    "(text, time UNINDEXED, tokenize = 'unicode61 remove_diacritics 2')",
    f"PRAGMA user_version = {_VERSION}",
)
_NOT_DAMAGE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_NOMEM)


class IndexLostError(DshError):
    """Rows are gone, as when a damaged file was removed. Reading the logs brings them back."""


def transact(path: Path, work: Callable[[sqlite3.Connection], T], *, erases: bool = False) -> T:
    """All of `work` or none. One lock covers reading too, so that a damaged file can be removed.

    Work that `erases` must not fail for want of space, so then the whole file goes instead.
    """
    try:
        with locked(path):
            try:
                return _transact(path, work)
            # Damage may also show as a value of the wrong type, or as text that is not UTF-8.
            except (sqlite3.Error, ValueError, TypeError, LookupError) as error:
                if getattr(error, "sqlite_errorcode", None) in _NOT_DAMAGE and not erases:
                    raise
                _remove(path)
                raise IndexLostError("SEARCH_FAILED", _explained(path, error)) from error
    except (OSError, sqlite3.Error) as error:
        raise DshError("SEARCH_FAILED", _explained(path, error)) from error


def _transact(path: Path, work: Callable[[sqlite3.Connection], T]) -> T:
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    with closing(sqlite3.connect(path, isolation_level=None)) as sql:
        sql.execute("PRAGMA secure_delete = ON")
        sql.execute("PRAGMA temp_store = MEMORY")
        sql.execute("BEGIN")
        if not sql.execute("SELECT 1 FROM sqlite_master").fetchone():
            for statement in _SCHEMA:
                sql.execute(statement)
        if sql.execute("PRAGMA user_version").fetchone() != (_VERSION,):
            raise ValueError("another version of dsh made it")
        result = work(sql)
        sql.execute("COMMIT")
        return result


def _remove(path: Path) -> None:
    for each in (path.with_name(f"{path.name}-journal"), path):
        each.unlink(missing_ok=True)


def _explained(path: Path, error: Exception) -> str:
    return (
        f"Cannot use the search index {path}: {error}. It needs free space, a folder that you "
        "can write to, and a Python whose SQLite has FTS5. It is safe to delete."
    )
