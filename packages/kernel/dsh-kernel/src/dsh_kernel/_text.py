"""Text at the edges: files that people saved, and strings that must be stored."""

from collections.abc import Sequence

UNICODE = ("utf_8", "utf_16", "utf_32")
"""The last two are read only after a byte order mark."""
_AS_EDITORS_SAVE = (*UNICODE, "cp1252", "latin_1")


def decode_text(data: bytes, encodings: Sequence[str] = _AS_EDITORS_SAVE) -> str:
    """A file as editors save it: Unicode, or else Windows-1252. Only other `encodings` can fail."""
    return data.decode(text_encoding(data, encodings)).removeprefix("\ufeff")


def text_encoding(data: bytes, encodings: Sequence[str] = _AS_EDITORS_SAVE) -> str:
    """The one of `encodings` that fits every byte. Raises `UnicodeError` if none does."""
    from charset_normalizer import from_bytes

    # No sample is judged for how much it looks like prose: that misreads short or odd UTF-8.
    match = from_bytes(
        data,
        cp_isolation=list(encodings),
        steps=1,
        chunk_size=1,
        threshold=float("inf"),
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise UnicodeError("the bytes are not text")
    return match.encoding


def well_formed(text: str) -> str:
    """Text that UTF-8 can encode: surrogate halves are joined, and lone ones become U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
