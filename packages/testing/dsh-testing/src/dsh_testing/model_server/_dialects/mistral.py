"""Mistral has reasoning among the parts of the content, and is strict about fields and order."""

import re
from itertools import pairwise

from dsh_testing.model_server._chat import Dialect, plain_text
from dsh_testing.model_server._seen import Json, RefusedError, Seen, require
from dsh_testing.model_server._steps import Answer, in_pieces

_FIELDS = {
    *("model", "messages", "stream", "max_tokens", "min_tokens", "stop", "n", "metadata"),
    *("temperature", "top_p", "top_k", "random_seed", "response_format", "prediction"),
    *("presence_penalty", "frequency_penalty", "repetition_penalty"),
    *("logprobs", "top_logprobs", "prompt_logprobs", "top_prompt_logprobs"),
    *("tools", "tool_choice", "parallel_tool_calls", "reasoning_effort", "prompt_mode"),
    *("guardrails", "prompt_cache_key", "service_tier", "watermarking", "safe_prompt"),
}
_MESSAGE_FIELDS = {"assistant": ("tool_calls", "prefix"), "tool": ("tool_call_id", "name")}
_ORDER = {"type": "invalid_request_message_order", "code": "3230"}


def _check(body: Json) -> None:
    _check_fields(body, _FIELDS)
    messages = body["messages"]
    for number, message in enumerate(messages):
        role = message["role"]
        known = {"role", "content", *_MESSAGE_FIELDS.get(role, ())}
        _check_fields(message, known, "messages", number, role)
        for call in message.get("tool_calls", ()):
            require(
                re.fullmatch(r"[a-zA-Z0-9]{9}", call["id"]),
                f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9.",
                type="invalid_function_call",
                code="3280",
            )
    for roles in pairwise(message["role"] for message in messages):
        require(roles != ("tool", "user"), "Unexpected role 'user' after role 'tool'", **_ORDER)


def _check_fields(given: Json, known: set[str], *place: str | int) -> None:
    complaint = "Extra inputs are not permitted"
    if unknown := [key for key in given if key not in known]:
        problem = {"type": "extra_forbidden", "msg": complaint}
        detail = [{**problem, "loc": ["body", *place, key], "input": given[key]} for key in unknown]
        raise RefusedError(f"{complaint}: {', '.join(unknown)}", 422, message={"detail": detail})


def _past_reasoning(message: Json) -> str | None:
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    thoughts = [part["thinking"] for part in parts if part["type"] == "thinking"]
    return "".join(piece["text"] for each in thoughts for piece in each) if thoughts else None


def _reasoning(text: str, _: Seen) -> list[Json]:
    return [
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": piece}]}]}
        for piece in in_pieces(text)
    ]


def _text(answer: Answer) -> list[Json]:
    """After thinking, the answer starts as a part and goes on as strings."""
    deltas = plain_text(answer)
    if answer.reasoning and deltas:
        deltas[0] = {"content": [{"type": "text", "text": deltas[0]["content"]}]}
    return deltas


MISTRAL = Dialect(
    check=_check,
    system_roles=("system",),
    image_roles=("user", "tool"),
    past_reasoning=_past_reasoning,
    reasoning=_reasoning,
    text=_text,
    calls="whole",
    always_counts=True,
    counts_in="the finish",
)
