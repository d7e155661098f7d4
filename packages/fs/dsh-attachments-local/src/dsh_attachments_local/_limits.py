"""Which images are taken at all, and how large a stored one may be."""

from typing import NamedTuple

from dsh_attachments import MAX_BYTES, AttachmentError, Upload, image_type

_MAX_SIDE, _MAX_PIXELS = 8192, 64_000_000
KEPT_SIDE = 8000
KEPT_BYTES = 3_750_000
"""Five million in base64, which is the least that a vendor takes."""


class Picture(NamedTuple):
    data: bytes
    media_type: str
    width: int
    height: int


def checked_type(upload: Upload, label: str) -> str:
    if len(upload.data) > MAX_BYTES:
        message = f"{label} is over {MAX_BYTES >> 20} MiB. Shrink or crop it."
        raise AttachmentError("IMAGE_TOO_LARGE", message)
    if not (media_type := image_type(upload.data)):
        message = f"{label} is not a PNG, JPEG, WebP or GIF image. Convert it to one of these."
        raise AttachmentError("UNSUPPORTED_IMAGE_TYPE", message)
    if (upload.media_type or media_type).lower().replace("/jpg", "/jpeg") != media_type:
        message = f"{label} is {media_type}, but was sent as another type. Send it as that."
        raise AttachmentError("IMAGE_TYPE_MISMATCH", message)
    return media_type


def check_size(width: int, height: int, label: str) -> None:
    """From the header, before any pixel is decoded."""
    size = f"{label} is {width}x{height}"
    if max(width, height) > _MAX_SIDE:
        message = f"{size}, over {_MAX_SIDE} pixels a side. Shrink or crop it."
        raise AttachmentError("IMAGE_DIMENSION_TOO_LARGE", message)
    if width * height > _MAX_PIXELS:
        message = f"{size}, over {_MAX_PIXELS:,} pixels. Shrink or crop it."
        raise AttachmentError("IMAGE_TOO_MANY_PIXELS", message)


def damaged(label: str, error: Exception) -> AttachmentError:
    message = f"{label} is damaged or cut off ({error}). Save it again."
    return AttachmentError("INVALID_IMAGE", message)
