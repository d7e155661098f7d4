"""Storage in one SQLite database, with a row for each record."""

import json
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import anyio
from anyio import to_thread
from pydantic import JsonValue
from typing_extensions import override

from dsh_kernel import provider, wrapper
from dsh_launch import Launch
from dsh_storage import Storage, StorageError, Unit, encode

__all__ = ["SqliteStorage", "storage_sqlite", "storage_sqlite_backend"]

T = TypeVar("T")

_LOCK_SECONDS = 30
_SETUP = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS units (name TEXT PRIMARY KEY, version INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS records (unit TEXT, key TEXT, value TEXT, PRIMARY KEY (unit, key));
"""


class SqliteStorage(Storage):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._one_at_a_time = anyio.CapacityLimiter(1)

    @override
    async def load(self, unit: Unit) -> Mapping[str, JsonValue]:
        def load(database: sqlite3.Connection) -> dict[str, JsonValue]:
            query = "SELECT key, CAST(value AS TEXT) FROM records WHERE unit = ?"
            rows = database.execute(query, [unit.name])
            return {key: json.loads(value) for key, value in rows}

        return await self._transact(unit, load)

    @override
    async def put(self, unit: Unit, key: str, value: JsonValue) -> None:
        row = (unit.name, key, encode(key, value))

        def put(database: sqlite3.Connection) -> None:
            database.execute("INSERT OR IGNORE INTO units VALUES (?, ?)", unit)
            database.execute("INSERT OR REPLACE INTO records VALUES (?, ?, ?)", row)

        await self._transact(unit, put)

    @override
    async def delete(self, unit: Unit, key: str) -> bool:
        def delete(database: sqlite3.Connection) -> bool:
            statement = "DELETE FROM records WHERE unit = ? AND key = ?"
            return database.execute(statement, [unit.name, key]).rowcount > 0

        return await self._transact(unit, delete)

    async def _transact(self, unit: Unit, work: Callable[[sqlite3.Connection], T]) -> T:
        def run() -> T:
            _create(self._path)
            with closing(sqlite3.connect(self._path, timeout=_LOCK_SECONDS)) as database, database:
                _set_up(database)
                database.execute("BEGIN IMMEDIATE")
                stored = database.execute("SELECT version FROM units WHERE name = ?", [unit.name])
                for (version,) in stored.fetchall():
                    unit.check_version(version, self._path)
                return work(database)

        unit.check_name()
        try:
            return await to_thread.run_sync(run, limiter=self._one_at_a_time)
        except (OSError, sqlite3.OperationalError) as error:
            raise StorageError("STORAGE_FAILED", f"{self._path} cannot be used: {error}.") from None
        except (sqlite3.DatabaseError, ValueError, RecursionError) as error:
            message = f"{self._path} is damaged: {error}. Move it away."
            raise StorageError("MALFORMED_MEDIUM", message) from None


def _create(path: Path) -> None:
    """SQLite would follow the umask. Its side files take the database's mode."""
    path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)


def _set_up(database: sqlite3.Connection) -> None:
    """The switch to WAL does not wait for other processes by itself."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            database.executescript(_SETUP)
            return
        except sqlite3.OperationalError as error:
            if "BUSY" not in error.sqlite_errorname or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _opened(launch: Launch) -> Storage:
    return SqliteStorage(launch.home / "storage" / "records.sqlite3")


@provider(Storage)
async def storage_sqlite(launch: Launch) -> AsyncIterator[Storage]:
    yield _opened(launch)


@wrapper(Storage)
async def storage_sqlite_backend(storage: Storage, launch: Launch) -> AsyncIterator[Storage]:
    with storage.register_backend("sqlite", _opened(launch)):
        yield storage
