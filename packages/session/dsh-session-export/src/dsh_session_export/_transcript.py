"""Everything that was said and done, in order. Compaction and undo hide nothing here."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from dsh_llm import Image, Message, Reasoning, Text, ToolCall
from dsh_session import (
    AssistantMessage,
    HistoryRewound,
    SessionEvent,
    StoredLog,
    SystemMessage,
    ToolReturned,
    TurnEnded,
    TurnStarted,
    UserMessage,
)

Kind = Literal["turn", "user", "context", "assistant", "reasoning", "call", "result", "note"]


class Entry(NamedTuple):
    """Both the label and the text may come from a model."""

    kind: Kind
    label: str
    text: str = ""


def transcript(log: StoredLog) -> list[Entry]:
    return [entry for event in log.events for entry in _entries(event)]


def _entries(event: SessionEvent) -> Iterator[Entry]:
    match event.record:
        case TurnStarted(turn=turn):
            yield Entry("turn", f"Turn {turn}")
        case SystemMessage(message=message):
            yield Entry("context", "System prompt", message.text)
        case UserMessage(message=message) if event.replaces:
            yield Entry("context", "Summary that replaced earlier messages", _text(message))
        case UserMessage(message=message) if message.source.kind == "user":
            yield Entry("user", "User", _text(message))
        case UserMessage(message=message):
            yield Entry("context", f"Context from {message.source.name}", _text(message))
        case AssistantMessage(message=message):
            yield from _answer(message)
        case ToolReturned(message=message):
            outcome = "Error from" if message.is_error else "Result of"
            yield Entry("result", f"{outcome} {message.source.name}", _text(message))
        case HistoryRewound(to=to):
            yield Entry("note", f"The history was rewound to event {to}")
        case TurnEnded(reason=reason) if reason.kind != "completed":
            detail = reason.error.message if reason.error else reason.reason
            yield Entry("note", f"The turn ended: {reason.kind}", detail or "")


def _answer(message: Message) -> Iterator[Entry]:
    for block in message.content:
        match block:
            case Text(text=text) if text:
                yield Entry("assistant", "Assistant", text)
            case Reasoning(text=text) if text:
                yield Entry("reasoning", "Reasoning", text)
            case ToolCall(name=name, arguments=arguments):
                yield Entry("call", f"Call to {name}", arguments)


def _text(message: Message) -> str:
    parts = []
    for block in message.content:
        if isinstance(block, Text):
            parts.append(block.text)
        elif isinstance(block, Image):
            parts.append(f"[image: {block.attachment.name or block.attachment.media_type}]")
    return "\n".join(parts)
