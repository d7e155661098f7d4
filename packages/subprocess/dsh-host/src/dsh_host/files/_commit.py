"""Putting new bytes in a file's place, so that all else about the file survives."""

from __future__ import annotations

import os
import stat
import sys
import threading
from contextlib import suppress
from typing import BinaryIO

from dsh_disk.places import ABSENT, Place, version_of
from dsh_portable.errors import HostError

MAX_EDIT_BYTES = 32 << 20

CHANGING = threading.Lock()
"""One lock for all files, as two paths can be hard links to one."""


def require_version(path: str, actual: str, expected: str | None) -> None:
    if expected in (None, actual):
        return
    if expected == ABSENT:
        raise HostError("FS_NOT_OBSERVED", f"{path} already exists")
    what = "no longer exists" if actual == ABSENT else "has changed since it was read"
    raise HostError("FS_STALE_VERSION", f"{path} {what}")


def require_changeable(place: Place, status: os.stat_result) -> None:
    # A rename would get past a read-only file, and so would root.
    if not (status.st_mode & 0o222 and os.access(place.name, os.W_OK, dir_fd=place.directory)):
        raise HostError("FS_PERMISSION_DENIED", f"{place.path} is read-only")


def commit(place: Place, data: bytes, old: os.stat_result | None, mode: int | None = None) -> str:
    """Replace the file that was `old`, and give its new version. `mode` is for a new file."""
    if old is None:
        return _replace(place, data, None, mode)
    require_changeable(place, old)
    return _rewrite(place, data, old) if old.st_nlink > 1 else _replace(place, data, old)


def _replace(place: Place, data: bytes, old: os.stat_result | None, mode: int | None = None) -> str:
    staged = place.beside(f".dsh-{os.urandom(8).hex()}.tmp")
    # The system applies the umask to a new file. A copy is private until it has the old mode.
    is_copy = old is not None or mode is not None
    descriptor = staged.open(os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if is_copy else 0o666)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if old:
                _copy_attributes(place, old, descriptor)
            elif mode is not None and sys.platform != "win32":
                os.fchmod(descriptor, mode & 0o777)
            os.fsync(descriptor)
            written = os.fstat(descriptor)
        if old or not _linked(staged, place):
            require_version(place.path, version_of(place.status()), version_of(old))
            directory = place.directory
            os.replace(staged.name, place.name, src_dir_fd=directory, dst_dir_fd=directory)
    finally:
        with suppress(OSError):
            os.unlink(staged.name, dir_fd=staged.directory)
    return _version_if_ours(place, written)


def _linked(staged: Place, place: Place) -> bool:
    """Publish without replacing. It fails if a rival came first, or the disk has no hard links."""
    here = place.directory
    try:
        # Not following: the staged name could have been swapped for a link to a secret.
        follow = os.link not in os.supports_follow_symlinks
        os.link(staged.name, place.name, src_dir_fd=here, dst_dir_fd=here, follow_symlinks=follow)
    except OSError:
        return False
    return True


def _version_if_ours(place: Place, written: os.stat_result) -> str:
    """Publishing changes the version. But another writer's must not pass for the one we made."""
    with suppress(OSError):
        now = place.status()
        if now and (now.st_ino, now.st_mtime_ns) == (written.st_ino, written.st_mtime_ns):
            return version_of(now)
    return version_of(written)


def _copy_attributes(place: Place, old: os.stat_result, descriptor: int) -> None:
    if sys.platform != "win32":
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.fchown(descriptor, owner, group)
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
    if sys.platform == "linux":
        with suppress(OSError), place.open_regular() as source:
            for name in os.listxattr(source.fileno()):
                with suppress(OSError):
                    os.setxattr(descriptor, name, os.getxattr(source.fileno(), name))


def _rewrite(place: Place, data: bytes, old: os.stat_result) -> str:
    """In place, as a rename would part the file from its other names."""
    with place.open_regular(os.O_RDWR) as file:
        require_version(place.path, version_of(os.fstat(file.fileno())), version_of(old))
        _overwrite(file, data, old.st_size)
        if version_of(os.fstat(file.fileno())) == version_of(old) and os.utime in os.supports_fd:
            # The clock has not ticked since the last change.
            os.utime(file.fileno(), ns=(old.st_atime_ns, old.st_mtime_ns + 1))
        return version_of(os.fstat(file.fileno()))


def _overwrite(file: BinaryIO, data: bytes, old_size: int) -> None:
    descriptor = file.fileno()
    try:
        # Growing comes first, so that a full disk is met while the old bytes are still whole.
        _write_at(descriptor, old_size, data[old_size:])
    except OSError:
        os.ftruncate(descriptor, old_size)
        raise
    _write_at(descriptor, 0, data[:old_size])
    os.ftruncate(descriptor, len(data))
    os.fsync(descriptor)


def _write_at(descriptor: int, offset: int, data: bytes) -> None:
    os.lseek(descriptor, offset, os.SEEK_SET)
    while data:
        data = data[os.write(descriptor, data) :]
