"""Our messages as pydantic-ai's, and its parts as ours.

Vendors sign parts of every kind, and want each signature back. A thought keeps its own as JSON in
`signature`. For a text or a call, it goes in an empty thought just before, as `redacted`.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic_ai import messages as theirs
from pydantic_core import from_json, to_json

from dsh_llm import Image, Message, Reasoning, Text, ToolCall
from dsh_llm_http.wire import Draft, input_text, safe_call, safe_id

_MARKS = ("id", "signature", "provider_name", "provider_details")


def request_part(
    message: Message, names: Mapping[str, str], images: Mapping[str, bytes]
) -> theirs.ModelRequestPart:
    """`names` holds the tool of each call id."""
    files = (block.attachment for block in message.content if isinstance(block, Image))
    pictures = [
        theirs.BinaryContent(data, media_type=file.media_type)
        for file in files
        if (data := images.get(file.attachment_id))
    ]
    text = input_text(message, shown=bool(pictures))
    content: str | list[str | theirs.BinaryContent] = [text, *pictures] if pictures else text
    if message.role != "tool":
        return theirs.UserPromptPart(content)
    call_id = safe_id(message.tool_call_id or "")
    return theirs.ToolReturnPart(names.get(call_id, "unknown"), content, call_id)


def response_parts(message: Message, *, is_own: bool) -> Iterator[theirs.ModelResponsePart]:
    marks: dict[str, Any] = {}
    for block in message.content:
        if isinstance(block, Reasoning) and is_own and block.redacted:
            marks = from_json(block.redacted)
            continue
        if isinstance(block, Reasoning) and is_own and block.signature:
            yield theirs.ThinkingPart(block.text, **from_json(block.signature))
        elif isinstance(block, Text) and block.text.strip():
            yield theirs.TextPart(block.text, **marks)
        elif isinstance(block, ToolCall):
            call = safe_call(block)
            yield theirs.ToolCallPart(call.name, call.arguments, call.id, **marks)
        marks = {}


def is_signed(thought: Reasoning) -> bool:
    return '"signature":' in (thought.signature or "")


def fill(draft: Draft, parts: Sequence[theirs.ModelResponsePart]) -> None:
    for part in parts:
        marks = {name: value for name in _MARKS if (value := getattr(part, name, None))}
        packed = to_json(marks).decode()
        if isinstance(part, theirs.ThinkingPart):
            if part.content or part.signature or part.provider_details:
                thought = draft.open("reasoning")
                thought.fresh.append(part.content)
                thought.signature = packed
            continue
        is_said = isinstance(part, theirs.TextPart) and part.content
        if (is_said or isinstance(part, theirs.ToolCallPart)) and marks.keys() - {"provider_name"}:
            draft.open("reasoning").redacted = packed
        if isinstance(part, theirs.TextPart):
            draft.open("text").fresh.append(part.content)
        elif isinstance(part, theirs.ToolCallPart):
            call = draft.open("tool-call")
            call.id, call.name = part.tool_call_id, part.tool_name
            call.fresh.append(arguments_of(part.args))


def arguments_of(args: object) -> str:
    return args if isinstance(args, str) else to_json(args).decode() if args else ""
