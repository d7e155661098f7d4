"""A session's transcript and deltas, as updates for the editor."""

from collections.abc import Callable

from acp import schema
from pydantic import BaseModel

from dsh_acp_server import _tool_calls
from dsh_agent import Agent, ModelDelta
from dsh_goal import GOAL, GoalChecked
from dsh_llm import Llm, Message, Reasoning, ReasoningDelta, Text, TextDelta, Usage
from dsh_session import Appended, Session
from dsh_transcript import (
    TRANSCRIPT,
    Answer,
    Call,
    Notice,
    Other,
    Prompt,
    Result,
    TurnEnd,
    entry_of,
)


class Updates:
    """A subagent's tool calls are shown too, because they change the same files."""

    def __init__(self, agent: Agent, send: Callable[[BaseModel], None]) -> None:
        self._agent = agent
        self._send = send
        self._streamed = False
        """Whether the editor has part of the reply that is arriving."""

    def replay(self) -> None:
        """An editor has no way to mark a turn as undone, so those are left out."""
        session = self._agent.session
        transcript = session.project(TRANSCRIPT)
        for entry in transcript.entries:
            match None if transcript.is_undone(entry) else entry:
                case Prompt(message=message) | Answer(message=message):
                    self._show(message)
                case Notice(was_announced=True, text=text):
                    self.remark(text)
                case Other(record=GoalChecked(summary=text)):
                    self.remark(text)
                case Call() | Result() as part:
                    self._show_call(session, part)

    def on_delta(self, streamed: ModelDelta) -> None:
        delta = streamed.delta
        if streamed.agent is self._agent and isinstance(delta, TextDelta | ReasoningDelta):
            self._streamed = True
            self._say(delta.text, thought=isinstance(delta, ReasoningDelta))

    def on_event(self, appended: Appended) -> None:
        own = appended.session is self._agent.session
        match entry_of(appended):
            case Call() | Result() as part:
                self._show_call(appended.session, part)
            case Answer(message=message, usage=usage) if own:
                if not self._streamed:
                    self._show(message)
                self._streamed = False
                self._show_usage(usage)
            case Notice(kind="attempt") if own and self._streamed:
                self._streamed = False
                self.remark("That reply broke off, and is discarded.")
            case Other(record=GoalChecked(summary=text)):
                self.remark(text)
            case TurnEnd(reason=reason) if own and reason.kind in ("aborted", "limit"):
                if (goal := appended.session.project(GOAL)) and goal.state == "paused":
                    self.remark("The goal is paused. /goal resume takes it up again.")

    def shown_id(self, agent: Agent, call_id: str) -> str:
        running = reversed(agent.session.project(TRANSCRIPT).running)
        return next((_id(agent.session, each) for each in running if each.id == call_id), call_id)

    def remark(self, text: str) -> None:
        """Words of the harness's own, which the model never sees."""
        self._say(f"\n\n[dsh: {text}]\n\n")

    def _show_call(self, session: Session, entry: Call | Result) -> None:
        if isinstance(entry, Call):
            self._send(_tool_calls.called(_id(session, entry), entry, session.cwd or ""))
        elif entry.call:
            self._send(_tool_calls.returned(_id(session, entry.call), entry))

    def _show(self, message: Message) -> None:
        for block in message.content:
            if message.role == "user":
                text = block.text if isinstance(block, Text) else f" [{block.type}] "
                content = schema.TextContentBlock(text=text)
                self._send(schema.UserMessageChunk(content=content, message_id=message.id))
            elif isinstance(block, Text | Reasoning):
                self._say(block.text, thought=isinstance(block, Reasoning))

    def _say(self, text: str, *, thought: bool = False) -> None:
        if text:
            chunk = schema.AgentThoughtChunk if thought else schema.AgentMessageChunk
            self._send(chunk(content=schema.TextContentBlock(text=text)))

    def _show_usage(self, usage: Usage | None) -> None:
        model, llm = self._agent.options.model, self._agent.scope.get(Llm)
        if usage and (window := llm.model_info(model).window):
            self._send(schema.UsageUpdate(used=usage.total_tokens, size=window))


def _id(session: Session, call: Call) -> str:
    """Some models use one id again and again, and an editor would merge those calls."""
    return f"{session.id}:{call.seq}"
