"""Images without Pillow: the container is checked and loses its metadata, and the pixels stay.

Each reader keeps a list of known parts, so metadata of an unknown kind goes too.
"""

import re
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from dsh_attachments import AttachmentError, Upload
from dsh_attachments_local._limits import (
    KEPT_BYTES,
    KEPT_SIDE,
    Picture,
    check_size,
    checked_type,
    damaged,
)

_MAX_PARTS = 200_000
_PNG_PARTS = {b"IHDR", b"PLTE", b"tRNS", b"gAMA", b"cHRM", b"sRGB", b"pHYs", b"IDAT", b"IEND"}
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_EXIF = b"Exif\0\0"


class _Stripped(NamedTuple):
    data: bytes
    width: int
    height: int
    exif: bytes = b""
    obstacle: str | None = None
    """Why only a decoder can make it fit for a model."""


def normalise(upload: Upload) -> Picture:
    label = upload.name or "The image"
    media_type = checked_type(upload, label)
    try:
        image = _READERS[media_type](upload.data)
        _require(image.width and image.height, "it has no size")
    except ValueError as error:
        raise damaged(label, error) from None
    except (IndexError, struct.error):
        raise damaged(label, ValueError("it ends early")) from None
    check_size(image.width, image.height, label)
    if obstacle := _obstacle(image):
        message = (
            f"{label} {obstacle}, and converting it needs Pillow. "
            "Add the extra `images` with `dsh plugins add images`, or convert it yourself."
        )
        raise AttachmentError("IMAGE_NEEDS_CONVERSION", message)
    return Picture(image.data, media_type, image.width, image.height)


def _obstacle(image: _Stripped) -> str | None:
    if len(image.data) > KEPT_BYTES:
        return f"is over {KEPT_BYTES:,} bytes"
    if max(image.width, image.height) > KEPT_SIDE:
        return f"is over {KEPT_SIDE} pixels a side"
    return "is stored turned or mirrored" if _is_turned(image.exif) else image.obstacle


def _is_turned(exif: bytes) -> bool:
    tiff = exif.removeprefix(_EXIF)
    order = "<" if tiff.startswith(b"II") else ">"
    with suppress(struct.error):  # Damaged metadata is no reason to refuse good pixels.
        (start,) = struct.unpack_from(f"{order}I", tiff, 4)
        for number in range(struct.unpack_from(f"{order}H", tiff, start)[0]):
            tag, value = struct.unpack_from(f"{order}H6xH", tiff, start + 2 + 12 * number)
            if tag == 0x0112:
                return value in range(2, 9)
    return False


def _png(data: bytes) -> _Stripped:
    width, height = struct.unpack_from(">II", data, 16)
    kept, kinds, at, exif = [data[:8]], set(), 8, b""
    for _ in _parts():
        length, kind = struct.unpack_from(">I4s", data, at)
        (checksum,) = struct.unpack_from(">I", data, end := at + 8 + length)
        _require((kind == b"IHDR") == (at == 8), "its header is out of place")
        if kind in _PNG_PARTS:
            _require(zlib.crc32(data[at + 4 : end]) == checksum, "a checksum is wrong")
            kept.append(data[at : end + 4])
            kinds.add(kind)
        elif kind == b"eXIf":
            exif = data[at + 8 : end]
        if kind == b"IEND":
            break
        at = end + 4
    _require(b"IDAT" in kinds, "it has no pixels")
    return _Stripped(b"".join(kept), width, height, exif)


