"""What every `SessionPersistence` provider must do."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import anyio
import pytest

from dsh_kernel import DshError
from dsh_llm import Message
from dsh_session import FORMAT_VERSION, SessionEvent, SessionHeader, SessionPersistence, UserMessage
from dsh_testing.suites._former_names import FormerSessionPersistenceNames


def _events(*texts: str, start: int = 0) -> list[SessionEvent]:
    return [
        SessionEvent(seq, 1000 + seq, UserMessage(message=Message.from_user(text)))
        for seq, text in enumerate(texts, start)
    ]


async def _store(store: SessionPersistence, name: str, events: Sequence[SessionEvent]) -> None:
    async with store.create(SessionHeader(id=name)) as writer:
        await writer.append([event.to_json() for event in events])


async def _load(store: SessionPersistence, name: str) -> None:
    async with store.load(name):
        pass


@contextmanager
def _refused(code: str) -> Iterator[None]:
    with pytest.raises(DshError) as caught:
        yield
    assert caught.value.code == code


class SessionPersistenceSuite(FormerSessionPersistenceNames):
    """Subclass this, and add a fixture `store` that gives the provider with no sessions in it."""

    pytestmark = pytest.mark.anyio

    async def test_a_log_comes_back_as_it_was(self, store: SessionPersistence) -> None:
        header = SessionHeader(cwd="/é", parent_session="p", origin="fork", delegation_depth=2)
        events = _events("é 中文 😀", "a\u2028b\x85c\r\n\x00", "x" * 300_000)
        async with store.create(header) as writer:
            await writer.append([event.to_json() for event in events])
        stored = await store.inspect(header.id)
        assert (stored.header, list(stored.events)) == (header, events)

    async def test_a_loaded_log_goes_on(self, store: SessionPersistence) -> None:
        first, more = _events("a", "b"), _events("c", "d", start=2)
        await _store(store, "s", first)
        async with store.load("s") as (stored, writer):
            assert list(stored.events) == first
            for event in more:
                await writer.append([event.to_json()])
        assert list((await store.inspect("s")).events) == first + more

    async def test_a_session_has_one_writer_and_any_readers(
        self, store: SessionPersistence
    ) -> None:
        events = _events("a")
        async with store.create(SessionHeader(id="s")) as writer:
            await writer.append([events[0].to_json()])
            assert list((await store.inspect("s")).events) == events
            assert len(await store.list()) == 1
            with _refused("SESSION_LOCKED"):
                await _load(store, "s")
            with _refused("SESSION_LOCKED"):
                await store.delete("s")
            await _store(store, "another", events)
        async with store.load("s"):
            with _refused("SESSION_LOCKED"):
                await _load(store, "s")

    async def test_cancellation_frees_the_lock(self, store: SessionPersistence) -> None:
        await _store(store, "s", _events("a"))
        with anyio.CancelScope() as scope:
            async with store.load("s"):
                scope.cancel()
                await anyio.sleep_forever()
        await _load(store, "s")

    async def test_an_id_is_used_once(self, store: SessionPersistence) -> None:
        await _store(store, "s", events := _events("a"))
        with _refused("SESSION_ALREADY_EXISTS"):
            await _store(store, "s", _events("b"))
        assert list((await store.inspect("s")).events) == events

    async def test_a_deleted_log_is_gone(self, store: SessionPersistence) -> None:
        assert not await store.list()
        await _store(store, "s", _events("a", "b"))
        await store.delete("s")
        assert not await store.list()
        for attempt in (store.inspect, store.delete, lambda name: _load(store, name)):
            with _refused("SESSION_NOT_FOUND"):
                await attempt("s")
        await _store(store, "s", events := _events("c"))
        assert list((await store.inspect("s")).events) == events

    async def test_a_title_is_listed_until_its_log_is_deleted(
        self, store: SessionPersistence
    ) -> None:
        await _store(store, "s", events := _events("a"))
        if type(store).rename is SessionPersistence.rename:
            with _refused("SESSION_CANNOT_RENAME"):
                await store.rename("s", "Title")
            return
        async with store.load("s"):
            await store.rename("s", " A\ntítle ")
        assert [each.title for each in await store.list()] == ["A títle"]
        with _refused("SESSION_NOT_FOUND"):
            await store.rename("other", "Title")
        await store.delete("s")
        await _store(store, "s", events)
        assert [each.title for each in await store.list()] != ["A títle"]

    async def test_any_id_is_a_session_of_its_own(self, store: SessionPersistence) -> None:
        names = ["../up", "a/b", "a%2Fb", "..", "it's 中文", "x" * 400, "x" * 401]
        for name in names:
            await _store(store, name, _events(name))
        assert {each.header.id for each in await store.list()} == set(names)
        for name in names:
            assert (await store.inspect(name)).header.id == name

    async def test_the_list_is_newest_first_with_titles(self, store: SessionPersistence) -> None:
        await _store(store, "old", _events("Fix\n  the bug", "later"))
        await _store(store, "new", _events("中" * 100_000))
        listed = await store.list()
        assert [(each.header.id, each.title[:11]) for each in listed] == [
            ("new", "中" * 11),
            ("old", "Fix the bug"),
        ]
        async with store.load("old") as (_, writer):
            with anyio.fail_after(30):  # A store's clock may tick only every few seconds.
                for event in _events(*"z" * 300, start=2):
                    await writer.append([event.to_json()])
                    if (await store.list())[0].header.id == "old":
                        return
                    await anyio.sleep(0.01)
        pytest.fail("writing to a log does not make it the newest")

    async def test_a_newer_format_is_listed_but_refused(self, store: SessionPersistence) -> None:
        async with store.create(SessionHeader(id="s", version=FORMAT_VERSION + 1)):
            pass
        with _refused("SESSION_TOO_NEW"):
            await _load(store, "s")
        assert [each.header.id for each in await store.list()] == ["s"]

    async def test_a_gap_in_the_numbers_is_damage(self, store: SessionPersistence) -> None:
        await _store(store, "s", _events("a") + _events("b", "c", start=2))
        with _refused("SESSION_DAMAGED"):
            await _load(store, "s")
