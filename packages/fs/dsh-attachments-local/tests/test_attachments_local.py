import base64
import random
from io import BytesIO
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from dsh_attachments import AttachmentError, Attachments, Upload, message_with
from dsh_attachments_local import attachments_local
from dsh_attachments_local._images import normalise
from dsh_kernel import Mount, open_scope, provider
from dsh_launch import Launch
from dsh_testing.suites.attachments import AttachmentsSuite, png


@pytest.fixture
async def store(tmp_path):
    @provider(Launch)
    async def launch():
        yield Launch(tmp_path / "home", tmp_path)

    async with open_scope(Mount("launch", launch), Mount("store", attachments_local)) as scope:
        yield scope.get(Attachments)


class TestLocal(AttachmentsSuite):
    @pytest.fixture
    def store(self, store):
        return store


def saved(image, kind, **options):
    image.save(buffer := BytesIO(), kind, **options)
    return buffer.getvalue()


def normalised(data):
    return Image.open(BytesIO(normalise(Upload(data)).data))


async def code_of(awaitable):
    with pytest.raises(AttachmentError) as caught:
        await awaitable
    return caught.value.code


@pytest.mark.parametrize("kind", ["jpeg", "png", "webp"])
def test_a_photo_is_turned_upright_and_loses_its_metadata(kind):
    exif = Image.Exif()
    exif[0x0112], exif[0x010E] = 6, "where I live"
    picture = normalise(Upload(saved(Image.new("RGB", (40, 20)), kind, exif=exif)))
    assert (picture.width, picture.height) == (20, 40)
    assert b"where I live" not in picture.data


def test_colours_survive_every_mode():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red, blue = Image.new("RGB", (8, 8), "red"), Image.new("RGB", (8, 8), "blue")
    cases = [
        (saved(Image.new("I;16", (8, 8), 128 * 257), "png"), (128, 128, 128)),
        (saved(red.convert("CMYK"), "jpeg"), (255, 0, 0)),
        (saved(red, "png", icc_profile=profile), (255, 0, 0)),
        (saved(red, "png", icc_profile=b"not a profile"), (255, 0, 0)),
        (saved(red.convert("P"), "png", transparency=15), (255, 0, 0, 0)),
        *(
            (saved(red, kind, save_all=True, append_images=[blue]), (255, 0, 0))
            for kind in ("gif", "png", "webp")
        ),
    ]
    for data, colour in cases:
        image = normalised(data)
        assert image.getpixel((4, 4)) == pytest.approx(colour, abs=4)
        assert not getattr(image, "is_animated", False)


def test_noise_loses_quality_before_size():
    noise = Image.frombytes("RGB", (1200, 1200), random.Random(0).randbytes(1200 * 1200 * 3))
    image = normalised(saved(noise, "png", compress_level=0))
    assert (image.format, image.size) == ("JPEG", (1200, 1200))


@given(st.sampled_from(["png", "jpeg", "gif", "webp"]), st.integers(0, 400), st.binary(max_size=4))
def test_damage_gives_an_image_or_a_refusal(kind, at, junk):
    data = saved(Image.linear_gradient("L").resize((16, 16)), kind)
    at %= len(data)
    try:
        image = normalised(data[:at] + junk + data[at + 4 :])
    except AttachmentError:
        return
    assert image.convert("RGB").width > 0


async def test_one_bad_image_stores_none(store, tmp_path):
    assert await code_of(store.save_images([Upload(png()), Upload(png()[:30])])) == "INVALID_IMAGE"
    assert not (tmp_path / "home").exists()


async def test_files_are_private_and_damage_is_noticed_and_repaired(store):
    image = await store.save_image(Upload(png(), "C:\\Users\\me\\a\x1b.png"))
    path = Path(store.host_path(image.attachment_id))
    assert image.name == "a.png"
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    path.write_bytes(b"x")
    assert await code_of(store.read(image.attachment_id)) == "ATTACHMENT_CORRUPT"
    await store.save_image(Upload(png()))
    assert await store.read(image.attachment_id) == png()


async def test_a_home_that_cannot_be_written_is_reported(store, tmp_path):
    (tmp_path / "home").write_text("a file")
    assert await code_of(store.save_file(Upload(b"x"))) == "ATTACHMENT_WRITE_FAILED"


async def test_a_message_shows_quotes_or_points_at_each_file(store):
    uploads = [Upload("é".encode("utf-16"), "a.txt"), Upload(png(), "shot"), Upload(b"\0", "a.bin")]
    message = await message_with("Look", uploads, store, lambda _: "/mnt/there")
    assert [block.type for block in message.content] == ["text", "text", "image", "text"]
    assert "<content>\né\n</content>" in message.text
    assert message.text.endswith("stored at /mnt/there")
    elsewhere = message_with("Look", uploads, store, lambda _: None)
    assert await code_of(elsewhere) == "ATTACHMENT_UNREACHABLE"


def test_base64_may_be_wrapped_but_not_damaged():
    assert Upload.from_base64(base64.encodebytes(png()).decode().rstrip("=\n")).data == png()
    with pytest.raises(AttachmentError, match="base64"):
        Upload.from_base64("data:image/png;base64,AAAA")
