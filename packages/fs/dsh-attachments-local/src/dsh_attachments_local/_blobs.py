"""Files that are named by the hash of their bytes. Every call blocks."""

import hashlib
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from dsh_attachments import MAX_BYTES, AttachmentError


class Blobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, attachment_id: str) -> Path:
        if not re.fullmatch("sha256:[0-9a-f]{64}", attachment_id):
            message = f"{attachment_id[:80]!r} is not the id of an attachment."
            raise AttachmentError("INVALID_ATTACHMENT_REF", message)
        return self._folder / attachment_id.replace(":", "-")

    def get(self, attachment_id: str) -> bytes:
        path = self.path(attachment_id)
        try:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except FileNotFoundError:
            message = f"The attachment {path} is gone. Attach it again."
            raise AttachmentError("ATTACHMENT_NOT_FOUND", message) from None
        except OSError as error:
            message = f"Cannot read {path}: {error.strerror}."
            raise AttachmentError("ATTACHMENT_READ_FAILED", message) from None
        if _id_of(data) != attachment_id:
            message = f"The attachment {path} was changed or damaged. Attach it again."
            raise AttachmentError("ATTACHMENT_CORRUPT", message)
        return data

    def put(self, data: bytes) -> str:
        """It always writes, which also repairs a damaged copy."""
        attachment_id = _id_of(data)
        draft = self._folder / f".{os.urandom(8).hex()}.tmp"
        try:
            self._folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._folder.mkdir(0o700, exist_ok=True)
            with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path(attachment_id))
            _sync(self._folder)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            message = f"Cannot write in {self._folder}: {error.strerror}. Check its space and mode."
            raise AttachmentError("ATTACHMENT_WRITE_FAILED", message) from None
        return attachment_id


def _id_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _sync(folder: Path) -> None:
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
