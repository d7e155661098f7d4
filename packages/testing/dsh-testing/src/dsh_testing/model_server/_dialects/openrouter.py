"""OpenRouter carries Claude's signed thinking in `reasoning_details`, and reports the cost."""

from dsh_llm import Usage
from dsh_testing.model_server._chat import Dialect, counts
from dsh_testing.model_server._claude import claude_named
from dsh_testing.model_server._prefix import Prefix
from dsh_testing.model_server._seen import Json, Seen
from dsh_testing.model_server._steps import in_pieces

PRICES = {"prompt": 0.000002, "completion": 0.00001}
"""Dollars for each token of any model."""


def _prefix(body: Json) -> Prefix | None:
    """The whole request as Anthropic would get it, once each of its signatures has passed."""
    if not (claude := claude_named(body["model"].removeprefix("anthropic/"))):
        return None
    system = [each for each in body["messages"][:1] if each["role"] in ("system", "developer")]
    prefix = Prefix(claude, system, body.get("tools", []))
    for number, message in enumerate(body["messages"][len(system) :]):
        for index, detail in enumerate(message.get("reasoning_details", ())):
            where = f"messages.{number}.content.{index}"
            prefix.check(detail.get("text") or "", detail.get("signature") or "", where)
        said = {key: message.get(key) or None for key in ("content", "tool_calls", "tool_call_id")}
        prefix.add(message["role"], said)
    return prefix


def _past_reasoning(message: Json) -> str | None:
    if details := message.get("reasoning_details"):
        return "".join(detail.get("text") or "" for detail in details)
    return message.get("reasoning")


def _reasoning(text: str, seen: Seen) -> list[Json]:
    prefix = _prefix(seen.body)
    kind = "anthropic-claude-v1" if prefix else "unknown"

    def delta(piece: str | None, **more: str) -> Json:
        detail = {"type": "reasoning.text", **more, "format": kind, "index": 0}
        return {"content": "", "reasoning": piece, "reasoning_details": [detail]}

    deltas = [delta(piece, text=piece) for piece in in_pieces(text)]
    if not prefix:
        return deltas
    return [delta(None, text="", signature=""), *deltas, delta(None, signature=prefix.sign(text))]


def _usage(usage: Usage) -> Json:
    known = counts(usage)
    if usage.cache_write_tokens is not None:
        details = known.setdefault("prompt_tokens_details", {})
        details["cache_write_tokens"] = usage.cache_write_tokens
    cost = usage.prompt_tokens * PRICES["prompt"] + usage.output_tokens * PRICES["completion"]
    return {"usage": known | {"cost": cost if usage.cost is None else usage.cost}}


OPENROUTER = Dialect(
    check=_prefix,
    image_roles=("user", "tool"),
    past_reasoning=_past_reasoning,
    opening={"content": "", "reasoning": None, "reasoning_details": []},
    reasoning=_reasoning,
    usage=_usage,
    always_counts=True,
    counts_in="an empty delta",
)
