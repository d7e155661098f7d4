"""One open session, as the editor sees it."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from acp import schema
from pydantic import BaseModel

from dsh_acp_server._choices import Choices
from dsh_acp_server._commands import EditorCommands
from dsh_acp_server._permission import Permission
from dsh_acp_server._updates import Updates
from dsh_agent import MODEL_DELTA, AgentHandle
from dsh_approval import APPROVAL_REQUEST
from dsh_attachments import Upload
from dsh_interactive import Notices
from dsh_kernel import DshError
from dsh_plan import PlanProposed
from dsh_session import SESSION_EVENT, Appended, TurnReason
from dsh_stdio_server import Connection, as_json, user_message
from dsh_transcript import TRANSCRIPT, Entry, TurnEnd


class Thread:
    def __init__(self, handle: AgentHandle, connection: Connection, notices: Notices) -> None:
        self.agent = handle.agent
        self.choices = Choices(self.agent)
        self.updates = Updates(self.agent, self.update)
        self._commands = EditorCommands(self.agent, self.updates.remark)
        self._dispose = handle.dispose
        self._connection = connection
        self._notices = notices
        self._prompting = self._cancelled = False
        self._listeners = ExitStack()
        permission = Permission(self.agent, connection, self.updates, self.update)
        for listener in (
            self.agent.events.on(SESSION_EVENT, self.updates.on_event),
            self.agent.events.on(SESSION_EVENT, self._on_event),
            self.agent.events.on(MODEL_DELTA, self.updates.on_delta),
            self.agent.events.around(APPROVAL_REQUEST, permission.ask),
        ):
            self._listeners.enter_context(listener)

    async def list_commands(self) -> None:
        """After the reply, from which the editor learns of the session."""
        params = {"sessionId": self.agent.id, "update": as_json(await self._commands.available())}
        self._connection.notify_after_reply("session/update", params)

    async def prompt(self, parts: Sequence[str | Upload], *, is_plain: bool) -> schema.StopReason:
        self.require_idle()
        agent, start = self.agent, len(self._entries)
        self._prompting, self._cancelled = True, False
        try:
            message = await user_message(agent, parts)
            if not self._cancelled:  # A cancel can come while images are being stored.
                agent.options = replace(agent.options, model=self.choices.model)
                if not await self._commands.dispatch(message.text, is_plain=is_plain):
                    agent.followup(message)
                elif agent.status == "idle":
                    return "end_turn"
                if self._cancelled:  # It came while the command was being looked up.
                    agent.cancel("user")
                self._show_notices()
                await agent.when_idle()
        finally:
            self._prompting = False
        self._show_notices()
        return "cancelled" if self._cancelled else self._stop_reason(self._entries[start:])

    def require_idle(self) -> None:
        if self._prompting:
            raise DshError("SESSION_BUSY", "A prompt is running. Wait for it, or cancel it.")

    def cancel(self) -> None:
        self._cancelled = True
        self.agent.cancel("user")

    async def close(self) -> None:
        self._cancelled = True
        self.agent.cancel("user", keep_inbox=True)
        with self._listeners:
            await self._dispose()

    def update(self, update: BaseModel) -> None:
        params = {"sessionId": self.agent.id, "update": as_json(update)}
        self._connection.notify("session/update", params)

    @property
    def _entries(self) -> Sequence[Entry]:
        return self.agent.session.project(TRANSCRIPT).entries

    def _on_event(self, appended: Appended) -> None:
        """An accepted plan changes the mode, which the editor has not asked for."""
        record = appended.event.record
        is_accepted = isinstance(record, PlanProposed) and record.outcome == "accepted"
        if (
            is_accepted
            and appended.session is self.agent.session
            and (modes := self.choices.modes())
        ):
            self.update(schema.CurrentModeUpdate(current_mode_id=modes.current_mode_id))
            self.update(schema.ConfigOptionUpdate(config_options=self.choices.menus()))

    def _show_notices(self) -> None:
        for notice in self._notices.unread():
            self.updates.remark(notice)

    def _stop_reason(self, entries: Sequence[Entry]) -> schema.StopReason:
        endings = [entry.reason for entry in entries if isinstance(entry, TurnEnd)]
        ending = endings[-1] if endings else TurnReason(kind="aborted")
        if ending.error:
            raise DshError(ending.error.code, ending.error.message)
        match ending.kind:
            case "completed":
                return "end_turn"
            case "max-tokens":
                return "max_tokens"
            case "limit":
                self.updates.remark(f"The turn reached its limit: {ending.reason}.")
                return "max_tokens" if ending.reason == "max-tokens-total" else "max_turn_requests"
            case "blocked":
                self.updates.remark(f"The prompt was blocked: {ending.reason}")
                return "refusal"
            case _:
                return "cancelled"
