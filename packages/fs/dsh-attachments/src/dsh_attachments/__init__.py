"""The attachment seam: images and files, stored by their content, so that logs hold references."""

from dsh_attachments._message import Locate, message_with, parts_of, with_words
from dsh_attachments._service import Attachments
from dsh_attachments._uploads import (
    MAX_BYTES,
    MAX_IMAGES,
    AttachmentError,
    FileRef,
    Upload,
    image_type,
)

__all__ = [
    "MAX_BYTES",
    "MAX_IMAGES",
    "AttachmentError",
    "Attachments",
    "FileRef",
    "Locate",
    "Upload",
    "image_type",
    "message_with",
    "parts_of",
    "with_words",
]
