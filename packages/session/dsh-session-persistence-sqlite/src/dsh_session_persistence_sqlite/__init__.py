"""Keeps every session in one SQLite database that only its owner can read."""

import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from sqlite3 import Connection

from anyio import to_thread
from typing_extensions import override

from dsh_kernel import Config, DshError, provider, well_formed
from dsh_launch import Launch
from dsh_session import (
    TITLE_BYTES,
    LogSummary,
    LogWriter,
    SessionEvent,
    SessionHeader,
    SessionPersistence,
    StoredLog,
    plain_title,
    read_event_log,
    read_events,
    read_header,
    read_title,
)
from dsh_session_persistence_sqlite._database import Database

_REMEDY = "Repair the row, or keep a copy and delete this session's events with seq >= {events}."
_BATCH_BYTES = 2 << 20
_Parse = Callable[[Iterable[bytes], str, str], Sequence[SessionEvent]]


class SqliteConfig(Config):
    path: str = "sessions/sessions.sqlite3"
    """Relative to `$DSH_HOME`."""


class _Writer(LogWriter):
    def __init__(self, database: Database, session_id: str, count: int) -> None:
        self._database = database
        self._id = session_id
        self._count = count

    @override
    async def append(self, lines: Sequence[bytes]) -> None:
        await to_thread.run_sync(self._insert, lines)

    def _insert(self, lines: Sequence[bytes]) -> None:
        rows = [(self._id, seq, line.decode()) for seq, line in enumerate(lines, self._count)]
        with self._database.transaction(writes=True) as sql:
            sql.executemany("INSERT INTO events VALUES (?, ?, ?)", rows)
            now = time.time_ns()
            sql.execute("UPDATE sessions SET updated_ns = ? WHERE id = ?", (now, self._id))
        self._count += len(lines)


