"""The database file, and the lock of each session. Every call here blocks."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from dsh_kernel import DshError

BUSY_SECONDS = 10
_APPLICATION_ID = int.from_bytes(b"dshp")
_SCHEMA = (
    "CREATE TABLE sessions (id TEXT PRIMARY KEY, header TEXT NOT NULL, updated_ns INT NOT NULL)",
    "CREATE TABLE events (session TEXT NOT NULL, seq INT NOT NULL, line TEXT NOT NULL,"
    " PRIMARY KEY (session, seq))",
    f"PRAGMA application_id = {_APPLICATION_ID}",
)


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[sqlite3.Connection]:
        """Committed durably, or not at all. Reading never creates the file."""
        with self._explained():
            if writes:
                _create_private(self.path)
            is_empty = not (writes or (self.path.exists() and self.path.stat().st_size))
            target = ":memory:" if is_empty else self.path
            with closing(
                sqlite3.connect(target, timeout=BUSY_SECONDS, isolation_level=None)
            ) as connection:
                connection.text_factory = bytes
                connection.execute("PRAGMA secure_delete = ON")
                connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                self._require_schema(connection)
                yield connection
                connection.execute("COMMIT")

    @contextmanager
    def lock(self, session_id: str) -> Iterator[None]:
        """An open transaction on an empty database is an OS lock that works on every platform."""
        path = self._lock_path(session_id)
        with self._explained():
            _create_private(path)
            connection = sqlite3.connect(path, timeout=0, isolation_level=None)
        with closing(connection):
            try:
                connection.execute("PRAGMA journal_mode = OFF")
                connection.execute("BEGIN EXCLUSIVE")
            except sqlite3.Error as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise self._unusable(error) from error
                raise DshError(
                    "SESSION_LOCKED",
                    f"Session {session_id} in {self.path} is open in another dsh. Close that one, "
                    f"or go on in a copy: dsh sessions fork {session_id}",
                ) from None
            yield

    def forget_lock(self, session_id: str) -> None:
        with suppress(OSError):  # Windows keeps a file that is open.
            self._lock_path(session_id).unlink()

    def _lock_path(self, session_id: str) -> Path:
        name = hashlib.sha256(session_id.encode(errors="surrogatepass")).hexdigest()
        return self.path.with_name(f"{self.path.name}.locks") / name

    def _require_schema(self, connection: sqlite3.Connection) -> None:
        if connection.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID:
            return
        if connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise self._foreign("it belongs to another program")
        for statement in _SCHEMA:
            connection.execute(statement)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            raise self._unusable(error) from error
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:  # It quotes damaged names.
            raise self._foreign(error) from error

    def _unusable(self, error: Exception) -> DshError:
        return DshError(
            "SESSION_WRITE_FAILED",
            f"Cannot use the session database {self.path}: {error}. Free some space, fix the "
            "permissions, or set [session-persistence] path to another file.",
        )

    def _foreign(self, why: object) -> DshError:
        return DshError(
            "SESSION_DAMAGED",
            f"{self.path} cannot hold sessions: {why}. It was left as it is. Restore it, or set "
            "[session-persistence] path to another file.",
        )


def _create_private(path: Path) -> None:
    for directory in reversed(path.parents):
        if not directory.is_dir():
            directory.mkdir(0o700, exist_ok=True)
    # Exclusive, because closing a descriptor of an existing file would drop our locks on it.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
