"""Groq refuses any property of a message that it does not know."""

from dsh_llm import Usage
from dsh_testing.model_server._chat import Dialect, counts
from dsh_testing.model_server._seen import Json, require
from dsh_testing.model_server._steps import in_pieces

_PROPERTIES = {"assistant": ("reasoning", "tool_calls", "function_call"), "tool": ("tool_call_id",)}


def _check(body: Json) -> None:
    for number, message in enumerate(body["messages"]):
        role, where = message["role"], f"'messages.{number}'"
        for key in message:
            require(
                key in ("role", "content", "name", *_PROPERTIES.get(role, ())),
                f"{where} : for 'role:{role}' the following must be satisfied"
                f"[({where} : property '{key}' is unsupported)]",
            )


def _usage(usage: Usage) -> Json:
    timed = counts(usage) | {"queue_time": 0.01, "total_time": 0.02}
    return {"usage": timed, "x_groq": {"id": "req_scripted", "usage": timed}}


GROQ = Dialect(
    check=_check,
    past_reasoning=lambda message: message.get("reasoning"),
    reasoning=lambda text, _: [
        {"reasoning": piece, "channel": "analysis"} for piece in in_pieces(text)
    ],
    calls="whole",
    usage=_usage,
    always_counts=True,
    counts_in="the finish",
)
