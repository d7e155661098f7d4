"""What every attachment store promises. Give the suite a `store` fixture."""

import struct
import zlib

import pytest

from dsh_attachments import MAX_BYTES, MAX_IMAGES, AttachmentError, Attachments, Upload


def png(width: int = 3, height: int = 2, *, shade: int = 0, rows: int | None = None) -> bytes:
    """A grey image. With fewer `rows` than its height, only its header is large."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    pixels = (b"\0" + bytes([shade]) * width) * (height if rows is None else rows)
    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(pixels), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


@pytest.mark.anyio
class AttachmentsSuite:
    @pytest.fixture
    def store(self) -> Attachments:
        raise NotImplementedError("Give the suite a `store` fixture")

    async def test_a_clean_image_keeps_its_bytes(self, store: Attachments) -> None:
        image = await store.save_image(Upload(png(), "a.png"))
        assert (image.media_type, image.width, image.height) == ("image/png", 3, 2)
        assert (image.name, image.bytes) == ("a.png", len(png()))
        assert await store.read(image.attachment_id) == png()

    async def test_the_id_follows_the_content_alone(self, store: Attachments) -> None:
        uploads = [Upload(png(), "a"), Upload(png(), "b"), Upload(png(shade=9), "a")]
        first, same, other = (each.attachment_id for each in await store.save_images(uploads))
        assert first == same != other

    async def test_a_large_image_is_shrunk_in_proportion(self, store: Attachments) -> None:
        image = await store.save_image(Upload(png(4000, 2000)))
        assert 2000 * 2000 < image.width * image.height <= 2048 * 2048
        assert image.width // image.height == 2

    async def test_a_file_is_kept_as_it_is(self, store: Attachments) -> None:
        file = await store.save_file(Upload(b"\0\xff\r\n", "a.bin"))
        assert (await store.read(file.attachment_id), file.size) == (b"\0\xff\r\n", 4)

    async def test_bad_images_are_refused(self, store: Attachments) -> None:
        batches = {
            "UNSUPPORTED_IMAGE_TYPE": [Upload(b"<svg/>")],
            "INVALID_IMAGE": [Upload(png()), Upload(png(300, 300)[:60])],
            "IMAGE_TYPE_MISMATCH": [Upload(png(), media_type="image/jpeg")],
            "IMAGE_TOO_LARGE": [Upload(png() + bytes(MAX_BYTES))],
            "IMAGE_DIMENSION_TOO_LARGE": [Upload(png(100_000, 100_000, rows=1))],
            "IMAGE_TOO_MANY_PIXELS": [Upload(png(8100, 8100, rows=1))],
            "TOO_MANY_IMAGES": [Upload(png())] * (MAX_IMAGES + 1),
        }
        for code, uploads in batches.items():
            with pytest.raises(AttachmentError) as caught:
                await store.save_images(uploads)
            assert caught.value.code == code

    async def test_only_a_stored_id_can_be_read(self, store: Attachments) -> None:
        ids = {"INVALID_ATTACHMENT_REF": "../x", "ATTACHMENT_NOT_FOUND": "sha256:" + "0" * 64}
        for code, attachment_id in ids.items():
            with pytest.raises(AttachmentError) as caught:
                await store.read(attachment_id)
            assert caught.value.code == code
