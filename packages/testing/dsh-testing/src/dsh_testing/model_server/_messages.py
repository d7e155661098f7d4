"""The Messages wire, as Anthropic and DeepSeek serve it."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence

from dsh_llm import Usage
from dsh_testing.model_server._claude import Claude, claude_named
from dsh_testing.model_server._prefix import Prefix
from dsh_testing.model_server._seen import (
    Json,
    Seen,
    SeenCall,
    SeenMessage,
    Wire,
    image_seen,
    require,
)
from dsh_testing.model_server._steps import Answer, Events, in_pieces


def read(body: Json, wire: Wire) -> tuple[str, list[SeenMessage], list[str]]:
    """The system prompt, the messages and the names of the tools."""
    require(isinstance(body.get("max_tokens"), int), "max_tokens is required")
    require(body["messages"][0]["role"] == "user", "the first message must be the user's")
    tools, system = body.get("tools", []), _blocks(body.get("system", []))
    for tool in tools:
        require(tool["input_schema"].get("type") == "object", "input_schema must be an object")
    blocks = [block for message in body["messages"] for block in _blocks(message["content"])]
    marked = [each for each in (*tools, *system, *blocks) if "cache_control" in each]
    require(len(marked) <= 4, "a maximum of 4 blocks with cache_control may be provided")
    require(
        not any("thinking" in each.get("type", "") for each in marked),
        "thinking blocks cannot have cache_control",
    )
    if claude := _claude(wire, body["model"]):
        claude.check(body)
        _prefix(body, claude)
    else:
        _check_signatures(blocks, wire, body["model"])
    messages: list[SeenMessage] = []
    role = None
    for message in body["messages"]:
        require(message["role"] != role, "roles must alternate")
        role, content = message["role"], _blocks(message["content"])
        require(role in ("user", "assistant"), f"unexpected role {role!r}")
        require(content, "all messages must have non-empty content")
        messages += _user(content) if role == "user" else [_assistant(content)]
    return "".join(map(_text, system)), messages, [tool["name"] for tool in tools]


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(block: Json) -> str:
    if block["type"] == "image":
        return image_seen(block["source"]["media_type"], block["source"]["data"])
    require(block["text"].strip(), "text content blocks must contain non-whitespace text")
    return str(block["text"])


def _user(content: list[Json]) -> Iterator[SeenMessage]:
    for block in content:
        if block["type"] == "tool_result":
            text = "".join(map(_text, _blocks(block.get("content", []))))
            failed = block.get("is_error", False)
            require(text or not failed, "content cannot be empty if is_error is true")
            yield SeenMessage("tool", text, call_id=block["tool_use_id"], is_error=failed)
        else:
            yield SeenMessage("user", _text(block))


def _assistant(content: list[Json]) -> SeenMessage:
    texts, thoughts, calls = [], [], []
    for block in content:
        if block["type"] == "thinking":
            thoughts.append(block["thinking"])
        elif block["type"] == "tool_use":
            require(isinstance(block["input"], dict), "tool_use.input must be an object")
            require(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), "tool_use.id has bad characters")
            calls.append(SeenCall(block["id"], block["name"], block["input"]))
        elif block["type"] != "redacted_thinking":
            texts.append(_text(block))
    require(texts or calls, "an assistant message needs text or a tool call")
    reasoning = "".join(thoughts) if thoughts else None
    return SeenMessage("assistant", "".join(texts), reasoning, tuple(calls))


def _claude(wire: Wire, model: str) -> Claude | None:
    return claude_named(model) if wire == "anthropic" else None


def _prefix(body: Json, claude: Claude) -> Prefix:
    """The whole request, once each of its thinking blocks has passed."""
    prefix = Prefix(claude, _blocks(body.get("system", [])), body.get("tools", []))
    for number, message in enumerate(body["messages"]):
        for index, block in enumerate(_blocks(message["content"])):
            if block["type"] == "thinking":
                where = f"messages.{number}.content.{index}"
                prefix.check(block["thinking"], block.get("signature", ""), where)
            elif block["type"] != "redacted_thinking":
                prefix.add(message["role"], block)
    return prefix


def _check_signatures(blocks: list[Json], wire: Wire, model: str) -> None:
    for block in blocks:
        if block["type"] == "thinking":
            # DeepSeek takes reasoning that nobody signed. Neither takes another's signature.
            accepted = [_sign(wire, model, block["thinking"]), *[""] * (wire == "deepseek")]
            require(block.get("signature", "") in accepted, "invalid signature in thinking block")


def _sign(wire: Wire, model: str, thinking: str) -> str:
    return hashlib.sha256(ascii((wire, model, thinking)).encode()).hexdigest()[:24]


def write(answer: Answer, ids: Sequence[str], usage: Usage, seen: Seen) -> Events:
    counts = {
        "input_tokens": usage.input_tokens,
        "output_tokens": 1,
        "cache_read_input_tokens": usage.cache_read_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
    }
    message: Json = {"id": f"msg_{os.urandom(12).hex()}", "type": "message", "role": "assistant"}
    message |= {"model": seen.model, "content": [], "usage": counts}
    events: list[Json | str] = [{"type": "message_start", "message": message}]
    for index, (block, deltas) in enumerate(_content(answer, ids, seen)):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [
            {"type": "content_block_delta", "index": index, "delta": delta}
            if delta
            else {"type": "ping"}
            for delta in deltas
        ]
        events.append({"type": "content_block_stop", "index": index})
    reason = "max_tokens" if answer.out_of_tokens else "tool_use" if ids else "end_turn"
    finish = {"delta": {"stop_reason": reason}, "usage": {"output_tokens": usage.output_tokens}}
    return events, [{"type": "message_delta", **finish}, {"type": "message_stop"}]


def _content(answer: Answer, ids: Sequence[str], seen: Seen) -> Iterator[tuple[Json, list[Json]]]:
    """Each block and its deltas. An empty delta stands for a ping."""
    if answer.reasoning:
        yield {"type": "thinking", "thinking": "", "signature": ""}, _think(answer.reasoning, seen)
    if answer.text:
        yield {"type": "text", "text": ""}, _deltas("text_delta", "text", answer.text)
    for call_id, (name, arguments) in zip(ids, answer.calls, strict=True):
        block = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        yield block, _deltas("input_json_delta", "partial_json", arguments)


def _think(reasoning: str, seen: Seen) -> list[Json]:
    deltas = _deltas("thinking_delta", "thinking", reasoning)
    if claude := _claude(seen.wire, seen.model):
        if claude.hides_thinking(seen.body):
            reasoning, deltas = "", [{} for _ in deltas]
        signature = _prefix(seen.body, claude).sign(reasoning)
    else:
        signature = _sign(seen.wire, seen.model, reasoning)
    return [*deltas, {"type": "signature_delta", "signature": signature}]


def _deltas(kind: str, key: str, text: str) -> list[Json]:
    return [{"type": kind, key: piece} for piece in in_pieces(text)]
