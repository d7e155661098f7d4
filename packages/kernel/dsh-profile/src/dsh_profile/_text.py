import codecs
from collections.abc import Iterable

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode_text(data: bytes) -> str:
    """A file as editors save it: Unicode with or without a BOM, or else Windows-1252."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def suggestion(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    names = sorted(known)
    if close := get_close_matches(word[:200], names, 1):
        return f'Did you mean "{close[0]}"?'
    return f"The choices are: {', '.join(names)}." if names else "It takes none."
