"""What every vendor demands of a request, whatever its wire."""

import re
from collections.abc import Mapping

from dsh_testing.model_server._seen import Seen, require

_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


def check_tools(seen: Seen) -> None:
    past = [call.name for message in seen.messages for call in message.calls]
    for name in (*seen.tools, *past):
        require(_TOOL_NAME.fullmatch(name), f"tool name {name!r} must match {_TOOL_NAME.pattern}")
    require(len(set(seen.tools)) == len(seen.tools), "tool names must be unique")
    require(seen.body.get("tools") != [], "tools must not be an empty list")


def check_pairs(seen: Seen) -> None:
    used: set[str] = set()
    waiting: set[str] = set()
    for message in seen.messages:
        if message.role == "tool":
            require(message.call_id in waiting, f"result {message.call_id} answers no open call")
            waiting -= {message.call_id}
            continue
        require(not waiting, f"calls {sorted(waiting)} need results immediately after")
        for call in message.calls:
            require(call.id and call.id not in used, f"call id {call.id!r} must be unique")
            used.add(call.id)
            waiting.add(call.id)
    require(not waiting, f"calls {sorted(waiting)} need results immediately after")


def check_reasoning(seen: Seen, issued: Mapping[str, str]) -> None:
    """In thinking mode. `issued` is the reasoning that came with each call id."""
    for message in seen.messages:
        if message.role == "assistant":
            complaint = "reasoning in the thinking mode must be passed back to the API"
            require(message.reasoning is not None, complaint)
            for call in message.calls:
                require(issued.get(call.id, message.reasoning) == message.reasoning, complaint)


def check_window(seen: Seen, window: int) -> None:
    tokens = len(seen.raw) // 4
    require(
        tokens <= window,
        f"prompt is too long: {tokens} tokens > {window} maximum"
        if seen.wire == "anthropic"
        else f"This model's maximum context length is {window} tokens. You requested {tokens}.",
    )
