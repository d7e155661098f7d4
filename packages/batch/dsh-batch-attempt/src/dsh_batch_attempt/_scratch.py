"""A directory for each attempt. All of a user's lie in one, so that one rule hides the others."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from dsh_kernel import DshError

REMOTE_PARENT = "dsh-batch-attempts"


class Scratch:
    def __init__(self) -> None:
        user = "attempts" if sys.platform == "win32" else os.geteuid()
        parent = Path(gettempdir()).resolve() / f"dsh-batch-{user}"
        while True:
            with suppress(FileExistsError):
                parent.mkdir(0o700)
            with suppress(FileNotFoundError):  # Another attempt has just ended, and removed it.
                _require_own(parent)
                self._directory = TemporaryDirectory("", "", parent, ignore_cleanup_errors=True)
                break
        self.path = Path(self._directory.name)

    def close(self) -> None:
        self._directory.cleanup()
        with suppress(OSError):  # The last one succeeds.
            self.path.parent.rmdir()


def _require_own(folder: Path) -> None:
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or (
        sys.platform != "win32" and found.st_uid != os.geteuid()
    ):
        message = f"{folder} is not a directory of yours. Remove it, or set TMPDIR to another."
        raise DshError("TEMP_UNAVAILABLE", message)
