"""The list of sessions and how each stands, the same in every page."""

import os
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import anyio
from pydantic import PositiveInt

from dsh_interactive import is_blank
from dsh_kernel import DshError
from dsh_session import LogSummary, SessionPersistence
from dsh_web_ui._bell import Bell
from dsh_web_ui._chat import Chat
from dsh_web_ui._drafts import Drafts
from dsh_web_ui._folder import Folder, Stored
from dsh_web_ui._outbox import Outbox, Update

_PAUSE_SECONDS, _POLL_SECONDS = 0.2, 10
_FLUSH_MILLISECONDS = 2000
_UNSETTLED = (None, "running", "waiting")


class _Mark(Stored):
    """How a session stood when this dsh last had it open, as a listing reads no log to its end."""

    state: str | None
    unread: bool
    until: int
    """A log that was written later has gone on elsewhere."""
    process: PositiveInt

    def holds_for(self, log: LogSummary) -> bool:
        return self.state not in _UNSETTLED and log.updated_at <= self.until


class Listing:
    def __init__(
        self,
        path: Path,
        store: Callable[[], SessionPersistence],
        chats: Mapping[str, Chat],
        drafts: Drafts,
    ) -> None:
        self.readers: set[Outbox] = set()
        """The pages that have the list, and so get its changes."""
        self._marks = Folder(path, _Mark)
        self._store, self._chats, self._drafts = store, chats, drafts
        self._rows: dict[str, Update] = {}
        self._stale, self._listing = Bell(), anyio.Lock()

    def refresh(self) -> None:
        self._stale.ring()

    def on_draft(self, session_id: str) -> None:
        """Not for every key, as a listing reads the start of every log."""
        if bool(self._drafts.summary(session_id)) != self._rows.get(session_id, {}).get(
            "hasDraft", False
        ):
            self.refresh()

    async def mark(self, chat: Chat) -> None:
        self.refresh()
        await self._put(chat.agent.id, chat.state, unread=chat.is_unread)

    async def unmark(self, session_id: str) -> None:
        with suppress(DshError):
            await self._marks.delete(session_id)

    async def clear_up(self) -> None:
        """After a dsh that was killed: its turns have failed, and its blank sessions can go."""
        for key, mark in list(self._marks.records.items()):
            if mark.state in _UNSETTLED and not _is_alive(mark.process):
                if mark.state:
                    await self._put(key, "failed", unread=True)
                elif not self._drafts.summary(key):
                    with suppress(DshError):
                        if is_blank((await self._store().inspect(key)).events):
                            await self._store().delete(key)
                    await self.unmark(key)

    def is_unread(self, session_id: str) -> bool:
        return bool((mark := self._marks.records.get(session_id)) and mark.unread)

    async def rows(self) -> list[Update]:
        """Those that a person has spoken or typed in, newest first."""
        async with self._listing:
            for chat in list(self._chats.values()):
                with suppress(DshError):  # That session reports it, and the others are listed.
                    await chat.agent.session.flush()
            logs = [log for log in await self._store().list() if not log.header.delegation_depth]
            rows = {log.header.id: row for log in logs if (row := self._row(log))}
            changed = [row for key, row in rows.items() if self._rows.get(key) != row]
            gone, self._rows = list(self._rows.keys() - rows.keys()), rows
            for outbox in self.readers if changed or gone else ():
                outbox.post({"type": "sessions", "changed": changed, "gone": gone})
            return list(rows.values())

    async def run(self) -> None:
        """Other programs write sessions too, so it also polls while a page is in view."""
        while True:
            with anyio.move_on_after(_POLL_SECONDS) as quiet:
                await self._stale.wait()
            if any(each.is_watched or not quiet.cancelled_caught for each in self.readers):
                with suppress(DshError):
                    await self.rows()
            await anyio.sleep(_PAUSE_SECONDS)

    async def _put(self, key: str, state: str | None, *, unread: bool) -> None:
        until = time.time_ns() // 1_000_000 + _FLUSH_MILLISECONDS
        mark = _Mark(key=key, state=state, unread=unread, until=until, process=os.getpid())
        with suppress(DshError):  # Only a label is lost.
            await self._marks.put(mark)

    def _row(self, log: LogSummary) -> Update | None:
        header, draft = log.header, self._drafts.summary(log.header.id)
        state, unread = None, False
        if chat := self._chats.get(header.id):
            state, unread = chat.state, chat.is_unread
        elif (mark := self._marks.records.get(header.id)) and mark.holds_for(log):
            state, unread = mark.state, mark.unread
        if not (log.title or draft or state):
            return None
        return {
            "id": header.id,
            "title": log.title or draft or "Untitled",
            "cwd": header.cwd or "",
            "workspace": header.worktree.workspace if header.worktree else header.cwd or "",
            "worktree": header.worktree and header.worktree.name,
            "parent": header.parent_session,
            "time": log.updated_at,
            "running": bool(chat and chat.agent.status == "running"),
            "state": "unread" if unread and state == "finished" else state,
            "unread": unread,
            "hasDraft": bool(draft),
        }


def _is_alive(process: int) -> bool:
    if sys.platform != "win32" and process != os.getpid():  # On Windows, this would end it.
        with suppress(OSError):
            os.kill(process, 0)
            return True
    return False
