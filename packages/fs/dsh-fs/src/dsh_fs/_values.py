"""What goes through the seam. A `path` in a result is real: the file's identity in its world."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from dsh_kernel import DshError, unpacks_first

ABSENT = "absent"
"""The version of a file that does not exist. Every other version is opaque."""


class FsError(DshError):
    """Its code is `FS_` and one of:

    `NOT_FOUND`, `NOT_DIRECTORY`, `NOT_REGULAR_FILE`, `NOT_TEXT`, `TOO_LARGE`, `PERMISSION_DENIED`,
    `SANDBOX_DENIED`, `IO_ERROR`, `STALE_VERSION`, `NOT_OBSERVED`, `EDIT_NOT_FOUND`,
    `AMBIGUOUS_EDIT`, `UNENCODABLE`, `UNSUPPORTED`.
    """


EntryType = Literal["file", "directory", "other", "missing", "denied"]


class Entry(NamedTuple):
    """What a path leads to, once links are followed."""

    path: str
    type: EntryType
    version: str = ABSENT
    size: int = 0


class Target(NamedTuple):
    """The file that a path names, whether or not it exists."""

    key: str
    """The same for every path to the file, and across changes to it. Compare it, never parse it."""
    path: str
    """The real path, to give to the other methods."""
    display_path: str
    """The path as it was asked for, made absolute."""
    type: EntryType
    """What was there when it was resolved."""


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


class Span(NamedTuple):
    """Whole lines that give way to others. They count from 0, and `end` is not among them."""

    start: int
    end: int
    lines: Sequence[str]
    """Without their endings."""


@unpacks_first(3)
class Edit(NamedTuple):
    old: str
    new: str
    replace_all: bool = False
    spans: Sequence[Span] = ()
    """If `old` is the whole file: where `new` differs, in order. The bytes between them stay."""


class Snapshot(NamedTuple):
    """Exactly what is at a path: a file, a link, or nothing."""

    path: str
    """Real, but for its last name."""
    version: str = ABSENT
    data: bytes | None = None
    """`None` for a link, and for nothing."""
    mode: int = 0
    link: str | None = None
    missing_parents: int = 0
    """How many of the directories above it do not exist."""


class Change(NamedTuple):
    path: str
    previous: str
    """The version before: `ABSENT` if the file is new."""
    version: str
    diff: str
    """Unified, and bounded. Its last line says so if it is cut."""
    replacements: int = 0
