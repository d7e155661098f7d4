"""What a model attaches to its answer goes back only to it, and only while it is still valid.

Each request has a digest: that of its system prompt and tools, extended by each of its messages.
Sealed reasoning records the digest of the request that it answered. So any change before it shows
as a mismatch, whether compaction, pruning, a lost image, new tools or another profile made it.
"""

from collections.abc import Callable
from dataclasses import replace
from hashlib import sha256

from pydantic_core import to_json

from dsh_llm import Message, Reasoning, Reply, Request

Binds = Callable[[Reasoning], bool]
"""Whether the vendor ties this reasoning to all that came before it."""


def first_digest(request: Request) -> str:
    return extended("", ascii(request.system).encode() + to_json(request.tools))


def extended(digest: str, message: bytes) -> str:
    return sha256(digest.encode() + message).hexdigest()[:24]


def bound(reply: Reply, digest: str) -> Reply:
    content = (
        block.model_copy(update={"bound_to": digest})
        if isinstance(block, Reasoning) and block.is_sealed
        else block
        for block in reply.content
    )
    return replace(reply, content=tuple(content))


def is_own(message: Message, route: str) -> bool:
    return f"{message.source.provider}/{message.source.model}" == route


def is_stale(message: Message, digest: str, binds: Binds) -> bool:
    """Reasoning from a log that recorded no digests counts as stale."""
    return any(
        isinstance(block, Reasoning)
        and block.is_sealed
        and block.bound_to != digest
        and binds(block)
        for block in message.content
    )


def unsealed(message: Message) -> Message:
    """With only the text of its reasoning. A call's state is bound to the call alone, and stays."""
    content = (
        Reasoning(text=block.text) if isinstance(block, Reasoning) else block
        for block in message.content
    )
    return message.model_copy(update={"content": tuple(content)})
