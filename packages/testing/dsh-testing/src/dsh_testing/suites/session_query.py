"""What every `SessionQuery` provider must do."""

import json
from collections.abc import Sequence

import anyio
import pytest

from dsh_llm import Message, Source, Text, ToolCall
from dsh_session import (
    AssistantMessage,
    Record,
    SessionEvent,
    SessionHeader,
    SessionPersistence,
    ToolReturned,
    UserMessage,
    WorktreeOrigin,
)
from dsh_session_query import SEARCH_TOOL, Hit, SessionQuery

__all__ = ["SessionQuerySuite", "store_session"]


def _lines(said: Sequence[str | Record], start: int = 0) -> list[bytes]:
    records = (UserMessage(message=Message.from_user(x)) if isinstance(x, str) else x for x in said)
    return [SessionEvent(n, 1000 + n, each).to_json() for n, each in enumerate(records, start)]


async def store_session(
    store: SessionPersistence, name: str, *said: str | Record, **header: object
) -> None:
    """A text is a prompt."""
    async with store.create(SessionHeader.model_validate({"id": name, **header})) as writer:
        await writer.append(_lines(said))


def _step(tool: str, text: str, argument: str, result: str) -> list[Record]:
    call = ToolCall(id="call", name=tool, arguments=json.dumps({"argument": argument}))
    answer = Message(role="assistant", content=(Text(text=text), call), source=Source(kind="model"))
    return [
        AssistantMessage(turn=1, step=1, message=answer),
        ToolReturned.answering(call, 1, 1, (Text(text=result),)),
    ]


def _places(hits: Sequence[Hit]) -> list[tuple[str, int]]:
    return sorted((hit.session_id, hit.seq) for hit in hits)


