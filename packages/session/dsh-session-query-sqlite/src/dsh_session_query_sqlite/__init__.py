"""Searches sessions with SQLite's full-text index, which it keeps up to date from the logs."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from typing_extensions import override

from dsh_kernel import Events, provider
from dsh_launch import Launch
from dsh_session import SessionHeader, SessionPersistence
from dsh_session_query import CONVERSATION, Hit, Kind, SessionQuery

if TYPE_CHECKING:
    from dsh_session_query_sqlite._searcher import Searcher

__all__ = ["SqliteSessionQuery", "session_query_sqlite"]


class SqliteSessionQuery(SessionQuery):
    def __init__(self, store: SessionPersistence, home: Path, events: Events | None = None) -> None:
        self._store = store
        self._home = home
        self._events = events or Events()

    @property
    def path(self) -> Path:
        """Beside the logs, so that whatever hides or removes them does the same to the index."""
        if log := self._store.location("any"):
            return Path(log).with_name("search.index")
        return self._home / "sessions" / "search-database.index"

    @cached_property
    def _searcher(self) -> "Searcher":
        from dsh_session_query_sqlite._searcher import Searcher

        return Searcher(self._store, self.path, self._events)

    @override
    async def search(
        self,
        query: str,
        *,
        cwd: str | None = None,
        limit: int = 20,
        one_per_session: bool = False,
        prefix: bool = False,
        any_word: bool = False,
        subagents: bool = False,
        kinds: Collection[Kind] = CONVERSATION,
        where: Callable[[SessionHeader], bool] | None = None,
        width: int = 160,
    ) -> Sequence[Hit]:
        from dsh_session_query_sqlite._index import Question
        from dsh_session_query_sqlite._text import expression

        def is_wanted(header: SessionHeader) -> bool:
            return (
                (cwd is None or header.belongs_to(cwd))
                and (subagents or not header.delegation_depth)
                and (where is None or where(header))
            )

        if limit < 1 or not (match := expression(query, prefix=prefix, any_word=any_word)):
            return []
        question = Question(match, kinds, limit, one_per_session, width)
        return await self._searcher.search(question, is_wanted)

    @override
    async def forget(self, session_ids: Collection[str]) -> None:
        if self.path.exists():
            await self._searcher.forget(session_ids)


@provider(SessionQuery)
async def session_query_sqlite(
    store: SessionPersistence, launch: Launch, events: Events
) -> AsyncIterator[SessionQuery]:
    yield SqliteSessionQuery(store, launch.home, events)
