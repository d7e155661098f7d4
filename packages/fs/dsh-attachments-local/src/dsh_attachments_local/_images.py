"""Checks an image, and rewrites it in a form that every model takes."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO

from PIL import GifImagePlugin, Image, ImageOps, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from dsh_attachments import AttachmentError, Upload
from dsh_attachments_local._limits import (
    KEPT_BYTES,
    KEPT_SIDE,
    Picture,
    check_size,
    checked_type,
    damaged,
)

_KEPT_PIXELS = 2048 * 2048

# Not `Image.open`: it tries other decoders, and warns of a size that is refused here anyway.
_DECODERS: dict[str, Callable[[BytesIO], Image.Image]] = {
    "image/png": PngImagePlugin.PngImageFile,
    "image/jpeg": JpegImagePlugin.JpegImageFile,
    "image/webp": WebPImagePlugin.WebPImageFile,
    "image/gif": GifImagePlugin.GifImageFile,
}
_HARMLESS_INFO = {"dpi", "gamma", "srgb", "aspect", "background", "loop", "duration", "timestamp"}


def normalise(upload: Upload) -> Picture:
    label = upload.name or "The image"
    media_type = checked_type(upload, label)
    try:
        with _DECODERS[media_type](BytesIO(upload.data)) as image:
            check_size(*image.size, label)
            image.load()
            if len(upload.data) <= KEPT_BYTES and _is_clean(image):
                return Picture(upload.data, media_type, *image.size)
            tries = _encodings(_in_srgb(_upright(image)), is_photo=media_type == "image/jpeg")
            return next(picture for picture in tries if len(picture.data) <= KEPT_BYTES)
    except AttachmentError:
        raise
    except Exception as error:  # Decoders raise errors of every kind.
        raise damaged(label, error) from None


def _is_clean(image: Image.Image) -> bool:
    segments = {name for name, _ in getattr(image, "applist", ())}
    return (
        image.mode in ("RGB", "RGBA", "L")
        and _scale_to_fit(image) == 1
        and not getattr(image, "is_animated", False)
        and segments <= {"APP0"}
        and all(key in _HARMLESS_INFO or str(key).startswith("jfif") for key in image.info)
    )


def _scale_to_fit(image: Image.Image) -> float:
    by_area = math.sqrt(_KEPT_PIXELS / (image.width * image.height))
    return min(1, by_area, KEPT_SIDE / max(image.size))


def _upright(image: Image.Image) -> Image.Image:
    with suppress(Exception):  # Damaged metadata is no reason to refuse good pixels.
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _in_srgb(image: Image.Image) -> Image.Image:
    """Eight bits a channel, and no metadata."""
    mode = "RGBA" if image.has_transparency_data else "RGB"
    if image.mode.startswith("I"):
        image = image.point(lambda level: level / 257).convert("L")
    elif image.mode in ("RGB", "RGBA", "CMYK") and (profile := image.info.get("icc_profile")):
        from PIL import ImageCms

        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            image = (
                ImageCms.profileToProfile(image, BytesIO(profile), srgb, outputMode=mode) or image
            )
    image = image.convert(mode)
    image.info.clear()
    if mode == "RGBA" and image.getchannel("A").getextrema() == (255, 255):
        return image.convert("RGB")
    return image


def _encodings(image: Image.Image, *, is_photo: bool) -> Iterator[Picture]:
    """Ever smaller. Quality goes before size, and text in a screenshot stays sharp if it can."""
    scale = _scale_to_fit(image)
    lossy = "webp" if image.mode == "RGBA" else "jpeg"
    ways = [("png", 100)] * (not is_photo) + [(lossy, quality) for quality in (85, 80, 75)]
    while True:
        size = max(1, int(image.width * scale)), max(1, int(image.height * scale))
        resized = image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)
        for kind, quality in ways:
            resized.save(buffer := BytesIO(), kind, quality=quality)
            yield Picture(buffer.getvalue(), f"image/{kind}", *size)
        scale *= 0.75
