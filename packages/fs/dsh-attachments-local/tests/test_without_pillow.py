"""The store as the default install has it. Pillow only makes the samples and judges the results."""

import random
import sys
from contextlib import suppress
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dsh_attachments import AttachmentError, Upload
from dsh_attachments_local import LocalAttachments
from dsh_attachments_local._blobs import Blobs
from dsh_attachments_local._undecoded import normalise
from dsh_testing.suites.attachments import AttachmentsSuite, png

SECRET = b"where I live"
ANIMATED = {"save_all": True, "append_images": [Image.new("RGB", (41, 23), "blue")]}
KINDS = [
    ("png", "RGBA", {}),
    ("png", "P", {"transparency": 3}),
    ("png", "RGB", ANIMATED),
    ("jpeg", "RGB", {"restart_marker_blocks": 1}),
    ("jpeg", "L", {"progressive": True}),
    ("jpeg", "RGB", {"keep_rgb": True}),
    ("gif", "P", {"transparency": 3}),
    ("gif", "RGB", ANIMATED),
    ("webp", "RGB", {}),
    ("webp", "RGBA", {}),
    ("webp", "RGBA", {"lossless": True}),
]


def sample(kind, mode="RGB", options=None, orientation=1):
    noise = Image.frombytes("RGBA", (41, 23), random.Random(0).randbytes(41 * 23 * 4))
    exif = Image.Exif()
    exif[0x0112], exif[0x010E] = orientation, SECRET.decode()
    metadata = {"exif": exif, "comment": SECRET, "xmp": SECRET, "icc_profile": SECRET}
    noise.convert("RGB" if mode == "P" else mode).convert(mode).save(
        buffer := BytesIO(), kind, **metadata, **(options or {})
    )
    return buffer.getvalue()


def refusal(data):
    with pytest.raises(AttachmentError) as caught:
        normalise(Upload(data))
    return caught.value


class TestWithoutPillow(AttachmentsSuite):
    @pytest.fixture
    def store(self, tmp_path, monkeypatch):
        monkeypatch.setitem(sys.modules, "PIL", None)
        return LocalAttachments(Blobs(tmp_path / "store"))

    async def test_a_large_image_is_shrunk_in_proportion(self, store):
        """Here the vendor shrinks it."""
        assert (await store.save_image(Upload(png(4000, 2000)))).width == 4000


@pytest.mark.parametrize(("kind", "mode", "options"), KINDS)
def test_the_pixels_stay_and_the_metadata_goes(kind, mode, options):
    data = sample(kind, mode, options)
    assert SECRET in data
    picture = normalise(Upload(data + SECRET))
    before, after = (Image.open(BytesIO(each)) for each in (data, picture.data))
    assert after.convert("RGBA").tobytes() == before.convert("RGBA").tobytes()
    assert picture[1:] == (f"image/{kind}", 41, 23)
    assert not getattr(after, "is_animated", False)
    assert SECRET not in picture.data
    assert not {"exif", "icc_profile", "xmp", "comment"} & set(after.info)
    assert normalise(Upload(picture.data)) == picture
    for length in range(12, len(picture.data) - 1, 7):
        assert refusal(picture.data[:length]).code == "INVALID_IMAGE"


def test_what_needs_a_decoder_names_the_extra():
    Image.new("RGB", (1200, 1200)).save(heavy := BytesIO(), "png", compress_level=0)
    for data, why in [
        (heavy.getvalue(), "3,750,000 bytes"),
        (png(8100, 1), "8000 pixels"),
        (sample("jpeg", "CMYK"), "CMYK"),
        (sample("webp", "RGB", ANIMATED), "animated"),
        *((sample(kind, orientation=6), "turned") for kind in ("jpeg", "png", "webp")),
    ]:
        error = refusal(data)
        assert error.code == "IMAGE_NEEDS_CONVERSION"
        assert why in str(error)
        assert "`images`" in str(error)


def test_endless_empty_parts_are_refused():
    assert "parts" in str(refusal(b"\xff\xd8" + b"\xff\xfe\0\2" * 300_000))


@given(st.sampled_from(KINDS), st.integers(0, 400), st.binary(max_size=4))
def test_damage_gives_an_image_or_a_refusal(kind, at, junk):
    data = sample(*kind)
    with suppress(AttachmentError):
        picture = normalise(Upload(data[:at] + junk + data[at + 4 :]))
        assert normalise(Upload(picture.data)) == picture
