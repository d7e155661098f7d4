"""From a checkpoint to files."""

from __future__ import annotations

import errno
import os
import stat

from dsh_checkpoint_git._world.keep import Keeper, lexists
from dsh_checkpoint_git._world.snapshot import load
from dsh_checkpoint_git._world.store import (
    LEFT_OUT,
    PARTIAL,
    UNREAD,
    Folder,
    RefusalError,
    Store,
    status,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection

    from dsh_checkpoint_git._world.store import Entries

ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
IN_THE_WAY = {*ABSENT, errno.ENOTEMPTY, errno.EEXIST, errno.EISDIR, errno.EINVAL, errno.EXDEV}
IN_THE_WAY |= {errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY}


def write(fd: int, name: str, mode: int, data: bytes) -> None:
    """A file or a link, in one step."""
    if lexists(PARTIAL, fd):
        os.unlink(PARTIAL, dir_fd=fd)
    try:
        if stat.S_ISLNK(mode):
            os.symlink(data, PARTIAL, dir_fd=fd)
        else:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(PARTIAL, flags, 0o600, dir_fd=fd), "wb") as file:
                file.write(data)
                file.flush()
                os.fchmod(file.fileno(), stat.S_IMODE(mode))
        os.replace(PARTIAL, name, src_dir_fd=fd, dst_dir_fd=fd)
    except OSError:
        if lexists(PARTIAL, fd):
            os.unlink(PARTIAL, dir_fd=fd)
        raise


def act_on(root: str, path: str, action: Callable[..., None], *arguments: object) -> None:
    folder, _, name = path.rpartition("/")
    with Folder(root, folder) as fd:
        mode = stat.S_IMODE(os.fstat(fd).st_mode)
        if is_read_only := not mode & stat.S_IWUSR:
            os.fchmod(fd, mode | stat.S_IWUSR)
        try:
            if lexists(PARTIAL, fd):  # From a run that was killed.
                os.unlink(PARTIAL, dir_fd=fd)
            action(fd, name, *arguments)
        finally:
            if is_read_only:
                os.fchmod(fd, mode)


def set_mode(fd: int, name: str, mode: int) -> None:
    """Of a directory, which may be one that cannot be opened."""
    if not hasattr(os, "O_PATH"):
        os.chmod(name, stat.S_IMODE(mode), dir_fd=fd, follow_symlinks=False)
        return
    handle = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=fd)
    try:
        os.chmod(f"/proc/self/fd/{handle}", stat.S_IMODE(mode))
    finally:
        os.close(handle)


class Restoring:
    """`cleared` are directories that make way for a file even if something unrecorded is left."""

    def __init__(self, keeper: Keeper, root: str, cleared: Collection[str] = ()) -> None:
        self.keeper, self.root, self.cleared = keeper, root, cleared
        self.blocked: set[str] = set()

    def apply(self, entries: Entries, paths: Collection[str]) -> list[str]:
        wanted = {path: entries[path] for path in sorted(paths) if path in entries}
        blobs = self.keeper.store.blobs({blob for _, blob in wanted.values() if blob})
        self.blocked.update(path for path, (mode, _) in wanted.items() if mode == LEFT_OUT)
        for path, (mode, _) in wanted.items():  # One may have been closed even to its owner.
            seen = status(self.root, path) if stat.S_ISDIR(mode) else None
            if seen and stat.S_ISDIR(seen.st_mode) and seen.st_mode != mode:
                self.attempt(path, self.place, mode, b"")
        for path in sorted(paths, reverse=True):
            self.attempt(path, self.remove, wanted.get(path))
        for path, (mode, blob) in wanted.items():
            self.attempt(path, self.place, mode, blobs.get(blob, b""))
        return sorted(self.blocked)

    def attempt(self, path: str, action: Callable[..., None], *arguments: object) -> None:
        try:
            if path not in self.blocked:
                act_on(self.root, path, action, path, *arguments)
        except OSError as error:
            if error.errno not in IN_THE_WAY:
                raise OSError(error.errno, error.strerror, path) from None
            # Without its directory, a path needs no removing.
            if action != self.remove or error.errno not in ABSENT:
                self.blocked.add(path)

    def remove(self, fd: int, name: str, path: str, entry: tuple[int, str] | None) -> None:
        """Clear the place, unless `entry` can take it in one step."""
        is_folder = stat.S_ISDIR(os.lstat(name, dir_fd=fd).st_mode)
        if entry is None or is_folder != stat.S_ISDIR(entry[0]):
            if is_folder and path not in self.cleared:
                os.rmdir(name, dir_fd=fd)
            else:
                self.keeper.sweep(fd, name, f"files/{path}")

    def place(self, fd: int, name: str, path: str, mode: int, data: bytes) -> None:
        if stat.S_ISDIR(mode):
            if not lexists(name, fd):
                os.mkdir(name, 0o700, dir_fd=fd)
            set_mode(fd, name, mode)
        elif mode == UNREAD:
            self.keeper.bring_back(fd, name, f"files/{path}", data)
        else:
            if lexists(name, fd):
                self.keeper.keep(fd, name, f"files/{path}")
            write(fd, name, mode, data)

    def move(self, old: str, new: str, inode: int, *, replaces: bool) -> bool:
        """Whether it is at `new` afterwards."""
        source, target = status(self.root, old), status(self.root, new)
        if not source or source.st_ino != inode:
            return bool(target and target.st_ino == inode)
        if target and (not replaces or stat.S_ISDIR(target.st_mode)):
            return False

        def rename(fd: int, name: str, _: str) -> None:
            folder, _, new_name = new.rpartition("/")
            with Folder(self.root, folder, makes=True) as into:
                if target:
                    self.keeper.sweep(into, new_name, f"files/{new}")
                os.rename(name, new_name, src_dir_fd=fd, dst_dir_fd=into)

        self.attempt(old, rename)
        return old not in self.blocked


def require_plain(paths: Collection[str], forbidden: Collection[str] = (".git",)) -> None:
    if any({"", ".", "..", *forbidden}.intersection(path.split("/")) for path in paths):
        raise RefusalError("INVALID_PATH", "Only paths that a comparison gave can be restored.")


def restore(store: Store, name: str, paths: list[str]) -> list[str]:
    require_plain(paths)
    return Restoring(Keeper(store), store.root).apply(load(store, name).entries, paths)


def export(store: Store, name: str, directory: str) -> str:
    entries, root = load(store, name).entries, os.path.realpath(directory)
    if os.path.exists(root) and (not os.path.isdir(root) or os.listdir(root)):
        raise RefusalError("INVALID_DIRECTORY", f"{root} is in use. Name a new directory.")
    os.makedirs(root, exist_ok=True)
    Restoring(Keeper(store), root).apply(entries, list(entries))
    return root
