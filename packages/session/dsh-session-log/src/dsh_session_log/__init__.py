"""Open sessions, written behind to a persistence provider, with crash repair."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from typing_extensions import override

from dsh_kernel import DshError, Events, provider, well_formed
from dsh_llm import Message
from dsh_session import (
    HISTORY,
    INBOX,
    DirectoryChanged,
    EventLog,
    InboxSpliced,
    LogWriter,
    Session,
    SessionEvent,
    SessionHeader,
    SessionPersistence,
    Sessions,
    StoredLog,
    TurnEnded,
    TurnStarted,
    WorkspaceMoved,
    WorktreeOrigin,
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
        if header.cwd and header.cwd != well_formed(header.cwd):
            raise DshError(
                "INVALID_CWD",
                f"The path of the workspace {well_formed(header.cwd)} is not UTF-8, so a session "
                "cannot record it. Rename the folder.",
            )
        async with self._persistence.create(header) as writer:
            copy = await _store_copy(seed, writer)
            async with open_session(StoredLog(header, copy), writer, events) as session:
                yield session

    @override
    @asynccontextmanager
    async def resume(self, session_id: str, events: Events) -> AsyncIterator[Session]:
        async with (
            self._persistence.load(session_id) as (stored, writer),
            open_session(stored, writer, events) as session,
        ):
            self._require_history(session)
            close_open_turn(session)
            yield session

    @override
    async def fork(
        self,
        source: str,
        boundary: int | None = None,
        child_id: str | None = None,
        *,
        cwd: str | None = None,
        close_turn: bool = False,
    ) -> SessionHeader:
        stored = await self._persistence.inspect(source)
        if boundary is not None and not 0 <= boundary < len(stored.events):
            message = f"Session {source} has the events 0 to {len(stored.events) - 1}."
            raise DshError("INVALID_BOUNDARY", message)
        seed = stored.events if boundary is None else stored.events[: boundary + 1]
        if not close_turn:
            _require_closed_turn(seed)
        header = SessionHeader(
            id=child_id or SessionHeader().id,
            cwd=cwd or stored.header.cwd,
            parent_session=source,
            seed_length=len(seed),
            origin="fork",
            delegation_depth=stored.header.delegation_depth,
            worktree=None if cwd else stored.header.worktree,
        )
        try:
            async with self.create(header, Events(), seed) as copy:
                close_open_turn(copy)
                _drop_queued_prompts(copy)
                if cwd and copy.cwd != cwd:
                    copy.append(DirectoryChanged(cwd=cwd))
        except DshError as error:
            if error.code == "SESSION_WRITE_FAILED":
                with suppress(DshError):
                    await self._persistence.delete(header.id)
            raise
        return header

    @override
    async def move(self, session_id: str, cwd: str, worktree: WorktreeOrigin | None = None) -> None:
        header = (await self._persistence.inspect(session_id)).header
        await self._persistence.replace_header(header)  # A store that cannot, refuses here.
        # The new header goes last: after a crash before that, the move is asked for again.
        async with self.resume(session_id, Events()) as session:
            _log_move(session, cwd, worktree)
        moved = header.model_copy(update={"cwd": cwd, "worktree": worktree})
        await self._persistence.replace_header(moved)

    def _require_history(self, session: Session) -> None:
        try:
            session.project(HISTORY)
        except ValueError:
            raise DshError(
                "SESSION_DAMAGED",
                f"{self._persistence.location(session.id) or session.id}: a surfaceOp names "
                "events that are not in the history. The log was left as it is. "
                "`dsh sessions fork --turn N` keeps the turns before the damage.",
            ) from None


async def _store_copy(seed: Sequence[SessionEvent], writer: LogWriter) -> EventLog:
    copy, lines = EventLog(), [event.to_json() for event in seed]
    if lines:
        await writer.append(lines)
    for event, line in zip(seed, lines, strict=True):
        copy.add(event, line)
    return copy


def _log_move(session: Session, cwd: str, worktree: WorktreeOrigin | None) -> None:
    if (previous := session.header.cwd) == cwd:
        return
    session.append(WorkspaceMoved(previous=previous, cwd=cwd))
    directory = worktree and worktree.counterpart(worktree.workspace, cwd)
    session.append(DirectoryChanged(cwd=directory or cwd))
    news = Message.from_plugin("workspace", f"The workspace has moved from {previous} to {cwd}.")
    session.append(InboxSpliced(target="next-step", start=0, inserted=(news,)))


def _require_closed_turn(seed: Sequence[SessionEvent]) -> None:
    edges = [event for event in seed if isinstance(event.record, TurnStarted | TurnEnded)]
    if edges and isinstance(edges[-1].record, TurnStarted):
        message = f"That point is inside a turn. Fork before event {edges[-1].seq}, its start."
        raise DshError("OPEN_TURN", message)


def _drop_queued_prompts(session: Session) -> None:
    if queued := len(session.project(INBOX).get("next-turn", ())):
        session.append(
            InboxSpliced(target="next-turn", start=0, removed_count=queued, outcome="canceled")
        )


@provider(Sessions)
async def session_log(persistence: SessionPersistence) -> AsyncIterator[Sessions]:
    yield LoggedSessions(persistence)
