"""Where each wire is served, and which code reads and writes it."""

import os
from collections.abc import Sequence

from dsh_llm import Usage
from dsh_testing.model_server import _chat, _messages, _responses
from dsh_testing.model_server._dialects import dialect_of
from dsh_testing.model_server._seen import Json, Seen, SeenMessage, Wire
from dsh_testing.model_server._steps import Answer, Events

BASES = {
    "DEEPSEEK": "/deepseek",
    "ANTHROPIC": "/anthropic",
    "OPENAI": "/openai/v1",
    "GEMINI": "/gemini/v1beta/openai",
    "OPENROUTER": "/openrouter/api/v1",
    "MISTRAL": "/mistral/v1",
    "GROQ": "/groq/openai/v1",
    "OLLAMA": "/ollama/v1",
}
_CHAT_WIRES: tuple[Wire, ...] = ("openai", "gemini", "openrouter", "mistral", "groq", "ollama")
PATHS: dict[str, Wire] = {
    "/deepseek/v1/messages": "deepseek",
    "/anthropic/v1/messages": "anthropic",
    "/openai/v1/responses": "responses",
    **{f"{BASES[wire.upper()]}/chat/completions": wire for wire in _CHAT_WIRES},
}


def read(wire: Wire, body: Json) -> tuple[str, list[SeenMessage], list[str]]:
    """The system prompt, the messages and the names of the tools."""
    if wire in _CHAT_WIRES:
        return _chat.read(body, dialect_of(wire, body["model"]))
    return _responses.read(body) if wire == "responses" else _messages.read(body, wire)


def new_call_id(wire: Wire) -> str:
    return os.urandom(5).hex()[:9] if wire == "mistral" else f"call_{os.urandom(6).hex()}"


def write(answer: Answer, ids: Sequence[str], seen: Seen) -> Events:
    usage = answer.usage or _estimate(answer, seen)
    if seen.wire in _CHAT_WIRES:
        return _chat.write(answer, ids, usage, seen, dialect_of(seen.wire, seen.model))
    writer = _responses.write if seen.wire == "responses" else _messages.write
    return writer(answer, ids, usage, seen)


def _estimate(answer: Answer, seen: Seen) -> Usage:
    written = len(answer.text + answer.reasoning) + sum(len(text) for _, text in answer.calls)
    counts_thinking = seen.wire in ("responses", "gemini", "openrouter", "groq")
    return Usage(
        input_tokens=len(seen.raw) // 4,
        output_tokens=written // 4 + 1,
        reasoning_tokens=len(answer.reasoning) // 4 if counts_thinking else None,
    )
