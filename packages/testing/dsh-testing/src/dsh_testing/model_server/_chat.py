"""The Chat Completions wire, in whichever dialect."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from dsh_llm import Usage
from dsh_testing.model_server._seen import (
    Json,
    RefusedError,
    Seen,
    SeenMessage,
    call_seen,
    image_url_seen,
    require,
)
from dsh_testing.model_server._steps import Answer, Events, chat_chunk, in_pieces


def plain_text(answer: Answer) -> list[Json]:
    return [{"content": piece} for piece in in_pieces(answer.text)]


def counts(usage: Usage) -> Json:
    """As OpenAI counts, without the details that the script left unknown."""
    known: Json = {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
    }
    if usage.cache_read_tokens is not None:
        known["prompt_tokens_details"] = {"cached_tokens": usage.cache_read_tokens}
    if usage.reasoning_tokens is not None:
        known["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning_tokens}
    return known


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How a vendor departs from OpenAI's own Chat Completions."""

    check: Callable[[Json], object] = lambda body: None
    """The vendor's own rules."""
    system_roles: tuple[str, ...] = ("system", "developer")
    image_roles: tuple[str, ...] = ("user",)
    takes_null_content: bool = True
    past_reasoning: Callable[[Json], str | None] = lambda message: None

    opening: Mapping[str, object] = field(default_factory=lambda: {"content": ""})
    reasoning: Callable[[str, Seen], list[Json]] = lambda reasoning, seen: []
    text: Callable[[Answer], list[Json]] = plain_text
    calls: Literal["in pieces", "whole", "whole without an index"] = "in pieces"
    on_first_call: Callable[[Seen], Json] = lambda seen: {}
    finish_after_calls: str = "tool_calls"
    usage: Callable[[Usage], Json] = lambda usage: {"usage": counts(usage)}
    always_counts: bool = False
    """Without being asked by `stream_options`."""
    counts_in: Literal["no choice", "the finish", "an empty delta"] = "no choice"


def read(body: Json, dialect: Dialect) -> tuple[str, list[SeenMessage], list[str]]:
    """The system prompt, the messages and the names of the tools."""
    dialect.check(body)
    tools = [tool["function"] for tool in body.get("tools", [])]
    for tool in tools:
        require(tool["parameters"].get("type") == "object", "parameters must be an object")
    system, messages = "", body["messages"]
    if messages[0]["role"] in dialect.system_roles:
        system, messages = _text(messages[0], dialect), messages[1:]
    require(messages, "at least one message is required")
    return system, [_message(each, dialect) for each in messages], [tool["name"] for tool in tools]


def _text(message: Json, dialect: Dialect) -> str:
    content = message.get("content")
    require(content is not None or dialect.takes_null_content, "content must not be null")
    if isinstance(content, list):
        content = "".join(_part(part, message, dialect) for part in content)
    require(content or message.get("tool_calls"), "a message needs content or tool calls")
    return str(content or "")


def _part(part: Json, message: Json, dialect: Dialect) -> str:
    if part["type"] == "image_url":
        allowed = message["role"] in dialect.image_roles
        require(allowed, "image URLs are only allowed in the user's messages")
        return image_url_seen(part["image_url"]["url"])
    if part["type"] == "thinking":
        # Only a dialect that finds reasoning among the parts knows this kind.
        known = dialect.past_reasoning({"content": [part]}) is not None
        require(known and message["role"] == "assistant", "unexpected part 'thinking'")
        return ""
    return str(part["text"])


def _message(message: Json, dialect: Dialect) -> SeenMessage:
    match message["role"]:
        case "user":
            return SeenMessage("user", _text(message, dialect))
        case "tool":
            return SeenMessage("tool", _text(message, dialect), call_id=message["tool_call_id"])
        case "assistant":
            require(message.get("tool_calls") != [], "tool_calls must not be an empty list")
            made = message.get("tool_calls", ())
            calls = tuple(call_seen(call["id"], call["function"]) for call in made)
            reasoning = dialect.past_reasoning(message)
            return SeenMessage("assistant", _text(message, dialect), reasoning, calls)
        case role:
            raise RefusedError(f"unexpected role {role!r}")


def write(answer: Answer, ids: Sequence[str], usage: Usage, seen: Seen, dialect: Dialect) -> Events:
    head: Json = {"id": f"chatcmpl-{os.urandom(6).hex()}", "object": "chat.completion.chunk"}
    head |= {"created": int(time.time()), "model": seen.model}
    deltas = [
        {"role": "assistant", **dialect.opening},
        *(dialect.reasoning(answer.reasoning, seen) if answer.reasoning else ()),
        *dialect.text(answer),
        *({"tool_calls": [piece]} for piece in _calls(answer, ids, seen, dialect)),
    ]
    reason = "length" if answer.out_of_tokens else dialect.finish_after_calls if ids else "stop"
    ending = [chat_chunk(reason)]
    if dialect.always_counts or seen.body.get("stream_options", {}).get("include_usage"):
        if dialect.counts_in != "the finish":
            empty = dialect.counts_in == "no choice"
            ending.append({"choices": []} if empty else chat_chunk(content=""))
        ending[-1] |= dialect.usage(usage)
    content: list[Json | str] = [head | chat_chunk(**delta) for delta in deltas]
    return content, [*(head | chunk for chunk in ending), "[DONE]"]


def _calls(answer: Answer, ids: Sequence[str], seen: Seen, dialect: Dialect) -> Iterator[Json]:
    for index, (name, arguments) in enumerate(answer.calls):
        place: Json = {} if dialect.calls == "whole without an index" else {"index": index}
        opening = place | {"id": ids[index], "type": "function"}
        if index == 0:
            opening |= dialect.on_first_call(seen)
        if dialect.calls == "in pieces":
            yield opening | {"function": {"name": name, "arguments": ""}}
            yield from (place | {"function": {"arguments": each}} for each in in_pieces(arguments))
        else:
            yield opening | {"function": {"name": name, "arguments": arguments}}