def _jpeg(data: bytes) -> _Stripped:
    kept, at, exif, has_scan = [data[:2]], 2, b"", False
    width, height, obstacle = 0, 0, None
    for _ in _parts():
        at = _next_marker(data, at)
        if (marker := data[at + 1]) == 0xD9:
            break
        (length,) = struct.unpack_from(">H", data, at + 2)
        body = data[at + 4 : (end := at + 2 + length)]
        if marker in _JPEG_FRAMES:
            depth, height, width, channels = struct.unpack_from(">BHHB", body)
            if marker > 0xC2 or depth != 8 or channels not in (1, 3):
                obstacle = "is CMYK, or another rare kind of JPEG"
        elif marker == 0xDA:
            end, has_scan = _next_marker(data, end), True
        elif marker == 0xE1 and body.startswith(_EXIF):
            exif = body
        # Of the application segments, only the bare JFIF and Adobe ones: they name the colours.
        if marker < 0xE0 or (marker, length) in ((0xE0, 16), (0xEE, 14)):
            kept.append(data[at:end])
        at = end
    _require(has_scan, "it has no pixels")
    return _Stripped(b"".join([*kept, b"\xff\xd9"]), width, height, exif, obstacle)


def _next_marker(data: bytes, at: int) -> int:
    if found := _JPEG_MARKER.search(data, at):
        return found.start()
    raise IndexError


def _gif(data: bytes) -> _Stripped:
    """Its first frame."""

    def palette(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    def after_blocks(at: int) -> int:
        while data[at]:
            at += data[at] + 1
        return at + 1

    width, height, flags = struct.unpack_from("<HHB", data, 6)
    header, control = data[: (at := 13 + palette(flags))], b""
    for _ in _parts():
        if data[at] != ord("!"):
            break
        end = after_blocks(at + 2)
        if data[at + 1] == 0xF9:  # It holds the transparent colour.
            control = data[at:end]
        at = end
    _require(data[at] == ord(","), "it has no pixels")
    end = after_blocks(at + 11 + palette(data[at + 9]))
    return _Stripped(header + control + data[at:end] + b";", width, height)


def _webp(data: bytes) -> _Stripped:
    chunks: dict[bytes, bytes] = {}
    at, end = 12, 8 + struct.unpack_from("<I", data, 4)[0]
    for _ in _parts():
        if at >= end:
            break
        kind, length = struct.unpack_from("<4sI", data, at)
        _require(at + 8 + length <= min(end, len(data)), "it ends early")
        chunks.setdefault(kind, data[at + 8 : at + 8 + length])
        at += 8 + length + length % 2
    if canvas := chunks.get(b"VP8X"):
        # Of its flags, only that for transparency is still true afterwards.
        chunks[b"VP8X"] = bytes([canvas[0] & 0x10]) + canvas[1:10]
    body = b"WEBP" + b"".join(
        struct.pack("<4sI", kind, len(chunk)) + chunk + bytes(len(chunk) % 2)
        for kind in (b"VP8X", b"ALPH", b"VP8 ", b"VP8L")
        if (chunk := chunks.get(kind))
    )
    stripped = struct.pack("<4sI", b"RIFF", len(body)) + body
    obstacle = "is animated" if b"ANMF" in chunks else None
    return _Stripped(stripped, *_webp_size(chunks), chunks.get(b"EXIF", b""), obstacle)


def _webp_size(chunks: dict[bytes, bytes]) -> tuple[int, int]:
    if lossy := chunks.get(b"VP8 "):
        width, height = struct.unpack_from("<HH", lossy, 6)
        return width & 0x3FFF, height & 0x3FFF
    if lossless := chunks.get(b"VP8L"):
        (bits,) = struct.unpack_from("<I", lossless, 1)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    _require(b"ANMF" in chunks and b"VP8X" in chunks, "it has no pixels")
    bits = int.from_bytes(chunks[b"VP8X"][4:], "little")
    return (bits & 0xFFFFFF) + 1, (bits >> 24) + 1


def _parts() -> Iterator[int]:
    yield from range(_MAX_PARTS)
    raise ValueError(f"it has over {_MAX_PARTS:,} parts")


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)


_READERS: dict[str, Callable[[bytes], _Stripped]] = {
    "image/png": _png,
    "image/jpeg": _jpeg,
    "image/gif": _gif,
    "image/webp": _webp,
}
