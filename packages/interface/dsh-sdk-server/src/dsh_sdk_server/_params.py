"""What the client may send."""

from typing import Annotated, Literal

from pydantic import Field

from dsh_attachments import Upload
from dsh_kernel import Value
from dsh_llm import Text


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
    data: str
    mime_type: str


class Prompt(InSession):
    content_blocks: list[Annotated[Text | _Image, Field(discriminator="type")]]

    def parts(self) -> list[str | Upload]:
        return [
            block.text
            if isinstance(block, Text)
            else Upload.from_base64(block.data, media_type=block.mime_type)
            for block in self.content_blocks
        ]
