"""A transcript's entries, as the page gets them."""

from collections.abc import Iterable

from dsh_command import printable
from dsh_llm import Image, Message
from dsh_session import TurnReason
from dsh_transcript import Answer, Call, Context, Entry, Notice, Prompt, Result, Rewind, TurnEnd
from dsh_web_ui._outbox import Update

_MAX_SHOWN = 100_000


def for_page(entries: Iterable[Entry]) -> list[Update]:
    return [shown for entry in entries if (shown := _shown(entry))]


def remark(text: str, *, failed: bool = False) -> Update:
    return {"kind": "remark", "text": text, "failed": failed}


def _shown(entry: Entry) -> Update | None:
    match entry:
        case Prompt(message=message):
            return {"kind": "user", **_content(message)}
        case Answer(message=message):
            return {"kind": "assistant", "text": message.text, "reasoning": entry.reasoning}
        case Call():
            return {
                "kind": "call",
                "id": entry.id,
                "name": entry.name,
                "gist": printable(entry.gist[:300]),
                "arguments": printable(_clipped(entry.arguments)),
            }
        case Result(call=Call(id=call_id)):
            return {
                "kind": "result",
                "id": call_id,
                "failed": entry.failed,
                "diff": _clipped(entry.diff),
                **_content(entry.message),
            }
        case Context(kind="summary"):
            return remark("The history up to here was summarised for the model.")
        case Notice(kind="attempt") | Rewind():
            return remark(entry.text)
        case TurnEnd(reason=reason) if reason.kind != "completed":
            return remark(_ending(reason), failed=reason.error is not None)
    return None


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
