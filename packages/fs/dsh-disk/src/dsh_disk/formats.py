"""How a file's bytes spell its text: byte order mark, encoding and line ending."""

from __future__ import annotations

import codecs
import io
import re
from typing import BinaryIO, NamedTuple

from dsh_disk._legacy import guess_encoding
from dsh_portable.errors import HostError

SAMPLE_BYTES = 1 << 20

_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


class Format(NamedTuple):
    mark: bytes = b""
    encoding: str = "utf-8"
    ending: str = "\n"
    """That of most lines. It is CR only in a file that has no LF."""

    def shown(self, data: bytes) -> str:
        """For reading only: what cannot be decoded is replaced."""
        return data[len(self.mark) :].decode(self.encoding, "replace")

    def decode(self, data: bytes, path: str) -> str:
        """Text that `encode` turns back into exactly these bytes."""
        try:
            text = data[len(self.mark) :].decode(self.encoding, self._lossless)
            if self.encode(text) == data:
                return text
        except UnicodeError:
            pass
        message = f"{path} is not consistent {self.encoding}, so an edit could damage it"
        raise HostError("FS_NOT_TEXT", message)

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.encoding, self._lossless)

    def require_encodable(self, text: str, path: str) -> None:
        try:
            text.encode(self.encoding)
        except UnicodeEncodeError as error:
            raise HostError(
                "FS_UNENCODABLE",
                f"{path} is in {self.encoding}, which has no {text[error.start]!r}. "
                "Leave that character out, escape it, or convert the file first.",
            ) from None

    @property
    def _lossless(self) -> str:
        wide = self.encoding.startswith(("utf-16", "utf-32"))
        return "surrogatepass" if wide else "surrogateescape"


def format_of(data: bytes, path: str) -> Format:
    """Judge a file by its start. Raises `FS_NOT_TEXT`."""
    sample = data[:SAMPLE_BYTES]
    marked = (Format(mark, encoding) for mark, encoding in _MARKS if sample.startswith(mark))
    found = next(marked, None) or Format(b"", _unmarked_encoding(sample))
    start = found.shown(sample[:8192])
    if "\0" in start:
        raise HostError("FS_NOT_TEXT", f"{path} is a binary file")
    if "\n" not in start:
        start = found.shown(sample)
    if "\r" in start and b"\n" not in sample:
        return found._replace(ending="\r")
    return found._replace(ending="\r\n" if start.count("\r\n") * 2 > start.count("\n") else "\n")


def as_text(file: BinaryIO, path: str) -> io.TextIOWrapper:
    """Stream a file's lines, for reading only. Each ends in LF, CRLF or nothing."""
    found = format_of(file.read(SAMPLE_BYTES), path)
    file.seek(len(found.mark))
    newline = None if found.ending == "\r" else "\n"
    return io.TextIOWrapper(file, found.encoding, "replace", newline)


def _unmarked_encoding(sample: bytes) -> str:
    start = sample[:8192]
    if b"\0" in start:
        return _unmarked_utf16(start) or "utf-8"
    if len(sample) == SAMPLE_BYTES:
        # The sample may end inside a character.
        sample = sample.rstrip(bytes(range(0x80, 0x100))) or sample
    try:
        sample.decode()
    except UnicodeDecodeError:
        return guess_encoding(sample)
    return "utf-8"


def _unmarked_utf16(start: bytes) -> str | None:
    """The byte order in which these bytes are mostly printable ASCII, if there is one."""
    # Most binaries end here, which a search depends on for its speed.
    if len(start) % 2 or b"\0\0\0" in start:
        return None
    for encoding in ("utf-16-le", "utf-16-be"):
        text = start.decode(encoding, "replace")
        plain = len(text.encode("ascii", "ignore"))
        if plain >= 3 and plain * 2 > len(text) and not re.search(r"[\0-\x08\x0e-\x1a]", text):
            return encoding
    return None
