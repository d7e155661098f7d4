from abc import abstractmethod
from collections.abc import Sequence

from dsh_attachments._uploads import FileRef, Upload
from dsh_kernel import Service
from dsh_llm import ImageRef


class Attachments(Service):
    """Equal content gets an equal id. A reference is returned only once its bytes are durable.

    Every method raises `AttachmentError`.
    """

    @abstractmethod
    async def save_images(self, uploads: Sequence[Upload]) -> Sequence[ImageRef]:
        """The images of one message, made fit for any model. If one is bad, none is stored.

        Each is turned upright, loses its metadata and all but its first frame, and is shrunk if it
        is large. One that needs none of this keeps its bytes. A store that cannot convert may
        keep a large one that models take, and raises `IMAGE_NEEDS_CONVERSION` for the others.
        """

    async def save_image(self, upload: Upload) -> ImageRef:
        (image,) = await self.save_images([upload])
        return image

    @abstractmethod
    async def save_file(self, upload: Upload) -> FileRef:
        """Any bytes, as they are."""

    @abstractmethod
    async def read(self, attachment_id: str) -> bytes:
        """Bytes that no longer match their id raise `ATTACHMENT_CORRUPT`."""

    def host_path(self, attachment_id: str) -> str | None:
        """The file on the harness's machine, if there is one.

        The agent's world may be elsewhere: ask `FileSystem.process_path_from_host_path`.
        """
        return None
