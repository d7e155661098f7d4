"""Empty directories in place of the missing paths in `deny_write`, for a mount to guard.

Git takes no notice of an empty directory. Each is removed when the last session that needs it ends.
"""

from __future__ import annotations

import os
import stat
import sys
from contextlib import suppress

from dsh_disk.places import reach
from dsh_disk.private import STAND_IN_TIME, is_stand_in
from dsh_host.sandbox._backend import UnusableError
from dsh_host.sandbox._path_policy import WRITE, PathPolicy, access_at, ancestors


class Placeholders:
    def __init__(self) -> None:
        self._held: dict[str, dict[str, int]] = {}
        self._parents: dict[str, set[str]] = {}

    def make(self, path_policy: PathPolicy) -> None:
        if not path_policy.deny_write:
            return
        layers, session = path_policy.layers(), path_policy.temp_directory
        for path in path_policy.deny_write:
            if path in layers and access_at(os.path.dirname(path), layers) == WRITE:
                if os.path.realpath(path) != path:
                    raise UnusableError(
                        f"{path}, which deny_write guards, has become a link. "
                        "Restore it, or start a new session."
                    )
                # A file that is in the way is pinned, so it cannot become a directory.
                with suppress(NotADirectoryError):
                    self._hold(session, path)

    def release(self, temp_directory: str) -> None:
        for path, descriptor in self._held.pop(temp_directory, {}).items():
            with suppress(OSError), reach(path) as place:
                _lock(descriptor, alone=True)
                if (status := place.status()) and os.path.samestat(status, os.fstat(descriptor)):
                    os.rmdir(place.name, dir_fd=place.directory)
            os.close(descriptor)
        for path in sorted(self._parents.pop(temp_directory, ()), reverse=True):
            with suppress(OSError), reach(path) as place:
                os.rmdir(place.name, dir_fd=place.directory)

    def _hold(self, session: str, path: str) -> None:
        assert sys.platform != "win32"
        held = self._held.setdefault(session, {})
        missing = [each for each in ancestors(path) if not os.path.lexists(each)]
        with reach(path, make_parents=True) as place:
            self._parents.setdefault(session, set()).update(missing)
            with suppress(FileExistsError):
                os.mkdir(place.name, dir_fd=place.directory)
                times = (STAND_IN_TIME, STAND_IN_TIME)
                os.utime(place.name, times, dir_fd=place.directory, follow_symlinks=False)
            status = place.status()
            # It may be another session's, or one that a crash left.
            if not (status and stat.S_ISDIR(status.st_mode) and is_stand_in(status)):
                return
            if path in held and os.path.samestat(status, os.fstat(held[path])):
                return
            descriptor = place.open(os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        if path in held:
            os.close(held[path])
        held[path] = descriptor
        with suppress(OSError):  # Not every file system has locks.
            _lock(descriptor, alone=False)


def _lock(descriptor: int, *, alone: bool) -> None:
    assert sys.platform != "win32"
    import fcntl

    fcntl.flock(descriptor, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
