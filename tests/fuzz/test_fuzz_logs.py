"""Damaged session logs: refused and left as they are, or shown and resumed."""

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from dsh_kernel import DshError, describe
from dsh_session import SessionHeader, SessionPersistence, Sessions
from dsh_session_export import FORMATS
from dsh_storage import Storage, StorageError, Unit
from dsh_transcript import Transcript
from dsh_web_ui._entries import for_page

LOGS = sorted((Path(__file__).parents[1] / "logs").glob("*.jsonl"))


async def use(harness, name, require_clear):
    store = harness.get(SessionPersistence)
    await store.list()
    log = await store.inspect(name)
    for export in FORMATS.values():
        export(log).encode()
    for_page(Transcript(log.events).entries)
    async with harness.agent(resume=name) as chat:
        result = await chat.run("Go on")
    if result.error:
        require_clear(result.error.message)
    await store.inspect(name)
    await store.delete((await harness.get(Sessions).fork(name)).id)


@pytest.mark.parametrize("log", LOGS, ids=lambda path: path.stem)
async def test_a_damaged_line(served, dsh, fuzz, require_clear, log):
    lines = log.read_bytes().splitlines()
    lines = [line for line in lines if line.endswith(b"}")]  # Less a torn tail.
    (path := dsh.home / "sessions/s.jsonl").parent.mkdir()
    async with served(lambda _: "Done", "openai") as (harness, _):
        for attempt in fuzz(60):
            with attempt:
                at = attempt.random.randrange(len(lines))
                changed = [*lines[:at], attempt.document(json.loads(lines[at])), *lines[at + 1 :]]
                path.write_bytes(data := b"\n".join([*changed, b""]))
                try:
                    await use(harness, "s", require_clear)
                except* DshError as errors:
                    require_clear(describe(errors))
                assert path.read_bytes().startswith(data)


async def test_a_damaged_database(served, dsh, fuzz, require_clear):
    cells = ["sessions SET header", "sessions SET updated_ns", "events SET line", "events SET seq"]
    values = [0, -1, 2**62, 1e308, "", "x", b"\xff", "[]"]
    settings = {"session-persistence.use": "session-persistence-sqlite"}
    async with served(lambda _: "Done", "openai", set=settings) as (harness, _):
        # Every byte is fixed, so that a seed always damages the same one.
        header = SessionHeader(id=(name := "s"), created_at=0, cwd="/project")
        async with harness.get(SessionPersistence).create(header) as writer:
            await writer.append(LOGS[0].read_bytes().splitlines()[1:9])
        with closing(sqlite3.connect(path := dsh.home / "sessions/sessions.sqlite3")) as sql:
            sql.executescript("UPDATE sessions SET updated_ns = 2; VACUUM")
        sound = path.read_bytes()
        for attempt in fuzz(40):
            with attempt:
                path.write_bytes(sound)
                if attempt.random.random() < 0.5:
                    with (
                        closing(sqlite3.connect(path)) as sql,
                        sql,
                        suppress(sqlite3.IntegrityError),
                    ):
                        update = f"UPDATE {attempt.random.choice(cells)} = ? WHERE rowid = 1"
                        sql.execute(update, [attempt.random.choice(values)])
                else:
                    at = attempt.random.choice([n for n, byte in enumerate(sound) if byte])
                    path.write_bytes(sound[:at] + attempt.random.randbytes(1) + sound[at + 1 :])
                try:
                    await use(harness, name, require_clear)
                except* DshError as errors:
                    require_clear(describe(errors))


@pytest.mark.parametrize("store", ["json", "sqlite"])
async def test_damaged_records(served, dsh, fuzz, store):
    unit, settings = Unit("notes"), {"storage.use": f"storage-{store}"}
    async with served([], "openai", profile="minimal", set=settings) as (harness, _):
        storage = harness.get(Storage)
        await storage.put(unit, "a", {"n": 1})
        for attempt in fuzz(30):
            with attempt, suppress(StorageError):
                if store == "json":
                    sample = {"version": 1, "records": {"a": {"n": 1}}}
                    (dsh.home / "storage/notes.json").write_bytes(attempt.document(sample))
                else:
                    value = attempt.random.choice([attempt.document({"n": 1}), 7])
                    with closing(sqlite3.connect(dsh.home / "storage/records.sqlite3")) as sql, sql:
                        sql.execute("UPDATE records SET value = ? WHERE key = 'a'", [value])
                await storage.put(unit, "b", 2)
                assert (await storage.load(unit))["b"] == 2


@pytest.mark.parametrize("cell", ["sessions SET header", "events SET line"])
async def test_a_cell_that_damage_has_emptied(served, dsh, cell):
    settings = {"session-persistence.use": "session-persistence-sqlite"}
    async with served(["Done"], "openai", set=settings) as (harness, _):
        name, store = (await harness.run("Begin")).session_id, harness.get(SessionPersistence)
        for script in (
            "PRAGMA writable_schema = ON;"
            "UPDATE sqlite_master SET sql = replace(sql, 'NOT NULL', '')",
            f"UPDATE {cell} = NULL; UPDATE sessions SET updated_ns = NULL",
        ):
            with closing(sqlite3.connect(dsh.home / "sessions/sessions.sqlite3")) as sql:
                sql.executescript(script)
        await store.list()
        with pytest.raises(DshError, match="left as it is"):
            await store.inspect(name)
