"""A session's events as the entries that the page draws."""

from collections.abc import Iterable, Iterator

from dsh_command import call_gist, printable
from dsh_llm import Image, Message, Reasoning
from dsh_session import (
    AssistantAttempt,
    AssistantMessage,
    HistoryRewound,
    InboxSpliced,
    InboxTarget,
    Projection,
    SessionEvent,
    ToolCalled,
    ToolReturned,
    TurnEnded,
    TurnReason,
    UserMessage,
)
from dsh_web_ui._outbox import Update

_MAX_SHOWN = 100_000


def entries_of(events: Iterable[SessionEvent]) -> list[Update]:
    return [entry for event in events for entry in _entries(event)]


def remark(text: str, *, failed: bool = False) -> Update:
    return {"kind": "remark", "text": text, "failed": failed}


def _entries(event: SessionEvent) -> Iterator[Update]:
    match event.record:
        case UserMessage() if event.replaces:
            yield remark("The history up to here was summarised for the model.")
        case _ if event.replaces:
            pass
        case UserMessage(message=message) if message.source.kind == "user":
            yield {"kind": "user", **_content(message)}
        case AssistantMessage(message=message):
            thoughts = (block.text for block in message.content if isinstance(block, Reasoning))
            yield {"kind": "assistant", "text": message.text, "reasoning": "".join(thoughts)}
        case AssistantAttempt(failure=failure):
            yield remark(f"A model call failed: {failure.code}")
        case ToolCalled(call_id=call_id, name=name, arguments=arguments):
            gist = "" if name == "todo_write" else printable(call_gist(arguments)[:300])
            whole = printable(_clipped(arguments))
            yield {"kind": "call", "id": call_id, "name": name, "gist": gist, "arguments": whole}
        case ToolReturned(message=message, error=error, meta=meta):
            facts = meta or {}
            yield {
                "kind": "result",
                "id": message.tool_call_id,
                "failed": bool(error or facts.get("exitCode")),
                "diff": _clipped(str(facts.get("diff", ""))),
                **_content(message),
            }
        case HistoryRewound():
            yield remark("The model's history was rewound to an earlier point.")
        case TurnEnded(reason=reason) if reason.kind != "completed":
            yield remark(_ending(reason), failed=reason.error is not None)


def _content(message: Message) -> Update:
    images = [block.attachment for block in message.content if isinstance(block, Image)]
    return {
        "text": _clipped(message.text),
        "images": [{"id": image.attachment_id, "label": image.label} for image in images],
    }


def _clipped(text: str) -> str:
    if (more := len(text) - _MAX_SHOWN) <= 0:
        return text
    return f"{text[:_MAX_SHOWN]}\n… and {more:,} more characters, which are in the session's log"


def _ending(ending: TurnReason) -> str:
    if ending.error:
        return ending.error.message
    return {
        "aborted": "Stopped.",
        "interrupted": "dsh ended during this turn.",
        "max-tokens": "The answer reached the model's length limit.",
        "limit": f"The turn reached its limit: {ending.reason}.",
        "blocked": f"The message was blocked: {ending.reason}",
    }.get(ending.kind, "The turn failed.")


_Queues = dict[InboxTarget, list[Message]]


def _splice(queues: _Queues, event: SessionEvent) -> _Queues:
    if isinstance(event.record, InboxSpliced):
        event.record.apply(queues)
    return queues


QUEUED = Projection[_Queues](dict, _splice)
"""The messages that the agent has not read yet."""
