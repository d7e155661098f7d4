"""Checks an image, and rewrites it in a form that every model takes."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO
from typing import NamedTuple

from PIL import GifImagePlugin, Image, ImageOps, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from dsh_attachments import MAX_BYTES, AttachmentError, Upload, image_type

_MAX_SIDE, _MAX_PIXELS = 8192, 64_000_000
_KEPT_SIDE, _KEPT_PIXELS = 8000, 2048 * 2048
_KEPT_BYTES = 3_750_000
"""Five million in base64, which is the least that a vendor takes."""

# Not `Image.open`: it tries other decoders, and warns of a size that is refused here anyway.
_DECODERS: dict[str, Callable[[BytesIO], Image.Image]] = {
    "image/png": PngImagePlugin.PngImageFile,
    "image/jpeg": JpegImagePlugin.JpegImageFile,
    "image/webp": WebPImagePlugin.WebPImageFile,
    "image/gif": GifImagePlugin.GifImageFile,
}
_HARMLESS_INFO = {"dpi", "gamma", "srgb", "aspect", "background", "loop", "duration", "timestamp"}


class Picture(NamedTuple):
    data: bytes
    media_type: str
    width: int
    height: int


def normalise(upload: Upload) -> Picture:
    label = upload.name or "The image"
    media_type = _checked_type(upload, label)
    try:
        with _DECODERS[media_type](BytesIO(upload.data)) as image:
            _check_size(image, label)
            image.load()
            if len(upload.data) <= _KEPT_BYTES and _is_clean(image):
                return Picture(upload.data, media_type, *image.size)
            tries = _encodings(_in_srgb(_upright(image)), is_photo=media_type == "image/jpeg")
            return next(picture for picture in tries if len(picture.data) <= _KEPT_BYTES)
    except AttachmentError:
        raise
    except Exception as error:  # Decoders raise errors of every kind.
        message = f"{label} is damaged or cut off ({error}). Save it again."
        raise AttachmentError("INVALID_IMAGE", message) from None


def _checked_type(upload: Upload, label: str) -> str:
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


def _check_size(image: Image.Image, label: str) -> None:
    """From the header, before any pixel is decoded."""
    size = f"{label} is {image.width}x{image.height}"
    if max(image.size) > _MAX_SIDE:
        message = f"{size}, over {_MAX_SIDE} pixels a side. Shrink or crop it."
        raise AttachmentError("IMAGE_DIMENSION_TOO_LARGE", message)
    if image.width * image.height > _MAX_PIXELS:
        message = f"{size}, over {_MAX_PIXELS:,} pixels. Shrink or crop it."
        raise AttachmentError("IMAGE_TOO_MANY_PIXELS", message)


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
    return min(1, by_area, _KEPT_SIDE / max(image.size))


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
