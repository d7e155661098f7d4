"""A request as a script sees it, the same on every wire."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from dsh_attachments import image_type

Wire = Literal["deepseek", "anthropic", "openai"]
Json = dict[str, Any]


class RefusedError(Exception):
    """A vendor would answer this request with an error."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def image_seen(media_type: str, data: str) -> str:
    """How an image reads in a `SeenMessage`."""
    require(len(data) <= 5 << 20, "image exceeds 5 MB maximum")
    pixels = base64.b64decode(data, validate=True)
    require(image_type(pixels) == media_type, f"the image is not {media_type}")
    return f"<image {media_type}>"


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise RefusedError(complaint)


@dataclass(frozen=True)
class SeenCall:
    id: str
    name: str
    arguments: Json


@dataclass(frozen=True)
class SeenMessage:
    """Each tool result, and each block of a user's text, is a message of its own."""

    role: Literal["user", "assistant", "tool"]
    text: str
    reasoning: str | None = None
    calls: tuple[SeenCall, ...] = ()
    call_id: str | None = None
    is_error: bool = False
    """Chat Completions has no such mark."""


@dataclass(frozen=True)
class Seen:
    wire: Wire
    model: str
    system: str
    messages: tuple[SeenMessage, ...]
    tools: tuple[str, ...]
    body: Json = field(repr=False)
    raw: bytes = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    """With names in lower case."""
    client_port: int
    """Equal for requests that shared a connection."""

    @property
    def results(self) -> list[str]:
        """The text of every tool result, oldest first."""
        return [message.text for message in self.messages if message.role == "tool"]

    @property
    def last_result(self) -> str:
        """The newest tool result, or "" before the first."""
        return self.results[-1] if self.results else ""

    @property
    def prompts(self) -> list[str]:
        """Everything said in the user's role, oldest first."""
        return [message.text for message in self.messages if message.role == "user"]

    @property
    def text(self) -> str:
        """The system prompt and every message, for a quick `in`."""
        return "\n".join([self.system, *(message.text for message in self.messages)])
