"""A request as a script sees it, the same on every wire."""

import base64
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_core import from_json

from dsh_attachments import image_type

Wire = Literal[
    "deepseek",
    "anthropic",
    "openai",
    "responses",
    "gemini",
    "openrouter",
    "mistral",
    "groq",
    "ollama",
]
Json = dict[str, Any]


class RefusedError(Exception):
    """A vendor would answer this request with an error.

    `fields`, such as `param` and `code`, join the message in the vendor's error object.
    """

    def __init__(self, complaint: str, status: int = 400, /, **fields: object) -> None:
        super().__init__(complaint)
        self.status = status
        self.fields = fields


def image_seen(media_type: str, data: str) -> str:
    """How an image reads in a `SeenMessage`."""
    require(len(data) <= 5 << 20, "image exceeds 5 MB maximum")
    pixels = base64.b64decode(data, validate=True)
    require(image_type(pixels) == media_type, f"the image is not {media_type}")
    return f"<image {media_type}>"


def image_url_seen(url: str) -> str:
    return image_seen(*url.removeprefix("data:").split(";base64,"))


def require(condition: object, complaint: str, status: int = 400, /, **fields: object) -> None:
    if not condition:
        raise RefusedError(complaint, status, **fields)


def digest(*values: object) -> str:
    """Signatures are hashes, not records, so that a session can resume on another server."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class SeenCall:
    id: str
    name: str
    arguments: Json


def call_seen(call_id: str, function: Json) -> SeenCall:
    """A call whose arguments came as text."""
    try:
        arguments = from_json(function["arguments"], allow_inf_nan=False)
    except ValueError:
        arguments = None
    require(isinstance(arguments, dict), "function.arguments must be a JSON object")
    return SeenCall(call_id, function["name"], arguments)


@dataclass(frozen=True)
class SeenMessage:
    """Each tool result, and each block of a user's text, is a message of its own."""

    role: Literal["user", "assistant", "tool"]
    text: str
    reasoning: str | None = None
    calls: tuple[SeenCall, ...] = ()
    call_id: str | None = None
    is_error: bool = False
    """Only the Messages wire has such a mark."""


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
