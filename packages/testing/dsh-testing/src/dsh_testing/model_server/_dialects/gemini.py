"""Gemini shows no reasoning, and signs the first call of each reply instead."""

import os
import re

from dsh_llm import Usage
from dsh_testing.model_server._chat import Dialect, counts
from dsh_testing.model_server._seen import Json, Seen, digest, require

_PLACEHOLDER = "skip_thought_signature_validator"


def _signs(model: str) -> bool:
    return not re.search(r"gemini-[12]\b", model)


def _signature(model: str, salt: str) -> str:
    return salt + digest(model.removeprefix("models/"), salt)


def _sign(seen: Seen) -> Json:
    signed = {"google": {"thought_signature": _signature(seen.model, os.urandom(4).hex())}}
    return {"extra_content": signed} if _signs(seen.model) else {}


def _check(body: Json) -> None:
    model, messages = body["model"], body["messages"]
    turn = max((at for at, each in enumerate(messages) if each["role"] == "user"), default=0)
    for position, message in enumerate(messages):
        for index, call in enumerate(message.get("tool_calls", ())):
            if sent := call.get("extra_content", {}).get("google", {}).get("thought_signature"):
                known = (_PLACEHOLDER, _signature(model, sent[:8]))
                require(sent in known, "Corrupted thought signature.")
            elif index == 0 and position > turn:
                require(
                    not _signs(model),
                    "Function call is missing a thought_signature in functionCall parts. "
                    f"Additional data, function call `default_api:{call['function']['name']}` , "
                    f"position {position + 1}.",
                )


def _usage(usage: Usage) -> Json:
    """Thinking shows only in the total."""
    known = counts(usage)
    known.pop("completion_tokens_details", None)
    known["completion_tokens"] -= usage.reasoning_tokens or 0
    return {"usage": known}


GEMINI = Dialect(
    check=_check,
    calls="whole without an index",
    on_first_call=_sign,
    finish_after_calls="stop",
    usage=_usage,
    counts_in="the finish",
)
