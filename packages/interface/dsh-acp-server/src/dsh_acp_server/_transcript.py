"""A session's events and deltas, as updates for the editor."""

from collections.abc import Callable

from acp import schema
from pydantic import BaseModel

from dsh_acp_server import _tool_calls
from dsh_agent import Agent, ModelDelta
from dsh_llm import Llm, Message, Reasoning, ReasoningDelta, Text, TextDelta, Usage
from dsh_session import (
    Appended,
    AssistantAttempt,
    AssistantMessage,
    ToolCalled,
    ToolReturned,
    UserMessage,
)


class Transcript:
    """A subagent's tool calls are shown too, because they change the same files."""

    def __init__(self, agent: Agent, send: Callable[[BaseModel], None]) -> None:
        self._agent = agent
        self._send = send
        self._open_calls: dict[tuple[str, str], str] = {}
        self._streamed = False
        """Whether the editor has part of the reply that is arriving."""

    def replay(self) -> None:
        session = self._agent.session
        for event in session.events:
            match event.record:
                case UserMessage(message=message) if message.source.kind == "user":
                    if not event.replaces:
                        self._show(message)
                case AssistantMessage(message=message) if not event.replaces:
                    self._show(message)
                case ToolCalled() | ToolReturned():
                    self.on_event(Appended(session, event))

    def on_delta(self, streamed: ModelDelta) -> None:
        delta = streamed.delta
        if streamed.agent is self._agent and isinstance(delta, TextDelta | ReasoningDelta):
            self._streamed = True
            self._say(delta.text, thought=isinstance(delta, ReasoningDelta))

    def on_event(self, appended: Appended) -> None:
        session, event = appended
        own = session is self._agent.session and not event.replaces
        match event.record:
            case ToolCalled() as call:
                # Some models use one id again and again, and an editor would merge those calls.
                shown_id = self._open_calls[session.id, call.call_id] = f"{session.id}:{event.seq}"
                self._send(_tool_calls.called(shown_id, call, session.cwd or ""))
            case ToolReturned(message=message) as result:
                if opened := self._open_calls.pop((session.id, message.tool_call_id or ""), None):
                    self._send(_tool_calls.returned(opened, result))
            case AssistantMessage(message=message, usage=usage) if own:
                if not self._streamed:
                    self._show(message)
                self._streamed = False
                self._show_usage(usage)
            case AssistantAttempt() if own and self._streamed:
                self._streamed = False
                self.remark("That reply broke off, and is discarded.")

    def shown_id(self, agent: Agent, call_id: str) -> str:
        return self._open_calls.get((agent.id, call_id), call_id)

    def remark(self, text: str) -> None:
        """Words of the harness's own, which the model never sees."""
        self._say(f"\n\n[dsh: {text}]\n\n")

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
