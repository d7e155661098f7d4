"""What the editor sends, as texts and images for the model."""

from urllib.parse import urlsplit
from urllib.request import url2pathname

from acp import schema

from dsh_attachments import Upload
from dsh_stdio_server import invalid


def parts_of(request: schema.PromptRequest) -> list[str | Upload]:
    """A mention stays where it was typed. What it embeds follows the user's own words."""
    words: list[str] = []
    embedded: list[str | Upload] = []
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
            case schema.ImageContentBlock(data=data, mime_type=media_type):
                embedded.append(Upload.from_base64(data, media_type=media_type))
            case _:
                raise invalid("dsh takes no audio or binary files here. Name the file instead.")
    return ["".join(words), *embedded]


def _mention(uri: str) -> str:
    """A local file by its path, which the tools take."""
    if not uri.startswith("file:///"):
        return f"`{uri}`"
    parts = urlsplit(uri)
    lines = f" ({parts.fragment})" if parts.fragment else ""
    return f"`{url2pathname(parts.path)}`{lines}"
