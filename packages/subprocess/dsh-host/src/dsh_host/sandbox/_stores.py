"""The directories that hold what sessions add to private folders."""

from __future__ import annotations

import os
import stat
import sys
import threading
import time
from contextlib import contextmanager, suppress
from typing import Iterator

from dsh_disk.places import reach
from dsh_host.sandbox._path_policy import PathPolicy
from dsh_portable.trees import remove_tree

_UNUSED_SECONDS = 30 * 24 * 3600
_WORKSPACES = "workspaces"


class Stores:
    """Marks each project's store as in use, and clears away those that no one will use again."""

    def __init__(self) -> None:
        self.sessions: dict[str, int | None] = {}
        self._swept: set[str] = set()

    def open(self, path_policy: PathPolicy) -> None:
        layout = path_policy.private
        if not layout or path_policy.temp_directory in self.sessions:
            return
        try:
            held = _claim(layout.project_store, path_policy.workspace_root)
        except OSError:
            held = None
            make_store(layout.spare)
        self.sessions[path_policy.temp_directory] = held
        if (
            held is not None
            and (parent := os.path.dirname(layout.project_store)) not in self._swept
        ):
            self._swept.add(parent)
            threading.Thread(target=sweep, args=[parent], daemon=True).start()

    def release(self, temp_directory: str) -> None:
        if (held := self.sessions.pop(temp_directory, None)) is not None:
            os.close(held)


def make_store(path: str) -> None:
    if not os.path.isdir(path):
        with opened_store(path):
            pass


@contextmanager
def opened_store(path: str, mode: int = 0o700) -> Iterator[int]:
    """It is made if it is missing, and opened up if a command has closed it to its owner."""
    assert sys.platform != "win32"
    with reach(path, make_parents=True) as place:
        with suppress(FileExistsError):
            os.mkdir(place.name, 0o700, dir_fd=place.directory)
        status = place.status()
        if status and stat.S_ISDIR(status.st_mode) and stat.S_IMODE(status.st_mode) != mode:
            os.chmod(place.name, mode, dir_fd=place.directory)
        directory = place.open(os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield directory
    finally:
        os.close(directory)


def _claim(store: str, workspace: str) -> int:
    """A descriptor whose lock keeps the store from being swept."""
    assert sys.platform != "win32"
    import fcntl

    os.makedirs(os.path.dirname(os.path.dirname(os.path.dirname(store))), 0o700, exist_ok=True)
    with opened_store(store) as directory:
        flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
        with open(os.open(_WORKSPACES, flags, 0o600, dir_fd=directory), "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            if os.fsencode(workspace) not in file.read().split(b"\0"):
                file.write(os.fsencode(workspace) + b"\0")
            os.utime(file.fileno())
            return os.dup(file.fileno())


def sweep(parent: str) -> None:
    """Remove each store that was long unused, or whose workspaces are all gone."""
    assert sys.platform != "win32"
    import fcntl

    with suppress(OSError):
        for store in [os.path.join(parent, name) for name in os.listdir(parent)]:
            if store.endswith(".old"):
                remove_tree(store)
                continue
            with suppress(OSError), open(os.path.join(store, _WORKSPACES), "r+b") as file:
                workspaces = file.read().split(b"\0")[:-1]
                is_old = time.time() - os.fstat(file.fileno()).st_mtime > _UNUSED_SECONDS
                if is_old or (workspaces and not any(map(os.path.exists, workspaces))):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    # Half a cache is worse than none, and this process may end at any time.
                    os.rename(store, old := f"{store}-{os.urandom(3).hex()}.old")
                    file.close()
                    remove_tree(old)
