"""Estimating tokens without a tokenizer."""

from collections.abc import Iterable

from dsh_llm._messages import Image, Message, ToolCall
from dsh_llm._streams import ToolSpec

_FRAMING = 16
_IMAGE = 1600


def text_tokens(text: str) -> int:
    """A quarter of a token for an ASCII character, and about one for a Chinese one."""
    wide_bytes = 0 if text.isascii() else len(text.encode(errors="replace")) - len(text)
    return len(text) // 4 + wide_bytes * 2 // 5


def message_tokens(messages: Iterable[Message]) -> int:
    total = 0
    for message in messages:
        total += _FRAMING
        for block in message.content:
            if isinstance(block, ToolCall):
                total += _FRAMING + text_tokens(block.arguments)
            else:
                total += _IMAGE if isinstance(block, Image) else text_tokens(block.text)
    return total


def fixed_tokens(system: str, tools: Iterable[ToolSpec]) -> int:
    """The part of a request that no compaction shortens."""
    return text_tokens(system) + sum(text_tokens(tool.model_dump_json()) for tool in tools)
