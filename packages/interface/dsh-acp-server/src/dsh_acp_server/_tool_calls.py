"""How an editor shows a tool's call, its request for approval, and its result."""

import os
import re

from acp import schema

from dsh_acp_server._diffs import Diff, parse_diff, parse_diffs
from dsh_approval import ApprovalRequest
from dsh_command import one_line, printable
from dsh_transcript import Call, Result

_MAX_SHOWN_CHARACTERS = 16_000
_EDITOR_KINDS: dict[str, schema.ToolKind] = {
    "read": "read",
    "search": "search",
    "edit": "edit",
    "execute": "execute",
    "fetch": "fetch",
    "delegate": "think",
    "plan": "think",
}

_Content = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)


def called(shown_id: str, call: Call, cwd: str) -> schema.ToolCallStart:
    paths = [os.path.join(cwd, path) for path in call.paths if not path.startswith("~")]
    return schema.ToolCallStart(
        tool_call_id=shown_id,
        title=one_line(f"{call.name} {call.gist}", 200),
        kind=_EDITOR_KINDS.get(call.traits.kind, "other"),
        status="in_progress",
        locations=[schema.ToolCallLocation(path=path) for path in paths],
        raw_input=call.parsed,
    )


def asked(shown_id: str, request: ApprovalRequest) -> schema.ToolCallUpdate:
    """Nothing is shortened here: a person must see all that they allow."""
    content = [_verbatim(request.reason)]
    if request.is_diff and (diff := parse_diff(request.details)):
        content += _changes(diff)
    else:
        content.append(_verbatim(request.details))
    return schema.ToolCallUpdate(
        tool_call_id=shown_id, status="pending", content=content, raw_input=dict(request.arguments)
    )


def returned(shown_id: str, result: Result) -> schema.ToolCallProgress:
    content, locations = [_verbatim(_shortened(result.message.text))], None
    if "files" in result.meta and (diffs := parse_diffs(result.diff)):
        content += [change for diff in diffs for change in _changes(diff)]
        locations = [schema.ToolCallLocation(path=d.path, line=d.hunks[0].line) for d in diffs]
    elif (path := result.file) and (diff := parse_diff(result.diff)):
        content = _changes(diff._replace(path=path))
        locations = [schema.ToolCallLocation(path=path, line=hunk.line) for hunk in diff.hunks]
    elif result.file:
        locations = [schema.ToolCallLocation(path=result.file)]
    return schema.ToolCallProgress(
        tool_call_id=shown_id,
        status="failed" if result.failed else "completed",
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
