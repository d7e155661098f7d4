"""One connected page, which is also what slash commands talk to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import anyio
from typing_extensions import override

from dsh_agent import Agent
from dsh_kernel import DshError
from dsh_session import StoredLog
from dsh_slash import Choice, Frontend, SlashCommands
from dsh_transcript import Transcript
from dsh_web_ui._carried import Carried
from dsh_web_ui._chat import Chat
from dsh_web_ui._entries import for_page, remark, undone
from dsh_web_ui._outbox import Outbox, Update
from dsh_web_ui._panels import panels_without_agent
from dsh_web_ui._prompts import Prompts
from dsh_web_ui._review import Review
from dsh_web_ui._workspaces import New, Workspaces

_NO_SESSION = "No session is open. Choose one, or start a new one."


class Tab(Frontend):
    def __init__(self, workspaces: Workspaces) -> None:
        self.outbox = Outbox()
        self.workspaces = workspaces
        self.review: Review | None = None
        self._chat: Chat | None = None
        self._shown: list[Update] = []
        """By the running command. Its dialog covers that, and so repeats it."""
        self._why_no_chat = _NO_SESSION
        self.is_closed = False
        self._dialog = anyio.CancelScope()
        self._picked: dict[anyio.CancelScope, str | None] = {}

    @property
    def has_chat(self) -> bool:
        return self._chat is not None and not self._chat.closing.cancel_called

    @property
    def chat(self) -> Chat:
        if self._chat is None or self._chat.closing.cancel_called:
            raise DshError("NO_SESSION", self._why_no_chat)
        return self._chat

    @property
    def carried(self) -> Carried | None:
        """From the session in view, even if that has closed."""
        return self._chat.carried if self._chat else None

    @property
    @override
    def agent(self) -> Agent:
        return self.chat.agent

    async def open(self, session: str | New) -> None:
        if isinstance(session, str) and (log := await self.workspaces.stranded(session)):
            self._show_stranded(log)
            return
        chat = await self.workspaces.chat(session)
        self._leave()
        self._chat, self._why_no_chat = chat, _NO_SESSION
        if not self.is_closed:
            chat.add_watcher(self.outbox)
            self._show_draft(chat.agent.id)
            # The page finishes its switch on the reply, so that must not wait for the disk.
            self.workspaces.tasks.start_soon(self.workspaces.remember, chat.agent.id)

    async def run_command(self, line: str) -> bool:
        """`False` means that the line is a message for the agent."""
        chat, self._shown = self.chat, []
        commands = chat.agent.scope.find(SlashCommands)
        if was_run := commands is not None and await commands.dispatch(self, line):
            chat.refresh()
            self.workspaces.listing.refresh()
        return was_run

    def close(self) -> None:
        self.is_closed = True
        self.workspaces.listing.readers.discard(self.outbox)
        self._leave()

    @contextmanager
    def dialog(self) -> Iterator[anyio.CancelScope]:
        """A wait for the person. It is given up when they leave, or open another dialog."""
        self._dialog.cancel()
        with anyio.CancelScope() as self._dialog:
            if self.is_closed:
                self._dialog.cancel()
            yield self._dialog

    def end_dialog(self, picked: str | None) -> None:
        if not self._dialog.cancel_called:
            self._picked = {self._dialog: picked}
            self._dialog.cancel()

    @override
    async def switch(self, session_id: str | None) -> None:
        origin = self.agent.session.header.worktree
        new = New(
            self.chat.harness.cwd,
            self.carried,
            full_access=True,
            worktree=origin.name if origin else False,
        )
        await self.open(session_id or new)

    @override
    async def pick(self, title: str, choices: Sequence[Choice], current: str = "") -> str | None:
        listed = [choice._asdict() for choice in choices]
        question = {
            "title": title,
            "choices": listed,
            "current": current,
            "preview": [*self._shown],
        }
        picked = await self._ask({"type": "pick", **question})
        return picked if any(choice.value == picked for choice in choices) else None

    @override
    async def ask_secret(self, title: str) -> str | None:
        return await self._ask({"type": "secret", "title": title})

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
        self.chat.close()
        self.workspaces.tasks.start_soon(self.workspaces.remember, None)

    async def _ask(self, question: Update) -> str | None:
        with self.dialog() as dialog:
            self.outbox.post(question)
            await anyio.sleep_forever()
        return self._picked.pop(dialog, None)

    def _show_stranded(self, log: StoredLog) -> None:
        self._leave()
        gone = f"This session's workspace, {log.header.cwd}, is gone."
        self._chat, self._why_no_chat = None, f"{gone} To go on, move the session."
        transcript, here = Transcript(log.events), self.workspaces.first.cwd
        entries = [*for_page(transcript.entries), remark(gone, failed=True)]
        place = {"id": log.header.id, "cwd": here, "workspace": here, "stranded": True}
        self.outbox.post({"type": "opened", **place, "entries": entries})
        self.outbox.post({**undone(transcript), "canRedo": False})
        self.outbox.post({"type": "status", "status": "idle"})
        self.outbox.post(Prompts().as_update())
        self.outbox.post(panels_without_agent(transcript))
        self._show_draft(log.header.id)

    def _show_draft(self, session_id: str) -> None:
        if not self.is_closed:
            self.workspaces.pages[self.outbox] = session_id
            self.outbox.post(self.workspaces.drafts.as_update(session_id))

    def _add(self, entry: Update) -> None:
        self._shown.append(entry)
        self.outbox.post({"type": "entries", "entries": [entry], "byCommand": True})

    def _leave(self) -> None:
        self._dialog.cancel()
        self.review = self.outbox.subagent = None
        self.workspaces.pages.pop(self.outbox, None)
        if self._chat:
            self._chat.remove_watcher(self.outbox)
