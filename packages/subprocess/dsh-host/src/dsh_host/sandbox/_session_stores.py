"""The life of sessions' stores. Those of one harness share a directory, which it keeps locked."""

from __future__ import annotations

import os
import sys
import threading
from contextlib import suppress

from dsh_host.sandbox._path_policy import PathPolicy
from dsh_host.sandbox._stores import make_store, remove_store

_LOCK = ".lock"


class SessionStores:
    def __init__(self) -> None:
        self._locks: dict[str, int] = {}
        self._users: dict[str, PathPolicy] = {}

    def open(self, path_policy: PathPolicy) -> bool:
        """Whether the session has a store."""
        layout = path_policy.private
        assert layout
        if path_policy.temp_directory in self._users:
            return True
        group = os.path.dirname(layout.session_store)
        try:
            if group not in self._locks:
                os.makedirs(os.path.dirname(layout.root), 0o700, exist_ok=True)
                make_store(layout.root)
                make_store(os.path.dirname(group))
                self._locks[group] = _lock(group)
                threading.Thread(target=_sweep, args=[os.path.dirname(group)], daemon=True).start()
            make_store(layout.session_store)
        except OSError:
            return False
        self._users[path_policy.temp_directory] = path_policy
        return True

    def release(self, temp_directory: str) -> None:
        self._users.pop(temp_directory, None)

    def close(self) -> None:
        self._users.clear()
        while self._locks:
            group, descriptor = self._locks.popitem()
            os.close(descriptor)
            _end_if_unused(group)


def _lock(group: str) -> int:
    assert sys.platform != "win32"
    import fcntl

    while True:
        flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        with open(os.open(group + _LOCK, flags, 0o600), "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            if os.fstat(file.fileno()).st_nlink:  # Or a sweep came between the two steps.
                return os.dup(file.fileno())


def _sweep(parent: str) -> None:
    """Clear up after each harness that was killed."""
    with suppress(OSError):
        for name in os.listdir(parent):
            if name.endswith(_LOCK):
                _end_if_unused(os.path.join(parent, name[: -len(_LOCK)]))


def _end_if_unused(group: str) -> None:
    assert sys.platform != "win32"
    import fcntl

    with suppress(OSError), open(group + _LOCK, "r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.fstat(file.fileno()).st_nlink:
            remove_store(group)
            if not os.path.lexists(group):
                os.remove(group + _LOCK)
