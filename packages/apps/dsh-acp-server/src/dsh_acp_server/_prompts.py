"""What the editor sends, as a message for the model."""

from urllib.parse import urlsplit
from urllib.request import url2pathname

from acp import schema

from dsh_kernel import well_formed
from dsh_llm import Message, Source, Text
from dsh_stdio_server import invalid


def message_of(request: schema.PromptRequest) -> Message:
    """A mention stays where it was typed. What it embeds follows the user's own words."""
    words: list[str] = []
    embedded: list[str] = []
    for block in request.prompt:
        match block:
            case schema.TextContentBlock(text=text):
                words.append(text)
            case schema.ResourceContentBlock(uri=uri):
                words.append(_mention(uri))
            case schema.EmbeddedResourceContentBlock(
                resource=schema.TextResourceContents(uri=uri, text=text)
            ):
                words.append(_mention(uri))
                embedded.append(f"\n\nThe editor's text of {_mention(uri)}:\n{text}")
            case _:
                raise invalid("dsh takes text and text files here, not images, audio or binaries.")
    if not (typed := "".join(words)).strip():
        raise invalid("The prompt is empty. Say what the agent should do.")
    content = tuple(Text(text=well_formed(text)) for text in (typed, *embedded))
    return Message(role="user", content=content, source=Source(kind="user"))


def _mention(uri: str) -> str:
    """A local file by its path, which the tools take."""
    if not uri.startswith("file:///"):
        return f"`{uri}`"
    parts = urlsplit(uri)
    lines = f" ({parts.fragment})" if parts.fragment else ""
    return f"`{url2pathname(parts.path)}`{lines}"
