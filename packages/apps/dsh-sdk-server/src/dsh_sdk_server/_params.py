"""What the client may send."""

from typing import Annotated, Literal

from pydantic import Field

from dsh_kernel import Value, well_formed
from dsh_llm import Message, Source, Text
from dsh_stdio_server import invalid


class Initialize(Value):
    cwd: str
    provider: str = Field(pattern="^[^/]+$")
    model: str = Field(min_length=1)
    reasoning_effort: str | None = None
    max_tokens: int | None = Field(default=None, ge=1, strict=True)


class Nothing(Value):
    pass


class InSession(Value):
    session_id: str = Field(min_length=1, max_length=200)


class SetDirectory(InSession):
    path: str = Field(min_length=1)


class _Image(Value):
    type: Literal["image"]


class Prompt(InSession):
    content_blocks: list[Annotated[Text | _Image, Field(discriminator="type")]]

    def message(self) -> Message:
        texts = [well_formed(each.text) for each in self.content_blocks if isinstance(each, Text)]
        if len(texts) < len(self.content_blocks):
            raise invalid("This server does not take images. Send text only.")
        if not (content := tuple(Text(text=text) for text in texts if text.strip())):
            raise invalid("The prompt is empty. Say what the agent should do.")
        return Message(role="user", content=content, source=Source(kind="user"))
