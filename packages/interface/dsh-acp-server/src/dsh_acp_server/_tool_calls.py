"""How an editor shows a tool's call, its request for approval, and its result."""

import os
import re

from acp import schema
from pydantic_core import from_json

from dsh_acp_server._diffs import Diff, parse_diff
from dsh_approval import ApprovalRequest
from dsh_command import call_gist, one_line, printable
from dsh_session import ToolCalled, ToolReturned

_MAX_SHOWN_CHARACTERS = 16_000
_KINDS: dict[str, schema.ToolKind] = {
    "read": "read",
    "write": "edit",
    "edit": "edit",
    "glob": "search",
    "grep": "search",
    "lsp": "search",
    "bash": "execute",
    "pwsh": "execute",
    "web_fetch": "fetch",
    "web_search": "fetch",
    "subagent": "think",
}

_Content = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)


def called(shown_id: str, call: ToolCalled, cwd: str) -> schema.ToolCallStart:
    try:
        parsed = from_json(call.arguments, allow_inf_nan=False)
    except ValueError:
        parsed = call.arguments
    arguments = parsed if isinstance(parsed, dict) else {}
    path = arguments.get("file_path")
    paths = [os.path.join(cwd, path)] if isinstance(path, str) and path[:1] != "~" else []
    return schema.ToolCallStart(
        tool_call_id=shown_id,
        title=one_line(f"{call.name} {call_gist(call.arguments)}", 200),
        kind=_KINDS.get(call.name, "other"),
        status="in_progress",
        locations=[schema.ToolCallLocation(path=path) for path in paths],
        raw_input=parsed,
    )


def asked(shown_id: str, request: ApprovalRequest) -> schema.ToolCallUpdate:
    """Nothing is shortened here: a person must see all that they allow."""
    content = [_verbatim(request.reason)]
    # A command may be written to look like a diff, so only a file tool's preview is read as one.
    if _KINDS.get(request.tool_name) == "edit" and (diff := parse_diff(request.preview or "")):
        content += _changes(diff)
    else:
        content.append(_verbatim(request.details))
    return schema.ToolCallUpdate(
        tool_call_id=shown_id, status="pending", content=content, raw_input=dict(request.arguments)
    )


def returned(shown_id: str, result: ToolReturned) -> schema.ToolCallProgress:
    meta = result.meta or {}
    content, locations = [_verbatim(_shortened(result.message.text))], None
    match meta:
        case {"file": str(path), "diff": str(text)} if diff := parse_diff(text):
            content = _changes(diff._replace(path=path))
            locations = [schema.ToolCallLocation(path=path, line=hunk.line) for hunk in diff.hunks]
        case {"file": str(path)}:
            locations = [schema.ToolCallLocation(path=path)]
    return schema.ToolCallProgress(
        tool_call_id=shown_id,
        status="failed" if result.error or meta.get("exitCode") else "completed",
        content=content,
        locations=locations,
    )


def _changes(diff: Diff) -> list[_Content]:
    changes: list[_Content] = [
        schema.FileEditToolCallContent(
            path=diff.path, old_text=None if diff.is_new else hunk.old, new_text=hunk.new
        )
        for hunk in diff.hunks
    ]
    return [*changes, _verbatim("The rest of the change is not shown.")] if diff.is_cut else changes


def _verbatim(text: str) -> _Content:
    """Editors render Markdown, so text from a command or a file goes in a fence it cannot end."""
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    block = schema.TextContentBlock(text=f"{fence}\n{printable(text).rstrip()}\n{fence}")
    return schema.ContentToolCallContent(content=block)


def _shortened(text: str) -> str:
    if len(text) <= _MAX_SHOWN_CHARACTERS:
        return text
    half = _MAX_SHOWN_CHARACTERS // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters are not shown]\n{text[-half:]}"
