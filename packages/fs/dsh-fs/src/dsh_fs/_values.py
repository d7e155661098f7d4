"""What goes through the seam. A `path` in a result is real: the file's identity in its world."""

from typing import Literal, NamedTuple

from dsh_kernel import DshError

ABSENT = "absent"
"""The version of a file that does not exist. Every other version is opaque."""


class FsError(DshError):
    """Its code is `FS_` and one of:

    `NOT_FOUND`, `NOT_DIRECTORY`, `NOT_REGULAR_FILE`, `NOT_TEXT`, `TOO_LARGE`, `PERMISSION_DENIED`,
    `SANDBOX_DENIED`, `IO_ERROR`, `STALE_VERSION`, `NOT_OBSERVED`, `EDIT_NOT_FOUND`,
    `AMBIGUOUS_EDIT`, `UNENCODABLE`.
    """


class Entry(NamedTuple):
    """What a path leads to, once links are followed."""

    path: str
    type: Literal["file", "directory", "other", "missing", "denied"]
    version: str = ABSENT
    size: int = 0


class Text(NamedTuple):
    path: str
    version: str
    encoding: str
    text: str
    """Without a byte order mark. Bytes that the encoding cannot explain are U+FFFD."""


class Window(NamedTuple):
    """Which lines to read, and how much of them."""

    first: int
    """Lines count from 1."""
    max_lines: int
    max_line_chars: int
    max_bytes: int


class Lines(NamedTuple):
    path: str
    version: str
    encoding: str
    lines: list[str]
    """Without their endings."""
    cut: list[int]
    """The numbers of the lines that were longer than the window allows."""
    total: int | None
    """`None` if the rest of the file was too long to count."""


class Edit(NamedTuple):
    old: str
    new: str
    replace_all: bool = False


class Change(NamedTuple):
    path: str
    previous: str
    """The version before: `ABSENT` if the file is new."""
    version: str
    diff: str
    """Unified, and bounded. Its last line says so if it is cut."""
    replacements: int = 0
