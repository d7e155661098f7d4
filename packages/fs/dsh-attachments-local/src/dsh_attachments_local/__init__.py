"""Keeps attachments under `$DSH_HOME/attachments`, each in a file named by its hash."""

from collections.abc import AsyncIterator, Sequence
from importlib.util import find_spec

import anyio
from anyio import to_thread
from typing_extensions import override

from dsh_attachments import MAX_BYTES, MAX_IMAGES, AttachmentError, Attachments, FileRef, Upload
from dsh_attachments_local._blobs import Blobs
from dsh_kernel import provider, well_formed
from dsh_launch import Launch
from dsh_llm import ImageRef

__all__ = ["attachments_local"]

_MAX_BATCH_BYTES = 200 << 20


class LocalAttachments(Attachments):
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._converting = anyio.CapacityLimiter(2)  # The largest image takes 256 MB to decode.

    @override
    async def save_images(self, uploads: Sequence[Upload]) -> Sequence[ImageRef]:
        if len(uploads) > MAX_IMAGES:
            message = f"One message takes {MAX_IMAGES} images, not {len(uploads)}. Send fewer."
            raise AttachmentError("TOO_MANY_IMAGES", message)
        if sum(len(upload.data) for upload in uploads) > _MAX_BATCH_BYTES:
            message = f"The images are over {_MAX_BATCH_BYTES >> 20} MiB in all. Send fewer."
            raise AttachmentError("IMAGES_TOO_LARGE", message)
        if not uploads:
            return []
        return await to_thread.run_sync(
            self._convert_and_store, uploads, limiter=self._converting, abandon_on_cancel=True
        )

    @override
    async def save_file(self, upload: Upload) -> FileRef:
        if len(upload.data) > MAX_BYTES:
            message = f"is over {MAX_BYTES >> 20} MiB. Put it in the workspace, and name it."
            raise AttachmentError("FILE_TOO_LARGE", f"{_name(upload) or 'The file'} {message}")
        attachment_id = await to_thread.run_sync(self._blobs.put, upload.data)
        return FileRef(attachment_id, len(upload.data), _name(upload))

    @override
    async def read(self, attachment_id: str) -> bytes:
        return await to_thread.run_sync(self._blobs.get, attachment_id)

    @override
    def host_path(self, attachment_id: str) -> str:
        return str(self._blobs.path(attachment_id))

    def _convert_and_store(self, uploads: Sequence[Upload]) -> list[ImageRef]:
        if find_spec("PIL"):
            from dsh_attachments_local._images import normalise
        else:
            from dsh_attachments_local._undecoded import normalise

        named = [upload._replace(name=_name(upload)) for upload in uploads]
        pictures = [normalise(upload) for upload in named]
        return [
            ImageRef(
                attachment_id=self._blobs.put(picture.data),
                media_type=picture.media_type,
                bytes=len(picture.data),
                width=picture.width,
                height=picture.height,
                name=upload.name,
            )
            for upload, picture in zip(named, pictures, strict=True)
        ]


def _name(upload: Upload) -> str | None:
    """Without the folders of the sender's machine."""
    last = well_formed(upload.name or "").replace("\\", "/").rpartition("/")[2]
    return "".join(filter(str.isprintable, last))[:200] or None


@provider(Attachments)
async def attachments_local(launch: Launch) -> AsyncIterator[Attachments]:
    yield LocalAttachments(Blobs(launch.home / "attachments"))
