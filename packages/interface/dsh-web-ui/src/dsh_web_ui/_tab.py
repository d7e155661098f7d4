"""One connected page, which is also what slash commands talk to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import anyio
from typing_extensions import override

from dsh_agent import Agent
from dsh_kernel import DshError
from dsh_session import StoredLog
from dsh_slash import Choice, Frontend
from dsh_transcript import Transcript
from dsh_web_ui._chat import Chat
from dsh_web_ui._entries import for_page, remark
from dsh_web_ui._outbox import Outbox, Update
from dsh_web_ui._panels import panels_without_agent
from dsh_web_ui._prompts import Prompts
from dsh_web_ui._workspaces import Workspaces

_NO_SESSION = "No session is open. Choose one, or start a new one."


class Tab(Frontend):
    def __init__(self, workspaces: Workspaces) -> None:
        self.outbox = Outbox()
        self._workspaces = workspaces
        self._chat: Chat | None = None
        self._why_no_chat = _NO_SESSION
        self._is_closed = False
        self._dialog = anyio.CancelScope()
        self._picked: str | None = None

    @property
    def has_chat(self) -> bool:
        return self._chat is not None

    @property
    def chat(self) -> Chat:
        if self._chat is None or self._chat.closing.cancel_called:
            raise DshError("NO_SESSION", self._why_no_chat)
        return self._chat

    @property
    @override
    def agent(self) -> Agent:
        return self.chat.agent

    async def open(
        self, session_id: str | None, cwd: str | None, after: Agent | None = None
    ) -> None:
        if session_id and (log := await self._workspaces.stranded(session_id)):
            self._show_stranded(log)
            return
        chat = await self._workspaces.chat(session_id, cwd, after)
        self._leave()
        self._chat, self._why_no_chat = chat, _NO_SESSION
        if not self._is_closed:
            chat.add_watcher(self.outbox)

    def close(self) -> None:
        self._is_closed = True
        self._leave()

    @contextmanager
    def dialog(self) -> Iterator[None]:
        """A wait for the person. It is given up when they leave, or open another dialog."""
        self._dialog.cancel()
        with anyio.CancelScope() as self._dialog:
            if self._is_closed:
                self._dialog.cancel()
            yield

    def end_dialog(self, picked: str | None) -> None:
        self._picked = picked
        self._dialog.cancel()

    @override
    async def switch(self, session_id: str | None) -> None:
        await self.open(session_id, self.chat.harness.cwd, self.agent)

    @override
    async def pick(self, title: str, choices: Sequence[Choice], current: str = "") -> str | None:
        listed = [choice._asdict() for choice in choices]
        self.outbox.post({"type": "pick", "title": title, "choices": listed, "current": current})
        with self.dialog():
            await anyio.sleep_forever()
        picked, self._picked = self._picked, None
        return picked if any(choice.value == picked for choice in choices) else None

    @override
    def show(self, text: str) -> None:
        self._add(remark(text))

    @override
    def show_table(self, rows: Sequence[Sequence[str]]) -> None:
        self._add({"kind": "table", "rows": rows})

    @override
    def show_diff(self, diff: str) -> None:
        self._add({"kind": "diff", "diff": diff})

    @override
    def quit(self) -> None:
        """Close the session, in every tab. The server goes on for the others."""
        self.chat.broadcast({"type": "closed"})
        self.chat.closing.cancel()

    def _show_stranded(self, log: StoredLog) -> None:
        self._leave()
        gone = f"This session's workspace, {log.header.cwd}, is gone."
        self._chat, self._why_no_chat = None, f"{gone} To go on, move the session."
        transcript = Transcript(log.events)
        entries = [*for_page(transcript.entries), remark(gone, failed=True)]
        place = {"id": log.header.id, "cwd": self._workspaces.first.cwd, "stranded": True}
        self.outbox.post({"type": "opened", **place, "entries": entries})
        self.outbox.post({"type": "status", "status": "idle"})
        self.outbox.post(Prompts(self.outbox.post).as_update())
        self.outbox.post(panels_without_agent(transcript))

    def _add(self, entry: Update) -> None:
        self.outbox.post({"type": "entries", "entries": [entry]})

    def _leave(self) -> None:
        self._dialog.cancel()
        if self._chat:
            self._chat.remove_watcher(self.outbox)
