"""Replaces an owner-only file whole, one writer at a time."""

import os
from contextlib import AbstractContextManager
from pathlib import Path

__all__ = ["locked", "write_whole"]

_LOCK_SECONDS = 30


def locked(path: Path) -> AbstractContextManager[object]:
    """Raises `OSError`, which has no `strerror` if another process kept the lock too long."""
    from filelock import FileLock

    _make_private(path.parent)
    return FileLock(path.with_suffix(".lock"), timeout=_LOCK_SECONDS, mode=0o600)


def write_whole(path: Path, text: str) -> None:
    """A reader sees the old text or the new, and the new is on disk when this returns."""
    from tempfile import mkstemp

    _make_private(path.parent)
    descriptor, draft = mkstemp(dir=path.parent, prefix=f"{path.name}.")  # It is owner-only.
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            print(text, file=file, flush=True)
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _make_private(folder: Path) -> None:
    """`parents=True` would leave the folders above it open to others."""
    for each in (*reversed(folder.parents), folder):
        if not each.is_dir():
            each.mkdir(mode=0o700, exist_ok=True)