class SqlitePersistence(SessionPersistence):
    def __init__(self, path: Path) -> None:
        self._database = Database(path)

    @override
    @asynccontextmanager
    async def create(self, header: SessionHeader) -> AsyncIterator[LogWriter]:
        # Checked before the lock too, so that an open session is reported as existing.
        await to_thread.run_sync(self._require_new, header.id)
        with self._database.lock(header.id):
            await to_thread.run_sync(self._insert, header)
            yield _Writer(self._database, header.id, 0)

    @override
    @asynccontextmanager
    async def load(self, session_id: str) -> AsyncIterator[tuple[StoredLog, LogWriter]]:
        await to_thread.run_sync(self._require_stored, session_id)
        with self._database.lock(session_id):
            stored = await to_thread.run_sync(self._read, session_id, read_event_log)
            yield stored, _Writer(self._database, session_id, len(stored.events))

    @override
    async def inspect(self, session_id: str) -> StoredLog:
        return await to_thread.run_sync(self._read, session_id, read_events)

    @override
    async def list(self) -> Sequence[LogSummary]:
        return await to_thread.run_sync(self._summaries)

    @override
    async def delete(self, session_id: str) -> None:
        await to_thread.run_sync(self._delete, session_id)

    @override
    async def replace_header(self, header: SessionHeader) -> None:
        await to_thread.run_sync(self._replace_header, header)

    @override
    async def rename(self, session_id: str, title: str) -> None:
        await to_thread.run_sync(self._rename, session_id, plain_title(title))

    def _rename(self, session_id: str, title: str) -> None:
        self._require_stored(session_id)
        with self._database.transaction(writes=True) as sql:
            sql.execute("CREATE TABLE IF NOT EXISTS titles (session TEXT PRIMARY KEY, title TEXT)")
            sql.execute("INSERT OR REPLACE INTO titles VALUES (?, ?)", (session_id, title))

    def _header(self, sql: Connection, session_id: str) -> bytes:
        query = "SELECT CAST(header AS BLOB) FROM sessions WHERE id = ?"
        if row := sql.execute(query, (well_formed(session_id),)).fetchone():
            return bytes(row[0] or b"")
        raise DshError(
            "SESSION_NOT_FOUND",
            f"{self._database.path} has no session {session_id}. "
            "`dsh sessions list` shows the ids.",
        )

    def _require_stored(self, session_id: str) -> None:
        with self._database.transaction(writes=False) as sql:
            self._header(sql, session_id)

    def _require_new(self, session_id: str) -> None:
        with self._database.transaction(writes=False) as sql:
            if sql.execute("SELECT 1 FROM sessions WHERE id = ?", (session_id,)).fetchone():
                message = f"Session {session_id} already exists. Resume it, or choose another id."
                raise DshError("SESSION_ALREADY_EXISTS", message)

    def _insert(self, header: SessionHeader) -> None:
        self._require_new(header.id)
        row = (header.id, header.to_json().decode(), time.time_ns())
        with self._database.transaction(writes=True) as sql:
            sql.execute("INSERT INTO sessions VALUES (?, ?, ?)", row)

    def _read(self, session_id: str, parse: _Parse) -> StoredLog:
        source = f"{self._database.path}#{session_id}"
        with self._database.transaction(writes=False) as sql:
            first = self._header(sql, session_id)
        return StoredLog(
            read_header(first, source), parse(self._lines(session_id), source, _REMEDY)
        )

    def _lines(self, session_id: str) -> Iterator[bytes]:
        """In short transactions, as no other session can write while one is open."""
        query = (
            "SELECT CAST(line AS BLOB) FROM events WHERE session = ? ORDER BY seq LIMIT -1 OFFSET ?"
        )
        done, size = 0, _BATCH_BYTES
        while size >= _BATCH_BYTES:
            batch, size = [], 0
            with self._database.transaction(writes=False) as sql:
                self._header(sql, session_id)  # Or a deletion would look like the log's end.
                with closing(sql.execute(query, (session_id, done))) as rows:
                    for (line,) in rows:
                        batch.append(line or b"null")
                        if (size := size + len(batch[-1])) >= _BATCH_BYTES:
                            break
            done += len(batch)
            yield from batch

    def _summaries(self) -> Sequence[LogSummary]:
        found = []
        opening = "SELECT substr(line, 1, ?) FROM events WHERE session = ? ORDER BY seq LIMIT 32"
        with self._database.transaction(writes=False) as sql:
            # A column holds whatever was put in it, and damage can make it NULL.
            columns = "CAST(header AS BLOB), CAST(updated_ns AS INT)"
            titles = _titles(sql)
            sessions = sql.execute(f"SELECT {columns} FROM sessions ORDER BY 2 DESC")
            for line, updated in sessions.fetchall():
                with suppress(DshError):
                    header = read_header(line or b"", "", allow_newer=True)
                    rows = sql.execute(opening, (TITLE_BYTES, header.id))
                    title = titles.get(header.id) or read_title(row[0] for row in rows)
                    found.append(LogSummary(header, (updated or 0) // 1_000_000, title))
        return found

    def _replace_header(self, header: SessionHeader) -> None:
        self._require_stored(header.id)
        row = (header.to_json().decode(), header.id)
        with self._database.lock(header.id), self._database.transaction(writes=True) as sql:
            sql.execute("UPDATE sessions SET header = ? WHERE id = ?", row)

    def _delete(self, session_id: str) -> None:
        self._require_stored(session_id)
        with self._database.lock(session_id):
            with self._database.transaction(writes=True) as sql:
                if session_id in _titles(sql):
                    sql.execute("DELETE FROM titles WHERE session = ?", (session_id,))
                sql.execute("DELETE FROM events WHERE session = ?", (session_id,))
                sql.execute("DELETE FROM sessions WHERE id = ?", (session_id,))
            self._database.forget_lock(session_id)


def _titles(sql: Connection) -> dict[str, str]:
    """The table is made by the first renaming, so older releases still open the database."""
    if not sql.execute("SELECT 1 FROM sqlite_master WHERE name = 'titles'").fetchone():
        return {}
    rows = sql.execute("SELECT session, CAST(title AS BLOB) FROM titles WHERE title NOTNULL")
    return {key.decode(errors="replace"): title.decode(errors="replace") for key, title in rows}


@provider(SessionPersistence)
async def session_persistence_sqlite(
    config: SqliteConfig, launch: Launch
) -> AsyncIterator[SessionPersistence]:
    yield SqlitePersistence(launch.home / Path(config.path).expanduser())
