"""What this machine's other dsh processes must know without a trip to the world."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


class Marks:
    """They are hints: the store has the journal itself, and the turns that have ended."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "undo-marks"
        self._held: dict[str, BinaryIO] = {}

    def open_turn(self, name: str) -> None:
        """The mark is locked while its process lives, which tells a long turn from a crash."""
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            unlocked = self._folder / f"new-{name}"
            self._held[name] = unlocked.open("wb")
            if _lock(self._held[name]):
                unlocked.rename(self._folder / f"turn-{name}")

    def close_turn(self, name: str) -> None:
        if held := self._held.pop(name, None):
            with suppress(OSError), held:
                (self._folder / f"turn-{name}").unlink()

    def open_turns(self) -> list[str]:
        names = []
        for path in self._folder.glob("turn-*"):
            with suppress(OSError), path.open("ab") as file:
                if _lock(file):
                    path.unlink()
                else:
                    names.append(path.name.removeprefix("turn-"))
        return names

    @contextmanager
    def restoring(self, root: str) -> Iterator[None]:
        """The mark stays if the block does not reach its end."""
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            self._restoring(root).touch()
        yield
        with suppress(OSError):
            self._restoring(root).unlink()

    def is_restoring(self, root: str) -> bool:
        return os.path.exists(self._restoring(root))

    def _restoring(self, root: str) -> Path:
        digest = hashlib.sha256(root.encode(errors="backslashreplace")).hexdigest()
        return self._folder / f"restoring-{digest[:32]}"


def _lock(file: BinaryIO) -> bool:
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True