class SessionQuerySuite:
    """Give it the fixtures `store`, an empty `SessionPersistence`, and `logs`, the provider."""

    pytestmark = pytest.mark.anyio

    async def test_a_hit_says_where_it_is(
        self, store: SessionPersistence, logs: SessionQuery
    ) -> None:
        assert not await logs.search("café")
        await store_session(store, "s", "Hello", "The <b>Café</b>\nopens", "opens", cwd="/w")
        expected = Hit("s", 1, "The <b>Café</b> opens", "prompt", 1001, "Hello", "/w")
        assert list(await logs.search("OPENS cafe")) == [expected]
        assert _places(await logs.search("cafe opens", any_word=True)) == [("s", 1), ("s", 2)]

    async def test_every_kind_is_found_but_a_search_itself(
        self, store: SessionPersistence, logs: SessionQuery
    ) -> None:
        context = UserMessage(message=Message.from_plugin("notes", "word"))
        steps = [*_step("bash", "word", "a\nword", "\x1b[31mword"), context]
        await store_session(store, "s", "word", *steps, *_step(SEARCH_TOOL, "", "word", "word"))
        found = sorted((hit.seq, hit.kind) for hit in await logs.search("word"))
        assert found == [(0, "prompt"), (1, "answer"), (1, "call"), (2, "result")]
        assert _places(await logs.search("word", kinds=["context"])) == [("s", 3)]

    @pytest.mark.parametrize(
        ("query", "found"),
        [
            *[(query, True) for query in ("数据库", "连接", "池", "超时 redis", "설정", "テスト")],
            *[(query, True) for query in ("src/db_pool.py", '"pool is full"', "(full) -is*")],
            *[(query, False) for query in ("接连", '"full is"', "pool OR absent", "poo")],
        ],
    )
    async def test_words_and_phrases(
        self, store: SessionPersistence, logs: SessionQuery, query: str, found: bool
    ) -> None:
        text = "数据库连接池用Redis会超时。설정을 テストする src/db_pool.py: the pool is full"
        await store_session(store, "s", text)
        assert [hit.snippet for hit in await logs.search(query)] == [text] * found

    async def test_only_the_last_word_may_be_unfinished(
        self, store: SessionPersistence, logs: SessionQuery
    ) -> None:
        await store_session(store, "s", "rename the parser")
        for query, count in {"rename par": 1, "ren parser": 0, '"the par': 1, "par (": 1}.items():
            assert len(await logs.search(query, prefix=True)) == count, query

    async def test_any_text_is_a_query(self, store: SessionPersistence, logs: SessionQuery) -> None:
        await store_session(store, "s", "plain")
        odd = ["", " ", '"', "*", "a AND", "NEAR(a b", "text:a", "^a", "a\0b", "\ud800a", "'; --"]
        for query in (*odd, "x " * 100_000, "中" * 100_000):
            assert not await logs.search(query, prefix=True), query[:20]

    async def test_a_snippet_shows_where_the_words_meet(
        self, store: SessionPersistence, logs: SessionQuery
    ) -> None:
        await store_session(store, "s", f"port {'x' * 9000} the port is 8443 {'filler ' * 900}")
        [hit] = await logs.search("port 8443", width=60)
        assert "the port is 8443" in hit.snippet
        assert hit.snippet[0] == hit.snippet[-1] == "…"
        assert len(hit.snippet) <= 62

    async def test_the_best_come_first(self, store: SessionPersistence, logs: SessionQuery) -> None:
        passing = f"cache {'and more ' * 50}"
        await store_session(store, "about", passing, "cache, the cache", *["other"] * 9)
        await store_session(store, "aside", passing + "still")
        hits = await logs.search("cache", one_per_session=True)
        assert [(hit.session_id, hit.seq) for hit in hits] == [("about", 1), ("aside", 0)]
        assert _places(await logs.search("cache", limit=1)) == [("about", 1)]

    async def test_it_keeps_to_the_sessions_asked_for(
        self, store: SessionPersistence, logs: SessionQuery
    ) -> None:
        origin = WorktreeOrigin(name="n", checkout="/w", workspace="/w")
        await store_session(store, "own", "word", cwd="/w")
        await store_session(store, "tree", "word", cwd="/trees/n", worktree=origin)
        await store_session(store, "child", "word", cwd="/w", delegation_depth=1)
        await store_session(store, "other", *["word word"] * 5, cwd="/w/inner")
        assert len(await logs.search("word")) == 7
        assert _places(await logs.search("word", cwd="/w", limit=2)) == [("own", 0), ("tree", 0)]
        hits = await logs.search("word", subagents=True, where=lambda each: each.id == "child")
        assert _places(hits) == [("child", 0)]

    async def test_an_open_log_is_followed(
        self, store: SessionPersistence, logs: SessionQuery
    ) -> None:
        async with store.create(SessionHeader(id="s")) as writer:
            for seq in range(3):
                await writer.append(_lines(["word"], seq))
                assert _places(await logs.search("word")) == [("s", n) for n in range(seq + 1)]

    async def test_a_deleted_session_is_gone(
        self, store: SessionPersistence, logs: SessionQuery
    ) -> None:
        for name in ("kept", "gone", "reused"):
            await store_session(store, name, "old")
        assert len(await logs.search("old")) == 3
        await store.delete("gone")
        await store.delete("reused")
        await store_session(store, "reused", "new", "new")
        assert _places(await logs.search("old")) == [("kept", 0)]
        await logs.forget(["gone", "kept", "unknown"])
        hits = await logs.search("old new", any_word=True)
        assert _places(hits) == [("kept", 0), ("reused", 0), ("reused", 1)]

    async def test_searches_may_overlap_and_be_cancelled(
        self, store: SessionPersistence, logs: SessionQuery
    ) -> None:
        for number in range(8):
            await store_session(store, str(number), "word")
        counts = []

        async def search(seconds: float | None) -> None:
            with anyio.move_on_after(seconds):
                counts.append(len(await logs.search("word")))

        async with anyio.create_task_group() as tasks:
            for seconds in (0.001, 0.005, None, 0.02, None):
                tasks.start_soon(search, seconds)
        assert set(counts) == {8}
