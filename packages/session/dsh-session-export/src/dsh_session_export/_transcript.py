"""Everything that was said and done, in order. Compaction and undo hide nothing here."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from dsh_llm import Image, Message, Reasoning, Text, ToolCall
from dsh_session import StoredLog
from dsh_transcript import (
    Answer,
    Call,
    Context,
    Prompt,
    Result,
    Rewind,
    Transcript,
    TurnEnd,
    TurnStart,
)

Kind = Literal["turn", "user", "context", "assistant", "reasoning", "call", "result", "note"]


class Entry(NamedTuple):
    """Both the label and the text may come from a model."""

    kind: Kind
    label: str
    text: str = ""


def transcript(log: StoredLog) -> list[Entry]:
    return list(_labelled(Transcript(log.events)))


def _labelled(whole: Transcript) -> Iterator[Entry]:
    for entry in whole.entries:
        match entry:
            case TurnStart(turn=turn):
                yield Entry("turn", f"Turn {turn}")
            case Prompt(message=message):
                yield Entry("user", "User", _text(message))
            case Context():
                yield Entry("context", _origin(entry), _text(entry.message))
            case Answer(message=message):
                yield from _answer(message)
            case Call(parent=int()):
                yield Entry("call", f"Inner call to {entry.name}", entry.arguments)
            case Result():
                yield Entry("result", _outcome(entry), _text(entry.message))
            case Rewind(to=to):
                yield Entry("note", f"The history was rewound to event {to}")
            case TurnEnd(reason=reason) if reason.kind != "completed":
                detail = reason.error.message if reason.error else reason.reason
                yield Entry("note", f"The turn ended: {reason.kind}", detail or "")


def _outcome(result: Result) -> str:
    outcome = "Error from" if result.message.is_error else "Result of"
    inner = "the inner call to " if result.call and result.call.parent is not None else ""
    return f"{outcome} {inner}{result.message.source.name}"


def _origin(context: Context) -> str:
    labels = {"system": "System prompt", "summary": "Summary that replaced earlier messages"}
    return labels.get(context.kind, f"Context from {context.message.source.name}")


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
