"""Reaching a file without trusting its path to stay what it was.

A path is resolved once, and judged. Then it is walked by directory descriptor with no link
followed, so a link that appears in between makes the call fail instead of redirecting it.
"""

from __future__ import annotations

import errno
import os
import stat
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, Iterator, NamedTuple

from dsh_disk.access import Policy, require_readable
from dsh_disk.private import View, is_stand_in, view_of
from dsh_portable.errors import HostError

ABSENT = "absent"

_REAL = View()
_BY_DESCRIPTOR = os.open in os.supports_dir_fd
_DIRECTORY = getattr(os, "O_DIRECTORY", 0) | getattr(os, "O_NOFOLLOW", 0)
# These need only the right to pass through a directory, not to list it.
_PASSAGE = _DIRECTORY | getattr(os, "O_PATH", getattr(os, "O_SEARCH", os.O_RDONLY))
_FILE = sum(getattr(os, flag, 0) for flag in ("O_NOFOLLOW", "O_NONBLOCK", "O_NOCTTY", "O_BINARY"))

_CODES = {
    errno.ENOENT: "FS_NOT_FOUND",
    errno.ENOTDIR: "FS_NOT_FOUND",
    errno.EACCES: "FS_PERMISSION_DENIED",
    errno.EPERM: "FS_PERMISSION_DENIED",
    errno.EROFS: "FS_PERMISSION_DENIED",
}


class Place(NamedTuple):
    """A name in an open directory. Windows has no such descriptors: there the name is the path."""

    path: str
    directory: int | None
    name: str

    def beside(self, name: str) -> Place:
        path = os.path.join(os.path.dirname(self.path), name)
        return Place(path, self.directory, name if _BY_DESCRIPTOR else path)

    def status(self) -> os.stat_result | None:
        try:
            return os.stat(self.name, dir_fd=self.directory, follow_symlinks=False)
        except FileNotFoundError:
            return None

    def open(self, flags: int, mode: int = 0o600) -> int:
        return os.open(self.name, flags | _FILE, mode, dir_fd=self.directory)

    @contextmanager
    def open_regular(self, flags: int = os.O_RDONLY) -> Iterator[BinaryIO]:
        # Before, because opening a device can act on it; and after, in case it was swapped.
        self._require_regular(os.stat(self.name, dir_fd=self.directory, follow_symlinks=False))
        with open(self.open(flags), "rb" if flags == os.O_RDONLY else "r+b") as file:
            self._require_regular(os.fstat(file.fileno()))
            yield file

    def _require_regular(self, status: os.stat_result) -> None:
        if not stat.S_ISREG(status.st_mode):
            kind = "a directory" if stat.S_ISDIR(status.st_mode) else "not a regular file"
            raise HostError("FS_NOT_REGULAR_FILE", f"{self.path} is {kind}")


def real_path(path: str, view: View = _REAL) -> str:
    """Follow links and `..` as the system would. The end of the path may be missing."""
    if not path.strip() or "\0" in path:
        raise HostError("FS_NOT_FOUND", f"{path!r} is not a path")
    path = os.path.expanduser(path)
    before, climbs, _ = (path + "/").rpartition("/../")
    if climbs and not _is_directory(before or "/", view):
        raise HostError("FS_NOT_FOUND", f"{path} does not exist: {before} is not a directory")
    return view.resolve(path)


def _is_directory(path: str, view: View) -> bool:
    before, climbs, _ = (path + "/").rpartition("/../")
    if climbs and not _is_directory(before or "/", view):
        return False
    real = view.resolve(path)
    return real in view.stores or os.path.isdir(view.stored(real))


def version_of(status: os.stat_result | None) -> str:
    if status is None:
        return ABSENT
    parts = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return "-".join(f"{part:x}" for part in parts)


@contextmanager
def reach(path: str, *, make_parents: bool = False, view: View = _REAL) -> Iterator[Place]:
    """Open the directory that holds a real path."""
    stored = view.stored(path)
    if stored != path:
        _prepare(view, path)
    parent, name = os.path.split(stored)
    if not _BY_DESCRIPTOR:
        if make_parents:
            os.makedirs(parent, exist_ok=True)
        yield Place(path, None, path)
        return
    directory = os.open("/", _PASSAGE)
    try:
        for part in filter(None, parent.split("/")):
            above, directory = directory, _enter(directory, part, make_parents)
            os.close(above)
        yield Place(path, directory, name or ".")
    finally:
        os.close(directory)


