"""What an undo removes or replaces goes to a plain directory first."""

from __future__ import annotations

import errno
import os
import stat
import time

from dsh_checkpoint_git._world.pool import copy
from dsh_checkpoint_git._world.store import PARTIAL, Folder, Store

DAY = 86_400


class Keeper:
    """One undo's directory. It is made when there is something to put in it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.name = time.strftime("kept/%Y%m%d-%H%M%S-", time.gmtime()) + os.urandom(3).hex()

    @property
    def directory(self) -> str | None:
        path = f"{self.store.path}/{self.name}"
        return path if os.path.isdir(path) else None

    def keep(self, fd: int, name: str, path: str) -> None:
        """`path` is where it goes. The file stays, so that its successor can replace it at once."""
        seen = os.lstat(name, dir_fd=fd)
        folder, _, new_name = path.rpartition("/")
        with Folder(self.store.path, f"{self.name}/{folder}", makes=True) as target:
            while lexists(new_name, target):
                new_name += "~"
            if stat.S_ISLNK(seen.st_mode):
                os.symlink(os.readlink(name, dir_fd=fd), new_name, dir_fd=target)
                return
            # With another name left in the workspace, a link could still be changed.
            is_linked = seen.st_nlink == 1 and link(name, fd, new_name, target)
            if stat.S_ISREG(seen.st_mode) and not is_linked:
                copy(name, fd, new_name, target)

    def sweep(self, fd: int, name: str, path: str) -> None:
        """Keep and remove all of it."""
        if not stat.S_ISDIR(mode := os.lstat(name, dir_fd=fd).st_mode):
            self.keep(fd, name, path)
            os.unlink(name, dir_fd=fd)
            return
        with Folder(name, dir_fd=fd) as inner:
            os.fchmod(inner, stat.S_IMODE(mode) | stat.S_IRWXU)
            for each in os.listdir(inner):
                self.sweep(inner, each, f"{path}/{each}")
        os.rmdir(name, dir_fd=fd)

    def note(self, line: str) -> None:
        os.makedirs(f"{self.store.path}/{self.name}", exist_ok=True)
        with open(f"{self.store.path}/{self.name}/commits.txt", "ab") as file:
            file.write(os.fsencode(line + "\n"))

    def bring_back(self, fd: int, name: str, path: str, stamp: bytes) -> None:
        """Put back a file that no checkpoint could hold, from the undo that replaced it."""
        from dsh_checkpoint_git._world.since import unread

        for undo in self.store.names("kept"):
            try:
                folder = Folder(self.store.path, f"kept/{undo}/{path.rpartition('/')[0]}")
            except OSError:
                continue
            with folder as source:
                if lexists(name, source) and unread(os.lstat(name, dir_fd=source)) == stamp:
                    if lexists(name, fd):
                        self.keep(fd, name, path)
                    copy(name, source, name, fd)
                    return
        raise OSError(errno.ENOENT, "It is no longer kept")


def lexists(name: str, fd: int) -> bool:
    try:
        os.lstat(name, dir_fd=fd)
    except FileNotFoundError:
        return False
    return True


def link(name: str, source: int, new_name: str, target: int) -> bool:
    try:
        os.link(name, new_name, src_dir_fd=source, dst_dir_fd=target, follow_symlinks=False)
    except OSError:
        return False
    return True


def kept(store: Store) -> list[tuple[str, float, list[str]]]:
    """Newest first: each directory, until when it stays, and the files in it."""
    found = []
    for directory in (f"{store.path}/kept/{name}" for name in store.names("kept")):
        paths = [
            os.path.relpath(f"{folder}/{name}", directory)
            for folder, folders, names in os.walk(directory)
            for name in names + [each for each in folders if os.path.islink(f"{folder}/{each}")]
            if name != PARTIAL
        ]
        until = os.path.getmtime(directory) + store.settings["keep_days"] * DAY
        found.append((directory, until, sorted(paths, key=lambda p: (p.startswith("git/"), p))))
    return sorted(found, key=lambda each: -each[1])
