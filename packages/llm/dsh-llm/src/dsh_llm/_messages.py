"""A conversation, in a form that belongs to no vendor. Session logs store these as they are.

A block's `state` is JSON that the vendor attached to it and wants back. Like a signature, it is
valid only for the provider and model in the message's `source`.
"""

import os
from typing import Annotated, Literal, Self

from pydantic import Field

from dsh_kernel import Value


class Text(Value):
    type: Literal["text"] = "text"
    text: str
    state: str | None = None


class Reasoning(Value):
    type: Literal["reasoning"] = "reasoning"
    text: str
    signature: str | None = None
    """Valid only for the provider and model in the message's `source`."""
    redacted: str | None = None
    """Reasoning that the vendor sent only in encrypted form."""
    state: str | None = None
    bound_to: str | None = None
    """A digest of the request that this answered. A vendor may refuse it after any other."""

    @property
    def is_sealed(self) -> bool:
        """Whether it holds something that only its vendor can read."""
        return bool(self.signature or self.redacted or self.state)


class ToolCall(Value):
    type: Literal["tool-call"] = "tool-call"
    id: str = Field(min_length=1)
    name: str = Field(min_length=1)
    arguments: str
    """Exactly what the model wrote, which may not be JSON."""
    state: str | None = None


class ImageRef(Value):
    attachment_id: str
    media_type: str
    bytes: int
    width: int
    height: int
    name: str | None = None

    @property
    def label(self) -> str:
        return f"{self.name or self.media_type}, {self.width}x{self.height}"


class Image(Value):
    type: Literal["image"] = "image"
    attachment: ImageRef


Block = Annotated[Text | Reasoning | ToolCall | Image, Field(discriminator="type")]


class Source(Value):
    """Who wrote a message."""

    kind: Literal["user", "model", "tool", "plugin"]
    name: str | None = None
    """The tool, or the plugin."""
    provider: str | None = None
    model: str | None = None


class Message(Value):
    id: str = Field(default_factory=lambda: os.urandom(8).hex())
    """Names this exact content: a changed message gets a new id, so adapters may cache by it."""
    role: Literal["system", "user", "assistant", "tool"]
    content: tuple[Block, ...]
    source: Source
    tool_call_id: str | None = None
    is_error: bool | None = None

    @classmethod
    def from_user(cls, text: str) -> Self:
        return cls(role="user", content=(Text(text=text),), source=Source(kind="user"))

    @classmethod
    def from_plugin(cls, name: str, text: str) -> Self:
        """Context that the harness adds. The model reads it in the user's role."""
        return cls(role="user", content=(Text(text=text),), source=Source(kind="plugin", name=name))

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.content if isinstance(block, Text))

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [block for block in self.content if isinstance(block, ToolCall)]