def _prepare(view: View, path: str) -> None:
    """No command may have run since the store was named, or since the user removed an entry."""
    folder = view.folder_of(path)
    if folder is None:
        return
    name = path[len(folder) + 1 :].partition("/")[0]
    with reach(os.path.join(view.stores[folder], name or "."), make_parents=True) as place:
        if not os.path.lexists(os.path.join(folder, name)):
            remove_stand_in(place)


def remove_stand_in(place: Place) -> None:
    with suppress(OSError):
        status = place.status()
        if status and is_stand_in(status):
            if stat.S_ISDIR(status.st_mode):
                _remove_links(place)
                os.rmdir(place.name, dir_fd=place.directory)
            else:
                os.unlink(place.name, dir_fd=place.directory)


def _remove_links(place: Place) -> None:
    """Those that dsh put in a mount point, for commands that began before it was one."""
    directory = place.open(os.O_RDONLY | _DIRECTORY)
    try:
        for entry in list(os.scandir(directory)):
            if entry.is_symlink() and is_stand_in(entry.stat(follow_symlinks=False)):
                os.unlink(entry.name, dir_fd=directory)
    finally:
        os.close(directory)


def _enter(directory: int, name: str, make: bool) -> int:
    try:
        return os.open(name, _PASSAGE, dir_fd=directory)
    except FileNotFoundError:
        if not make:
            raise
    with suppress(FileExistsError):
        os.mkdir(name, dir_fd=directory)
    return os.open(name, _PASSAGE, dir_fd=directory)


@contextmanager
def scan(path: str, view: View = _REAL) -> Iterator[list[os.DirEntry[str]]]:
    """The entries of a real directory, by name. Ask about them only inside the block."""
    if path not in view.stores:
        with _scan(view.stored(path)) as entries:
            yield entries
        return
    found = {}
    with ExitStack() as stack:
        with suppress(FileNotFoundError):
            for entry in stack.enter_context(_scan(view.stores[path])):
                with suppress(OSError):
                    is_own = not is_stand_in(entry.stat(follow_symlinks=False))
                    if is_own or os.path.join(path, entry.name) in view.stores:
                        found[entry.name] = entry
        with suppress(FileNotFoundError):
            for entry in stack.enter_context(_scan(path)):
                if view.is_real(path, entry.name):
                    found[entry.name] = entry
        yield [found[name] for name in sorted(found)]


@contextmanager
def _scan(path: str) -> Iterator[list[os.DirEntry[str]]]:
    if not _BY_DESCRIPTOR:
        yield sorted(os.scandir(path), key=lambda entry: entry.name)
        return
    with reach(path) as place:
        directory = place.open(os.O_RDONLY | _DIRECTORY)
    try:
        yield sorted(os.scandir(directory), key=lambda entry: entry.name)
    finally:
        os.close(directory)


@contextmanager
def reading(path: str, policy: Policy) -> Iterator[tuple[str, BinaryIO]]:
    """The real path of a regular file that the policy lets us read, and the open file."""
    with explained(path):
        view = view_of(policy)
        real = real_path(path, view)
        require_readable(policy, real)
        with reach(real, view=view) as place, place.open_regular() as file:
            yield real, file


def read_whole(file: BinaryIO, path: str, max_bytes: int) -> bytes:
    # The size is only a quick refusal: a file can grow, and those in /proc claim to be empty.
    if os.fstat(file.fileno()).st_size <= max_bytes:
        data = file.read(max_bytes + 1)
        if len(data) <= max_bytes:
            return data
    raise HostError("FS_TOO_LARGE", f"{path} is larger than the limit of {max_bytes:,} bytes")


@contextmanager
def explained(path: str) -> Iterator[None]:
    """Give the system's errors a code and the path."""
    try:
        yield
    except OSError as error:
        code = _CODES.get(error.errno or 0, "FS_IO_ERROR")
        raise HostError(code, f"{path}: {error.strerror or error}") from error
    except UnicodeEncodeError as error:
        raise HostError("FS_NOT_FOUND", f"{path!r} is not a path") from error
