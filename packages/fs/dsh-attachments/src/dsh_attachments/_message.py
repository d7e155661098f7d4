"""A user's words and files as one message, the same in every interface."""

from collections.abc import Callable, Sequence

from dsh_attachments._service import Attachments
from dsh_attachments._uploads import AttachmentError, Upload, image_type
from dsh_kernel import UNICODE, decode_text, well_formed
from dsh_llm import Block, Image, Message, Source, Text

Locate = Callable[[str], str | None]
"""`FileSystem.process_path_from_host_path` of the agent's world."""

_MAX_QUOTED_BYTES = 100_000
_ATTACHED = "\nAttached: "
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif")


async def message_with(
    text: str, uploads: Sequence[Upload], store: Attachments, locate: Locate | None = None
) -> Message:
    """Images are shown, and short texts are quoted. Of other files the model is told the path."""
    images = iter(await store.save_images([each for each in uploads if _is_image(each)]))
    blocks: list[Block] = [Text(text=text)] if text else []
    for upload in uploads:
        if _is_image(upload):
            blocks.append(Image(attachment=next(images)))
        else:
            blocks.append(Text(text=well_formed(await _describe(upload, store, locate))))
    return Message(role="user", content=tuple(blocks), source=Source(kind="user"))


def parts_of(message: Message) -> tuple[str, list[tuple[str, str]]]:
    """What the person wrote, and the heading and quoted text of each file that is no image."""
    typed, files = [], []
    for text in (block.text for block in message.content if isinstance(block, Text)):
        if text.startswith(_ATTACHED):
            heading, _, quoted = text.removeprefix(_ATTACHED).partition("\n<content>\n")
            files.append((heading, quoted.removesuffix("\n</content>")))
        else:
            typed.append(text)
    return "".join(typed), files


def with_words(message: Message, text: str) -> Message:
    """A new message with the same attachments."""
    kept = (b for b in message.content if not isinstance(b, Text) or b.text.startswith(_ATTACHED))
    words = [Text(text=text)] if text else []
    return Message(role="user", content=(*words, *kept), source=message.source)


def _is_image(upload: Upload) -> bool:
    """What only claims to be an image counts, so that it is refused as a broken one."""
    is_named_so = (upload.name or "").lower().endswith(_IMAGE_SUFFIXES)
    return is_named_so or (upload.media_type or image_type(upload.data) or "").startswith("image/")


async def _describe(upload: Upload, store: Attachments, locate: Locate | None) -> str:
    name = upload.name or "a file"
    if (text := _short_text(upload.data)) is not None:
        return f"{_ATTACHED}{name}\n<content>\n{text}\n</content>"
    file = await store.save_file(upload)
    host_path = store.host_path(file.attachment_id)
    if path := host_path and locate and locate(host_path):
        return f"{_ATTACHED}{name}, {file.size:,} bytes, stored at {path}"
    message = (
        f"{name} is neither an image nor a short text, and the agent cannot reach this machine's "
        "files. Copy it to the workspace, and name it in the task."
    )
    raise AttachmentError("ATTACHMENT_UNREACHABLE", message)


def _short_text(data: bytes) -> str | None:
    """No encoding is guessed at here. The file tools read the older ones."""
    if len(data) > _MAX_QUOTED_BYTES:
        return None
    try:
        text = decode_text(data, UNICODE)
    except UnicodeError:
        return None
    return None if "\0" in text else text
