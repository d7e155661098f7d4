"""Object files of the workspace's repositories. Git never changes one, so a link preserves it."""

from __future__ import annotations

import fcntl
import os
import stat
import sys

from dsh_checkpoint_git._world.store import PARTIAL, Folder, Store, open_file

COPIED_BYTES, COPIED_FILES = 16_000_000, 1000
"""Of each save's smallest files. A copy also survives being overwritten in place."""
FICLONE = 0x40049409
PACK_ENDS = (".pack", ".idx", ".promisor", ".mtimes")

_cannot_clone: set[int] = set()


def is_object(path: str) -> bool:
    name = path.rpartition("/")[2]
    if path.startswith("objects/pack/"):
        return name.endswith(PACK_ENDS) and not name.startswith((".", "tmp"))
    return len(name) >= 38 and not name.strip("0123456789abcdef")


def listed(manifest: bytes) -> dict[str, int]:
    """The size of each file."""
    pairs = (line.split(" ", 1) for line in os.fsdecode(manifest).split("\0")[:-1])
    return {path: int(size) for size, path in pairs}


def copy(name: str, source: int, new_name: str, target: int, *, only_clone: bool = False) -> None:
    """Between two directories, whole or not at all, with its mode and time."""
    with open_file(name, source) as old:
        seen = os.fstat(old.fileno())
        if os.access(PARTIAL, os.F_OK, dir_fd=target):
            os.unlink(PARTIAL, dir_fd=target)
        fd = os.open(PARTIAL, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=target)
        try:
            with open(fd, "wb") as new:
                if only_clone:
                    fcntl.ioctl(fd, FICLONE, old.fileno())
                else:
                    new.writelines(iter(lambda: old.read(1 << 20), b""))
                    new.flush()
                os.fchmod(fd, stat.S_IMODE(seen.st_mode) & 0o777)
                os.utime(fd, ns=(seen.st_atime_ns, seen.st_mtime_ns))
            os.replace(PARTIAL, new_name, src_dir_fd=target, dst_dir_fd=target)
        except OSError:
            os.unlink(PARTIAL, dir_fd=target)
            raise


def share(name: str, source: int, target: int) -> bool:
    """Give a second directory the file without copying it, if the file system can."""
    if sys.platform == "linux" and (device := os.fstat(source).st_dev) not in _cannot_clone:
        try:
            copy(name, source, name, target, only_clone=True)
        except OSError:
            _cannot_clone.add(device)
        else:
            return True
    try:
        os.link(name, name, src_dir_fd=source, dst_dir_fd=target, follow_symlinks=False)
    except OSError:
        return False
    return True


def hold(store: Store, directory: str, pool: str, files: dict[str, int]) -> int:
    """Returns how many bytes could be neither linked nor, within the limit, copied."""
    copied = unheld = 0
    for number, (path, size) in enumerate(sorted(files.items(), key=lambda each: each[1])):
        folder, _, name = path.rpartition("/")
        if os.path.exists(f"{store.path}/{pool}/{path}"):
            continue
        try:
            with Folder("/", f"{directory}/{folder}") as source:  # noqa: SIM117 - Python 3.8
                with Folder(store.path, f"{pool}/{folder}", makes=True) as target:
                    is_cheap = number < COPIED_FILES and copied + size <= COPIED_BYTES
                    if not is_cheap and share(name, source, target):
                        continue
                    if copied + size > store.settings["max_bytes"]:
                        unheld += size
                    else:
                        copy(name, source, name, target)
                        copied += size
        except FileNotFoundError:  # Git has just packed it, and the next save takes the pack.
            continue
        except PermissionError:
            unheld += size
    return unheld
