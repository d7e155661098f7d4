"""Gives each request the pixels of its images, or words in their place. The log is not changed."""

import re
from collections import deque
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from pydantic import Field

from dsh_agent import REQUEST_ERROR, FailedRequest
from dsh_attachments import AttachmentError, Attachments
from dsh_fs import FileSystem
from dsh_kernel import Config, Events, Next, plugin
from dsh_launch import NOTICE
from dsh_llm import LLM_STREAM, CallConfig, Image, ImageRef, Llm, Message, Reply, Streaming, Text

__all__ = ["ImagesConfig", "llm_images"]

_ABOUT_IMAGES = r"(?i)image|multi-?modal|\bvision\b"
_NOT_ABOUT_CONTENT = (None, 401, 402, 403, 408, 429, 502, 503, 504, 529)


class ImagesConfig(Config):
    max_images: int = Field(default=20, ge=1)
    """For one request. Past it, the older half become text."""
    max_bytes: int = Field(default=15_000_000, ge=1)
    """Likewise, for the size of its images."""


class Illustrator:
    def __init__(
        self,
        config: ImagesConfig,
        llm: Llm,
        store: Attachments,
        fs: FileSystem | None,
        events: Events,
    ) -> None:
        self._config = config
        self._llm = llm
        self._store = store
        self._fs = fs
        self._events = events
        self._tried: set[str] = set()
        self._blind: set[str] = set()
        """The models that were sent images, and those that refused them."""
        self._said: set[str] = set()
        self._pixels: dict[str, bytes] = {}
        """Those of the latest request, which the next one most likely repeats."""
        self._without_images: Sequence[Message] = ()
        """The latest such request's messages, which need no second look."""

    async def stream(self, call: Streaming, rest: Next[Streaming, Reply]) -> Reply:
        request, route = call.request, call.request.config.route
        start = len(self._without_images) if request.continues(self._without_images) else 0
        messages = request.messages[start:]
        images = [b.attachment for m in messages for b in m.content if type(b) is Image]
        if not images:
            self._without_images = tuple(request.messages)
            return await rest(call)
        if self._can_see(request.config) is False:
            self._say_once(f"{route} takes no images. It is told only their names.")
            return await rest(self._showing(call, {}))
        self._tried.add(route)
        return await rest(self._showing(call, await self._load(_newest(images, self._config))))

    async def after_failure(self, failed: FailedRequest, rest: Next[FailedRequest, bool]) -> bool:
        """Or else one image would fail every later request of its session."""
        failure, route = failed.failures[-1], failed.config.route
        is_about_images = re.search(_ABOUT_IMAGES, failure.message)
        is_refusal = is_about_images and failure.status not in _NOT_ABOUT_CONTENT
        if is_refusal and route in self._tried and self._can_see(failed.config) is None:
            self._blind.add(route)
            self._say_once(f"Leaving out images, after: {failure.message}")
            return True
        return await rest(failed)

    def _can_see(self, config: CallConfig) -> bool | None:
        if config.route in self._blind:
            return False
        return self._llm.model_info(config).takes_images

    async def _load(self, images: Sequence[ImageRef]) -> dict[str, bytes]:
        known, pixels = self._pixels, {}
        for key in dict.fromkeys(image.attachment_id for image in images):
            try:
                pixels[key] = known.get(key) or await self._store.read(key)
            except AttachmentError as error:
                self._say_once(str(error))
        self._pixels = pixels
        return pixels

    def _showing(self, call: Streaming, pixels: dict[str, bytes]) -> Streaming:
        messages = [self._within(message, pixels) for message in call.request.messages]
        return replace(call, request=replace(call.request, messages=messages, images=pixels))

    def _within(self, message: Message, pixels: dict[str, bytes]) -> Message:
        words = {
            index: self._in_place_of(block.attachment)
            for index, block in enumerate(message.content)
            if type(block) is Image and block.attachment.attachment_id not in pixels
        }
        if not words:
            return message
        content = tuple(words.get(index, block) for index, block in enumerate(message.content))
        return message.model_copy(update={"id": f"{message.id}{list(words)}", "content": content})

    def _in_place_of(self, image: ImageRef) -> Text:
        try:
            host_path = self._store.host_path(image.attachment_id)
        except AttachmentError:
            host_path = None
        path = host_path and self._fs and self._fs.process_path_from_host_path(host_path)
        return Text(text=f"[image not shown: {image.label}{f', stored at {path}' if path else ''}]")

    def _say_once(self, notice: str) -> None:
        if notice not in self._said:
            self._said.add(notice)
            self._events.emit(NOTICE, notice)


def _newest(images: Sequence[ImageRef], limits: ImagesConfig) -> Sequence[ImageRef]:
    """Old ones go half at a time, because each change to the past empties the vendor's cache."""
    kept, size = deque[ImageRef](), 0
    for image in images:
        kept.append(image)
        size += image.bytes
        if len(kept) > limits.max_images or size > limits.max_bytes:
            while len(kept) > 1 and (
                len(kept) > limits.max_images / 2 or size > limits.max_bytes / 2
            ):
                size -= kept.popleft().bytes
    return kept


@plugin
async def llm_images(
    config: ImagesConfig, llm: Llm, store: Attachments, fs: FileSystem | None, events: Events
) -> AsyncIterator[None]:
    illustrator = Illustrator(config, llm, store, fs, events)
    with (
        events.around(LLM_STREAM, illustrator.stream),
        events.around(REQUEST_ERROR, illustrator.after_failure),
    ):
        yield
