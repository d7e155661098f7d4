"""The file seam: read, list and atomically change files in one world."""

from dsh_fs._events import CHANGE_INTENT, FILE_OBSERVED, Intent, Observed
from dsh_fs._service import FileSystem
from dsh_fs._values import (
    ABSENT,
    Change,
    Edit,
    Entry,
    FsError,
    Lines,
    Snapshot,
    Span,
    Target,
    Text,
    Window,
)

__all__ = [
    "ABSENT",
    "CHANGE_INTENT",
    "FILE_OBSERVED",
    "Change",
    "Edit",
    "Entry",
    "FileSystem",
    "FsError",
    "Intent",
    "Lines",
    "Observed",
    "Snapshot",
    "Span",
    "Target",
    "Text",
    "Window",
]
