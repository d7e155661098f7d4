import os
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from dsh_kernel import DshError
from dsh_llm import Message
from dsh_session import SessionEvent, SessionHeader, UserMessage
from dsh_session_persistence_jsonl import JsonlPersistence
from dsh_testing.suites.session_persistence import SessionPersistenceSuite


@pytest.fixture
def store(tmp_path):
    return JsonlPersistence(tmp_path / "sessions")


class TestJsonl(SessionPersistenceSuite):
    pass


class Unlocked(JsonlPersistence):
    @asynccontextmanager
    async def load(self, session_id):
        yield await self.inspect(session_id), None


class Unsorted(JsonlPersistence):
    async def list(self):
        return (await super().list())[::-1]


@pytest.mark.parametrize(
    ("broken", "case"),
    [
        (Unlocked, SessionPersistenceSuite.test_s3_one_writer_and_any_readers),
        (Unsorted, SessionPersistenceSuite.test_the_list_is_newest_first_with_titles),
    ],
)
async def test_the_suite_fails_a_broken_provider(tmp_path, broken, case):
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        await case(SessionPersistenceSuite(), broken(tmp_path))


def line(seq, text):
    return SessionEvent(seq, 1, UserMessage(message=Message.from_user(text))).to_json()


async def texts(store, name="s"):
    return [event.record.message.text for event in (await store.inspect(name)).events]


@pytest.fixture
async def log(store):
    async with store.create(SessionHeader(id="s")) as writer:
        await writer.append([line(0, "a\u2028b"), line(1, "c"), line(2, "café")])
    return Path(store.location("s"))


async def test_a_tail_torn_at_any_byte_loses_only_itself(store, log):
    whole = log.read_bytes()
    for end in range(whole.rindex(b"\n", 0, -1), len(whole) + 1):
        log.write_bytes(whole[:end])
        kept = ["a\u2028b", "c", "café"][: 3 if end >= len(whole) - 1 else 2]
        assert await texts(store) == kept
        assert log.read_bytes() == whole[:end]
        async with store.load("s") as (stored, writer):
            await writer.append([line(len(stored.events), "next")])
        assert await texts(store) == [*kept, "next"]


async def test_zeros_after_a_power_cut_are_a_torn_tail(store, log):
    log.write_bytes(log.read_bytes() + bytes(4096))
    async with store.load("s") as (_, writer):
        await writer.append([line(3, "next")])
    assert (await texts(store))[-2:] == ["café", "next"]


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (b'{"type": "user/mess', "EOF"),
        (b"\xff\xfe", "expected value"),
        (b"[" * 100_000, "recursion"),
        (b'{"type":"turn/start","seq":1,"time":1,"data":{}}', "turn: Field required"),
        (b'{"type":"new/thing","seq":1,"time":1,"data":{}}', "newer dsh"),
        (b"[1]", "not an event"),
        (b'{"type":[],"seq":1,"time":1,"data":{}}', "wrong kind"),
        (line(5, "x"), "event 5 stands where 1 should"),
    ],
    ids=range(8),
)
async def test_damage_in_the_middle_names_the_line_and_a_remedy(store, log, damage, why):
    lines = log.read_bytes().split(b"\n")
    log.write_bytes(damaged := b"\n".join([*lines[:2], damage, *lines[3:]]) + b'{"torn')
    with pytest.raises(DshError, match=rf"s\.jsonl:3: .*{why}.* first 2 lines"):
        async with store.load("s"):
            pass
    assert log.read_bytes() == damaged
    log.write_bytes(b"\n".join(lines[:2]))
    assert await texts(store) == ["a\u2028b"]


async def test_a_log_saved_by_a_windows_editor_goes_on(store, log):
    log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    async with store.load("s") as (_, writer):
        await writer.append([line(3, "next")])
    assert (await texts(store))[-2:] == ["café", "next"]


async def test_utf16_is_read_but_not_added_to(store, log):
    log.write_bytes(log.read_bytes().decode().encode("utf-16"))
    assert (await texts(store))[-1] == "café"
    with pytest.raises(DshError, match=r"UTF-16.*fork"):
        async with store.load("s"):
            pass


async def test_a_copied_file_is_a_session_of_its_own(store, log):
    log.with_name("backup.jsonl").write_bytes(log.read_bytes())
    assert {each.header.id for each in await store.list()} == {"s", "backup"}
    assert (await store.inspect("backup")).header.id == "backup"


async def test_other_files_are_neither_listed_nor_deleted(store, log):
    (theirs := log.with_name("theirs.jsonl")).write_text('{"type":"session","version":1}\n')
    log.with_name("empty.jsonl").touch()
    os.mkfifo(log.with_name("pipe.jsonl"))
    assert [each.header.id for each in await store.list()] == ["s"]
    with pytest.raises(DshError, match="not the header"):
        await store.delete("theirs")
    assert theirs.exists()


async def test_only_the_owner_can_read(log):
    assert (log.stat().st_mode & 0o777, log.parent.stat().st_mode & 0o777) == (0o600, 0o700)


async def test_listing_reads_only_the_beginning(store, log):
    os.truncate(log, 1 << 40)
    assert [each.title for each in await store.list()] == ["a b"]


@pytest.mark.parametrize("tail", [b"", b"\r", b'\r{"torn'])
async def test_a_log_with_cr_line_ends_is_listed_continued_and_deleted(store, tail):
    async with store.create(SessionHeader(id="s")) as writer:
        await writer.append([line(0, "one")])
    path = Path(store.location("s"))
    path.write_bytes(path.read_bytes().rstrip().replace(b"\n", b"\r") + tail)
    assert [summary.title for summary in await store.list()] == ["one"]
    async with store.load("s") as (_, writer):
        await writer.append([line(1, "two")])
    assert await texts(store) == ["one", "two"]
    await store.delete("s")
    assert not path.exists()


async def test_a_child_that_shares_the_descriptor_does_not_keep_the_lock(store):
    async with store.create(SessionHeader(id="s")) as writer:
        inherited = os.dup(writer._file.fileno())
    with open(inherited, "rb"):
        async with store.load("s") as (stored, _):
            assert stored.header.id == "s"


@pytest.mark.parametrize("fsync", [True, False])
async def test_only_fsync_waits_for_the_disk(tmp_path, monkeypatch, fsync):
    synced, store = [], JsonlPersistence(tmp_path, fsync=fsync)
    monkeypatch.setattr(os, "fsync", synced.append)
    async with store.create(SessionHeader(id="a")) as writer:
        await writer.append([b"{}"])
    assert (tmp_path / "a.jsonl").read_bytes().endswith(b"\n{}\n")
    assert bool(synced) == fsync
