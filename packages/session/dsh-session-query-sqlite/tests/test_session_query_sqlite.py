import os
import random
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh_kernel import DshError, Events
from dsh_launch import NOTICE
from dsh_session_persistence_jsonl import JsonlPersistence
from dsh_session_persistence_sqlite import SqlitePersistence
from dsh_session_query_sqlite import SqliteSessionQuery, _index
from dsh_session_query_sqlite._text import CLOSE, OPEN, expression, indexed, snippet
from dsh_testing.suites.session_query import SessionQuerySuite, store_session


@pytest.fixture
def store(tmp_path):
    return JsonlPersistence(tmp_path / "logs", fsync=False)


@pytest.fixture
def logs(store, tmp_path):
    return SqliteSessionQuery(store, tmp_path)


class TestOverJsonl(SessionQuerySuite):
    pass


class TestOverSqlite(SessionQuerySuite):
    test_words_and_phrases = None

    @pytest.fixture
    def store(self, tmp_path):
        return SqlitePersistence(tmp_path / "sessions.sqlite3")


async def settled(store, name, *said):
    await store_session(store, name, *said)
    os.utime(store.location(name), (1000, 1000))


async def test_only_changed_logs_are_read_again(store, tmp_path):
    read = []

    class Watched(JsonlPersistence):
        async def inspect(self, session_id):
            read.append(session_id)
            return await super().inspect(session_id)

    async def search():
        return await SqliteSessionQuery(Watched(tmp_path / "logs"), tmp_path).search("word")

    await settled(store, "a", "word")
    await settled(store, "b", "word")
    await search()
    os.utime(store.location("b"), (2000, 2000))
    read.clear()
    assert len(await search()) == 2
    assert read == ["b"]


async def test_the_index_is_private_and_keeps_nothing_that_was_removed(store, logs, tmp_path):
    for name in ("forgotten", "deleted", "edited", "kept"):
        await settled(store, name, f"word zq{name}secret")
    await logs.search("word")
    assert logs.path.parent == tmp_path / "logs"
    assert logs.path.stat().st_mode & 0o777 == 0o600
    assert b"forgottensecret" in logs.path.read_bytes()
    await store.delete("forgotten")
    await logs.forget(["forgotten"])
    assert b"forgotten" not in logs.path.read_bytes()
    await store.delete("deleted")
    edited = tmp_path / "logs/edited.jsonl"
    edited.write_bytes(edited.read_bytes().replace(b"zqeditedsecret", b"hidden"))
    assert {hit.snippet for hit in await logs.search("word")} == {
        "word hidden",
        "word zqkeptsecret",
    }
    assert b"deletedsecret" not in logs.path.read_bytes()
    assert b"editedsecret" not in logs.path.read_bytes()


def run_sql(statement):
    def damage(path):
        with closing(sqlite3.connect(path, isolation_level=None)) as sql:
            sql.execute(statement)

    return damage


def overwrite_pages(path):
    data = path.read_bytes()
    path.write_bytes(data[:4096] + random.Random(1).randbytes(len(data) - 4096))


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "foreign": lambda path: path.write_bytes(b"not a database" * 100),
    "cut": lambda path: os.truncate(path, 6000),
    "pages": overwrite_pages,
    "version": run_sql("PRAGMA user_version = 99"),
    "table": run_sql("DROP TABLE passages"),
    "rows": run_sql("DELETE FROM passages_content"),
    "segments": run_sql("UPDATE passages_data SET block = x'ffffffffffff' WHERE id > 10"),
    "encoding": run_sql("UPDATE passages_content SET c0 = CAST(x'ff' AS TEXT)"),
}


@pytest.mark.parametrize("damage", DAMAGE)
async def test_a_damaged_index_is_rebuilt(store, logs, damage):
    await settled(store, "s", "word")
    before = await logs.search("word")
    DAMAGE[damage](logs.path)
    assert await logs.search("word") == before != []


async def test_an_index_that_another_dsh_removes_meanwhile_is_rebuilt(store, tmp_path):
    class Racing(JsonlPersistence):
        removals = 1

        async def list(self):
            if self.removals and logs.path.exists():
                self.removals -= 1
                logs.path.unlink()
            return await super().list()

    logs = SqliteSessionQuery(Racing(tmp_path / "logs"), tmp_path)
    await settled(store, "s", "word")
    assert await logs.search("word") == await logs.search("word") != []


async def test_a_damaged_log_is_named_once_and_the_others_are_searched(store, tmp_path):
    await settled(store, "sound", "word")
    await settled(store, "broken", "word")
    with open(store.location("broken"), "a") as file:
        file.write("{}\n{}\n")
    notices, events = [], Events()
    logs = SqliteSessionQuery(store, tmp_path, events)
    with events.on(NOTICE, notices.append):
        for _ in range(2):
            assert [hit.session_id for hit in await logs.search("word")] == ["sound"]
    [notice] = notices
    assert "broken.jsonl:3" in notice


async def test_an_index_that_cannot_be_made_names_its_file(store, logs):
    await settled(store, "s", "word")
    logs.path.mkdir()
    with pytest.raises(DshError, match=r"search\.index.*safe to delete"):
        await logs.search("word")


async def test_a_full_disk_fails_a_search_but_not_an_erasure(store, logs, monkeypatch):
    await settled(store, "s", "word")
    await logs.search("word")

    def overfill(sql, **_):
        sql.execute("PRAGMA max_page_count = 1")
        sql.execute("INSERT INTO logs (digest) VALUES (zeroblob(1000000))")

    monkeypatch.setattr(_index, "add", overfill)
    monkeypatch.setattr(_index, "remove", overfill)
    await settled(store, "more", "word")
    with pytest.raises(DshError, match="disk is full"):
        await logs.search("word")
    assert logs.path.exists()
    await logs.forget(["s"])
    assert not logs.path.exists()


@settings(max_examples=300)
@given(
    st.text(st.sampled_from('ab "“”*():^-中文é\0\x02\x03\x1f\n') | st.characters()), st.booleans()
)
def test_a_text_is_a_query_that_finds_itself(text, prefix):
    with closing(sqlite3.connect(":memory:")) as sql:
        sql.execute("CREATE VIRTUAL TABLE t USING fts5(text)")
        sql.execute("INSERT INTO t VALUES (?)", (indexed(f"word {text}"),))
        match = expression(f"word {text}", prefix=prefix, any_word=False)
        [(marked,)] = sql.execute("SELECT highlight(t, 0, ?, ?) FROM t(?)", (OPEN, CLOSE, match))
    shown = snippet(marked, 30)
    assert len(shown) <= 32
    assert not {OPEN, CLOSE, "\x1f", "\n"} & set(shown)
