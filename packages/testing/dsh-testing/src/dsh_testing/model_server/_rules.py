"""What every vendor demands of a request, whatever its wire."""

import re
from collections.abc import Mapping

from dsh_testing.model_server._seen import Seen, require

_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_PAIRS = "result {} answers no open call", "calls {} need results immediately after"
_RESPONSES_PAIRS = (
    "No tool call found for function call output with call_id {}.",
    "No tool output found for function call {}.",
)


def check_tools(seen: Seen) -> None:
    past = [call.name for message in seen.messages for call in message.calls]
    for name in (*seen.tools, *past):
        require(_TOOL_NAME.fullmatch(name), f"tool name {name!r} must match {_TOOL_NAME.pattern}")
    require(len(set(seen.tools)) == len(seen.tools), "tool names must be unique")
    require(seen.body.get("tools") != [], "tools must not be an empty list")


def check_pairs(seen: Seen) -> None:
    unasked, unanswered = _RESPONSES_PAIRS if seen.wire == "responses" else _PAIRS
    used: set[str] = set()
    waiting: set[str] = set()
    for message in seen.messages:
        if message.role == "tool":
            require(message.call_id in waiting, unasked.format(message.call_id))
            waiting -= {message.call_id}
            continue
        require(not waiting, unanswered.format(", ".join(sorted(waiting))))
        for call in message.calls:
            require(call.id and call.id not in used, f"call id {call.id!r} must be unique")
            used.add(call.id)
            waiting.add(call.id)
    require(not waiting, unanswered.format(", ".join(sorted(waiting))))


def check_reasoning(seen: Seen, issued: Mapping[str, str]) -> None:
    """In thinking mode. `issued` is the reasoning that came with each call id."""
    for message in seen.messages:
        if message.role == "assistant":
            complaint = "reasoning in the thinking mode must be passed back to the API"
            require(message.reasoning is not None, complaint)
            for call in message.calls:
                require(issued.get(call.id, message.reasoning) == message.reasoning, complaint)


def check_images(seen: Seen) -> None:
    # Gemini's and OpenAI's `-pro` models can see.
    is_pro = seen.model.endswith("-pro") and not seen.model.startswith(("gpt-", "gemini-"))
    is_blind = seen.model.endswith("-blind") or (is_pro and seen.wire != "openrouter")
    require(not (is_blind and "<image image/" in seen.text), "this model takes no image input")
