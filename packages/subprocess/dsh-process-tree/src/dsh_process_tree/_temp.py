"""One private temp directory for each session."""

from __future__ import annotations

import errno
import os
import stat
import sys
from contextlib import suppress

from dsh_portable.errors import HostError
from dsh_portable.trees import remove_tree


class TempDirectories:
    def __init__(self) -> None:
        import tempfile

        self.root = os.path.join(os.path.realpath(tempfile.gettempdir()), f"dsh-{_random()}")
        self._names: dict[str, str] = {}

    @property
    def used(self) -> bool:
        return bool(self._names)

    def get(self, session_id: str) -> str:
        """It is made again if a command removed it."""
        # The name is short, because a socket's whole path has to fit in about 100 bytes.
        name = self._names.get(session_id) or self._names.setdefault(session_id, _random())
        path = os.path.join(self.root, name)
        try:
            _make_private(self.root)
            _make_private(path)
        except OSError as error:
            message = f"Cannot make {path}: {error.strerror}. Set TMPDIR to a writable directory."
            raise HostError("TEMP_UNAVAILABLE", message) from None
        return path

    def remove(self) -> None:
        """Links are removed, never followed."""
        remove_tree(self.root)


def _make_private(path: str) -> None:
    try:
        found = os.lstat(path)  # Each step asks several times, and it is nearly always there.
    except FileNotFoundError:
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
        found = os.lstat(path)
    ours = sys.platform == "win32" or found.st_uid == os.geteuid()
    if not (ours and stat.S_ISDIR(found.st_mode)):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))


def _random() -> str:
    return os.urandom(5).hex()
