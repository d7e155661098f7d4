"""Sessions held in memory and written behind to a persistence provider, with crash repair."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from typing_extensions import override

from dsh_kernel import DshError, Events, provider
from dsh_session import (
    Session,
    SessionEvent,
    SessionHeader,
    SessionPersistence,
    Sessions,
    StoredLog,
    TurnEnded,
    TurnStarted,
)
from dsh_session_log._repair import close_open_turn
from dsh_session_log._session import open_session


class LoggedSessions(Sessions):
    def __init__(self, persistence: SessionPersistence) -> None:
        self._persistence = persistence

    @override
    @asynccontextmanager
    async def create(
        self, header: SessionHeader, events: Events, seed: Sequence[SessionEvent] = ()
    ) -> AsyncIterator[Session]:
        async with self._persistence.create(header) as writer:
            if seed:
                await writer.append([event.to_json() for event in seed])
            async with open_session(StoredLog(header, seed), writer, events) as session:
                yield session

    @override
    @asynccontextmanager
    async def resume(self, session_id: str, events: Events) -> AsyncIterator[Session]:
        async with (
            self._persistence.load(session_id) as (stored, writer),
            open_session(stored, writer, events) as session,
        ):
            close_open_turn(session)
            yield session

    @override
    async def fork(
        self, source: str, boundary: int | None = None, child_id: str | None = None
    ) -> SessionHeader:
        stored = await self._persistence.inspect(source)
        if boundary is not None and not 0 <= boundary < len(stored.events):
            message = f"Session {source} has the events 0 to {len(stored.events) - 1}."
            raise DshError("INVALID_BOUNDARY", message)
        seed = stored.events if boundary is None else stored.events[: boundary + 1]
        edges = [event for event in seed if isinstance(event.record, TurnStarted | TurnEnded)]
        if edges and isinstance(edges[-1].record, TurnStarted):
            message = f"That point is inside a turn. Fork before event {edges[-1].seq}, its start."
            raise DshError("OPEN_TURN", message)
        header = SessionHeader(
            id=child_id or SessionHeader().id,
            cwd=stored.header.cwd,
            parent_session=source,
            seed_length=len(seed),
            origin="fork",
            delegation_depth=stored.header.delegation_depth,
        )
        async with self.create(header, Events(), seed):
            return header


@provider(Sessions)
async def session_log(persistence: SessionPersistence) -> AsyncIterator[Sessions]:
    yield LoggedSessions(persistence)
