"""A transcript's entries, as the page gets them."""

import re
from collections.abc import Iterable

from dsh_attachments import parts_of
from dsh_command import printable
from dsh_goal import GoalChecked
from dsh_llm import Image, Message
from dsh_session import UNFINISHED_CODES, TurnReason
from dsh_transcript import (
    Answer,
    Call,
    Context,
    Entry,
    Notice,
    Other,
    Prompt,
    Result,
    Rewind,
    Transcript,
    TurnEnd,
    TurnStart,
)
from dsh_web_ui._colours import terminal_nodes
from dsh_web_ui._markdown import markdown_nodes, with_links
from dsh_web_ui._nodes import Node, element
from dsh_web_ui._outbox import Update

_MAX_SHOWN = 100_000
_DENIED = ("DENIED", "APPROVAL_", "NETWORK_DENIED", "FS_SANDBOX_DENIED")
_STOPPED = (*UNFINISHED_CODES, "APPROVAL_CANCELLED")
# Advice is written for a terminal. None of these commands does anything before the person picks.
_ADVICE = re.compile(
    r"(?P<model>(?<![\w-])--model\b(?: [\w.:-]+/[\w.:/-]*\w)?)"
    r"|(?P<login>`?dsh login(?: [\w-]+)?(?:`|$))"
    r"|(?P<trust>`dsh trust`)|(?P<permission>--permission [a-z-]+)"
)


def for_page(entries: Iterable[Entry]) -> list[Update]:
    return [{**shown, "seq": entry.seq} for entry in entries if (shown := _shown(entry))]


def undone(transcript: Transcript) -> Update:
    """The entries that the model no longer sees, and whether the last turn is among them."""
    turns = transcript.undone_turns
    gone = [each for each in transcript.entries if transcript.is_undone(each)] if turns else []
    last = next((e.turn for e in reversed(transcript.entries) if isinstance(e, TurnStart)), None)
    return {"type": "undone", "seqs": [each.seq for each in gone], "canRedo": last in turns}


def remark(text: str, *, failed: bool = False) -> Update:
    nodes, end = list[Node](), 0
    for found in _ADVICE.finditer(text):
        command = f"/{found.lastgroup}"
        nodes += [
            *with_links(text[end : found.start()]),
            element("button", [command], value=command),
        ]
        end = found.end()
    nodes += with_links(text[end:])
    return {"kind": "remark", "text": text, "nodes": nodes, "failed": failed}


def outcome_of(result: Result) -> str:
    code = result.error.code if result.error else ""
    if code.startswith(_STOPPED):
        return "stopped"
    if code.startswith(_DENIED):
        return "denied"
    was_killed = result.meta.get("signal") or result.meta.get("timedOut")
    return "failed" if result.failed or was_killed else "done"


def _shown(entry: Entry) -> Update | None:
    match entry:
        case TurnStart(turn=turn):
            return {"kind": "turn", "turn": turn}
        case Prompt(message=message):
            typed, files = parts_of(message)
            attached = [{"name": name, "text": _clipped(text)} for name, text in files]
            return {
                "kind": "user",
                **_content(message),
                "typed": _clipped(typed),
                "files": attached,
            }
        case Answer(message=message, reasoning=reasoning):
            drawn = {"nodes": markdown_nodes(message.text), "thoughts": markdown_nodes(reasoning)}
            return {"kind": "assistant", "text": message.text, "reasoning": reasoning, **drawn}
        case Call():
            return {
                "kind": "call",
                "id": entry.id,
                "parent": entry.parent,
                "name": entry.name,
                "gist": printable(entry.gist[:300]),
                "arguments": printable(_clipped(entry.arguments)),
            }
        case Result(call=Call() as call):
            return _result(entry, call)
    return _event(entry)


def _event(entry: Entry) -> Update | None:
    """What befell the conversation, and is no message of it."""
    match entry:
        case Context(kind="summary"):
            return remark("The history up to here was summarised for the model.")
        case Notice(kind="attempt"):
            return remark(entry.text)
        case Other(record=GoalChecked() as check):
            shown = {"text": check.summary, "output": printable(_clipped(check.output))}
            return {"kind": "check", **shown, "failed": not check.passed}
        case Rewind():
            return {**remark(entry.text), "isRewind": True}
        case TurnEnd(reason=reason) if reason.kind != "completed":
            return remark(_ending(reason), failed=reason.error is not None)
    return None


def _result(result: Result, call: Call) -> Update:
    text = _clipped(result.message.text)
    return {
        "kind": "result",
        "id": call.id,
        "call": call.seq,
        "failed": result.failed,
        "outcome": outcome_of(result),
        "exitCode": result.meta.get("exitCode"),
        "job": result.meta.get("jobId"),
        "calls": result.meta.get("calls"),
        "failedCalls": result.meta.get("failedCalls"),
        "diff": _clipped(result.diff),
        "nodes": terminal_nodes(text) if result.is_output and "\x1b" in text else None,
        **_content(result.message),
    }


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
    if ending.kind == "interrupted" or (ending.kind, ending.reason) == ("aborted", "disposed"):
        how = "ended unexpectedly" if ending.kind == "interrupted" else "closed this session"
        return f"dsh {how} during this turn. Send a message to go on."
    return {
        "aborted": "Stopped.",
        "max-tokens": "The answer reached the model's length limit.",
        "limit": f"The turn reached its limit: {ending.reason}.",
        "blocked": f"The message was blocked: {ending.reason}",
    }.get(ending.kind, "The turn failed.")
