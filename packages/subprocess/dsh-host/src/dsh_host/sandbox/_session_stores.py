"""The life of sessions' stores. Those of one harness share a directory, which it keeps locked."""

from __future__ import annotations

import os
import sys
import threading
from contextlib import suppress

from dsh_disk.private import Layout
from dsh_host.sandbox._leftovers import describe, keep, leftovers, shown, tell_later, untold
from dsh_host.sandbox._path_policy import PathPolicy
from dsh_host.sandbox._stores import make_store
from dsh_portable.trees import remove_tree

_LOCK = ".lock"


class SessionStores:
    def __init__(self) -> None:
        self._locks: dict[str, int] = {}
        self._users: dict[str, Layout] = {}
        self._mentioned: dict[str, set[str]] = {}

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
                _sweep(os.path.dirname(group))
            make_store(layout.session_store)
            describe(layout, path_policy.home)
        except OSError:
            return False
        self._users[path_policy.temp_directory] = layout
        return True

    def newly_left(self, temp_directory: str) -> list[str]:
        """What `release` would keep, and was not in an earlier answer."""
        if not (layout := self._users.get(temp_directory)):
            return []
        known = self._mentioned.setdefault(temp_directory, set())
        new = {shown(relative) for _, relative in leftovers(layout.session_store)} - known
        known |= new
        return sorted(new)

    def release(self, temp_directory: str) -> list[str]:
        """The notices for the user. A subagent's store is its parent's, and ends with the last."""
        self._mentioned.pop(temp_directory, None)
        layout = self._users.pop(temp_directory, None)
        if not layout or layout.session_store in (e.session_store for e in self._users.values()):
            return []
        try:
            notice = keep(layout.session_store, layout.root)
        except OSError as error:
            notice = (
                f"What commands left in the sandbox's private home cannot be moved ({error}). "
                f"It stays in {layout.session_store}"
            )
        return [*untold(layout.root), *filter(None, [notice])]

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
            group = os.path.join(parent, name[: -len(_LOCK)])
            if name.endswith(_LOCK) and _end_if_unused(group, removes=False):
                # A large /tmp must not hold up the first command.
                threading.Thread(target=_end_if_unused, args=[group], daemon=True).start()


def _end_if_unused(group: str, *, removes: bool = True) -> bool:
    assert sys.platform != "win32"
    import fcntl

    with suppress(OSError), open(group + _LOCK, "r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.fstat(file.fileno()).st_nlink:
            root = os.path.dirname(os.path.dirname(group))
            # If any cannot be kept, nothing is removed.
            for name in os.listdir(group) if os.path.isdir(group) else ():
                if notice := keep(os.path.join(group, name), root):
                    tell_later(root, notice)
            if removes:
                remove_tree(group)
                if not os.path.lexists(group):
                    os.remove(group + _LOCK)
            return True
    return False
