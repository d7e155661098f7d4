"""Each search first reads the logs that have changed since the last."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

import anyio
from anyio import to_thread

from dsh_kernel import DshError, Events
from dsh_launch import NOTICE
from dsh_session import LogSummary, SessionHeader, SessionPersistence
from dsh_session_query import Hit
from dsh_session_query_sqlite import _index
from dsh_session_query_sqlite._database import IndexLostError, transact
from dsh_session_query_sqlite._index import Question, Reading
from dsh_session_query_sqlite._passages import passages

T = TypeVar("T")

_ATTEMPTS = 3
_WORTH_A_NOTICE = 200
_BATCH_CHARACTERS = 2_000_000
"""What is written at once. It bounds the wait of another dsh, and the loss to a cancellation."""
_CLOCK_TICK_MS = 2000
"""Within this, a file system may give two writes the same time."""


class Searcher:
    def __init__(self, store: SessionPersistence, path: Path, events: Events) -> None:
        self._store = store
        self._path = path
        self._events = events
        self._turn = anyio.Lock()
        self._reported: set[str] = set()

    async def search(
        self, question: Question, is_wanted: Callable[[SessionHeader], bool]
    ) -> Sequence[Hit]:
        async with self._turn:
            for _ in range(_ATTEMPTS - 1):
                with suppress(IndexLostError):
                    return await self._search(question, is_wanted)
            return await self._search(question, is_wanted)

    async def forget(self, session_ids: Collection[str]) -> None:
        async with self._turn:
            with suppress(IndexLostError):
                await self._erase(session_ids)

    async def _search(
        self, question: Question, is_wanted: Callable[[SessionHeader], bool]
    ) -> Sequence[Hit]:
        # Before the listing, so that a log which another dsh adds now is not taken for deleted.
        known = await self._run(_index.stamps) if self._path.exists() else {}
        stored = {each.header.id: each for each in await self._store.list()}
        if gone := known.keys() - stored.keys():
            await self._erase(gone)
        if not (wanted := {key: each for key, each in stored.items() if is_wanted(each.header)}):
            return []
        changed = [each for key, each in wanted.items() if known.get(key) != _stamp(each)]
        await self._catch_up(changed[::-1])  # Oldest first, since later keys win a tie.
        return await self._run(lambda sql: _index.find(sql, question, wanted))

    async def _catch_up(self, changed: Sequence[LogSummary]) -> None:
        if len(changed) >= _WORTH_A_NOTICE:
            self._events.emit(NOTICE, f"Indexing {len(changed):,} sessions for searches.")
        batch, size = [], 0
        for summary in changed:
            batch.append(reading := await self._read(summary))
            size += sum(len(each.text) for each in reading.passages)
            if size >= _BATCH_CHARACTERS or summary is changed[-1]:
                await self._run(partial(_index.add, readings=batch))
                batch, size = [], 0

    async def _read(self, summary: LogSummary) -> Reading:
        """With an empty stamp if it has to be read again next time."""
        session_id, now = summary.header.id, time.time_ns()
        is_settled = abs(now // 1_000_000 - summary.updated_at) > _CLOCK_TICK_MS
        try:
            log = await self._store.inspect(session_id)
        except DshError as error:
            if error.code != "SESSION_NOT_FOUND" and session_id not in self._reported:
                self._reported.add(session_id)
                self._events.emit(NOTICE, f"Session {session_id} was not searched. {error}")
            return Reading(session_id, "", now, ())
        return Reading(session_id, _stamp(summary) * is_settled, now, passages(log.events))

    async def _erase(self, session_ids: Collection[str]) -> None:
        work = partial(_index.remove, session_ids=session_ids)
        await to_thread.run_sync(partial(transact, self._path, work, erases=True))

    async def _run(self, work: Callable[[Connection], T]) -> T:
        return await to_thread.run_sync(transact, self._path, work)


def _stamp(summary: LogSummary) -> str:
    return f"{summary.header.created_at} {summary.updated_at}"
