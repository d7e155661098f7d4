"""What there is to find in a log."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pydantic_core import from_json

from dsh_llm import ToolCall
from dsh_session import (
    AssistantMessage,
    InnerCalled,
    Record,
    SessionEvent,
    ToolReturned,
    UserMessage,
)
from dsh_session_query import SEARCH_TOOL, Kind


class Passage(NamedTuple):
    seq: int
    time: int
    kind: Kind
    text: str


def passages(events: Iterable[SessionEvent]) -> list[Passage]:
    return [
        Passage(event.seq, event.time, kind, text)
        for event in events
        for kind, text in _texts(event.record)
        if text
    ]


def _texts(record: Record) -> Iterator[tuple[Kind, str]]:
    if isinstance(record, UserMessage):
        yield "prompt" if record.message.source.kind == "user" else "context", record.message.text
    elif isinstance(record, AssistantMessage):
        yield "answer", record.message.text
        calls = [each for each in record.message.tool_calls if each.name != SEARCH_TOOL]
        yield "call", "\n".join(map(_call_text, calls))
    elif isinstance(record, InnerCalled) and record.name != SEARCH_TOOL:
        yield "call", _call_text(record)
    elif isinstance(record, ToolReturned) and record.message.source.name != SEARCH_TOOL:
        yield "result", record.message.text


def _call_text(call: ToolCall | InnerCalled) -> str:
    """Decoded, since an escape such as `\\n` would join the word after it."""
    try:
        return " ".join([f"{call.name}:", *_values(from_json(call.arguments))])
    except ValueError:
        return f"{call.name}: {call.arguments}"


def _values(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _values(each)
    elif value is not None:
        yield str(value)
