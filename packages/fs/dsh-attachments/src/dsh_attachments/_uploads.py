import binascii
from typing import NamedTuple

from dsh_kernel import DshError

MAX_BYTES = 20 << 20
"""For one image or file."""
MAX_IMAGES = 20
"""For one message."""

_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "png",
    b"\xff\xd8\xff": "jpeg",
    b"GIF87a": "gif",
    b"GIF89a": "gif",
}


class AttachmentError(DshError):
    """The codes are listed in this package's README."""


class Upload(NamedTuple):
    """Bytes that nobody has checked yet."""

    data: bytes
    name: str | None = None
    """For people and models to read. It is never used as a path."""
    media_type: str | None = None
    """What the sender claims. An image of another type is refused."""

    @classmethod
    def from_base64(
        cls, text: str, name: str | None = None, media_type: str | None = None
    ) -> "Upload":
        """Line breaks and missing padding are forgiven."""
        label = name or "The image"
        if len(text) > MAX_BYTES * 1.4:
            message = f"{label} is over {MAX_BYTES >> 20} MiB. Send a smaller one."
            raise AttachmentError("IMAGE_TOO_LARGE", message)
        packed = "".join(text.split())
        try:
            data = binascii.a2b_base64(packed + "=" * (-len(packed) % 4), strict_mode=True)
        except ValueError:
            message = f"{label} is not valid base64. Encode it again, with no data: prefix."
            raise AttachmentError("INVALID_IMAGE_BASE64", message) from None
        return cls(data, name, media_type)


class FileRef(NamedTuple):
    attachment_id: str
    size: int
    name: str | None = None


def image_type(data: bytes) -> str | None:
    """The media type that the first bytes announce, if models take that type."""
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    return next(
        (f"image/{kind}" for start, kind in _SIGNATURES.items() if data.startswith(start)), None
    )
