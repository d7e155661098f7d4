"""From a checkpoint to files."""

from __future__ import annotations

import errno
import os
import stat

from dsh_checkpoint_git._world.store import LEFT_OUT, PARTIAL, Folder, RefusalError, Store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from dsh_checkpoint_git._world.store import Entries

IN_THE_WAY = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENOTEMPTY, errno.EEXIST, errno.EISDIR)


def remove(fd: int, name: str, entry: tuple[int, str] | None) -> None:
    """Clear the place, unless `entry` can take it in one step."""
    try:
        is_folder = stat.S_ISDIR(os.lstat(name, dir_fd=fd).st_mode)
    except FileNotFoundError:
        return
    if entry is None or is_folder != stat.S_ISDIR(entry[0]):
        (os.rmdir if is_folder else os.unlink)(name, dir_fd=fd)


def place(fd: int, name: str, mode: int, data: bytes) -> None:
    if stat.S_ISDIR(mode):
        if not os.access(name, os.F_OK, dir_fd=fd):
            os.mkdir(name, 0o700, dir_fd=fd)
        return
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
        remove(fd, PARTIAL, None)
        raise


def act_on(root: str, path: str, action: Callable[..., None], *arguments: object) -> None:
    folder, _, name = path.rpartition("/")
    with Folder(root, folder) as fd:
        mode = stat.S_IMODE(os.fstat(fd).st_mode)
        if is_read_only := not mode & stat.S_IWUSR:
            os.fchmod(fd, mode | stat.S_IWUSR)
        try:
            remove(fd, PARTIAL, None)  # From a run that was killed.
            action(fd, name, *arguments)
        finally:
            if is_read_only:
                os.fchmod(fd, mode)


def apply(store: Store, root: str, entries: Entries, paths: list[str]) -> list[str]:
    wanted = {path: entries[path] for path in sorted(paths) if path in entries}
    blobs = store.blobs({blob for _, blob in wanted.values() if blob})
    blocked = {path for path, (mode, _) in wanted.items() if mode == LEFT_OUT}

    def attempt(path: str, action: Callable[..., None], *arguments: object) -> None:
        try:
            if path not in blocked:
                act_on(root, path, action, *arguments)
        except OSError as error:
            if error.errno not in IN_THE_WAY:
                raise OSError(error.errno, error.strerror, path) from None
            # Without its directory, a path needs no removing.
            if action is not remove or error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                blocked.add(path)

    for path in sorted(paths, reverse=True):
        attempt(path, remove, wanted.get(path))
    for path, (mode, blob) in wanted.items():
        attempt(path, place, mode, blobs.get(blob, b""))
        if stat.S_ISDIR(mode) and path not in blocked:
            with Folder(root, path) as fd:
                os.fchmod(fd, stat.S_IMODE(mode))
    return sorted(blocked)


def restore(store: Store, name: str, paths: list[str]) -> list[str]:
    if any({"", ".", "..", ".git"}.intersection(path.split("/")) for path in paths):
        raise RefusalError("INVALID_PATH", "Only paths that a comparison gave can be restored.")
    return apply(store, store.root, store.entries(name), paths)


def export(store: Store, name: str, directory: str) -> str:
    entries, root = store.entries(name), os.path.realpath(directory)
    if os.path.exists(root) and (not os.path.isdir(root) or os.listdir(root)):
        raise RefusalError("INVALID_DIRECTORY", f"{root} is in use. Name a new directory.")
    os.makedirs(root, exist_ok=True)
    apply(store, root, entries, list(entries))
    return root
