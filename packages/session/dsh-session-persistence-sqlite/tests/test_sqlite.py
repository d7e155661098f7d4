import sqlite3
from contextlib import closing

import pytest

from dsh_kernel import DshError
from dsh_session import SessionHeader
from dsh_session_persistence_sqlite import SqlitePersistence
from dsh_testing.suites.session_persistence import SessionPersistenceSuite


@pytest.fixture
def store(tmp_path):
    return SqlitePersistence(tmp_path / "home" / "sessions.sqlite3")


class TestSqlite(SessionPersistenceSuite):
    pass


async def test_reading_creates_nothing_and_writing_is_private(store, tmp_path):
    await store.list()
    with pytest.raises(DshError):
        await store.delete("none")
    assert not list(tmp_path.iterdir())
    async with store.create(SessionHeader()):
        assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}


@pytest.mark.parametrize("is_database", [True, False])
async def test_another_programs_file_is_left_alone(tmp_path, is_database):
    path = tmp_path / "theirs"
    if is_database:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("CREATE TABLE notes (text)")
    else:
        path.write_text("my notes\n" * 100)
    before = path.read_bytes()
    with pytest.raises(DshError, match="cannot hold sessions"):
        async with SqlitePersistence(path).create(SessionHeader()):
            pass
    assert path.read_bytes() == before
