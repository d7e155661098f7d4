"""What the page keeps between runs: small files under `$DSH_HOME/web`, which the sandbox hides.

Neither the browser nor the storage seam will do: each run has a new port and so a new origin, and
not every profile has storage.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, Literal, TypeVar

import anyio
from anyio import to_thread
from pydantic import ValidationError

from dsh_command import note
from dsh_kernel import DshError, Value
from dsh_private_file import write_whole


class Stored(Value):
    version: Literal[1] = 1
    key: str


S = TypeVar("S", bound=Stored)


class Folder(Generic[S]):
    """Records of one kind, by their key. Memory has each change at once, and the disk in order."""

    def __init__(self, path: Path, kind: type[S]) -> None:
        self._path, self._kind = path, kind
        self._writing = anyio.Lock()
        self.records = {r.key: r for file in path.glob("*.json") if (r := self._read(file))}

    def reread(self, key: str) -> S | None:
        """Another dsh may have changed it."""
        if not self._writing.locked():
            self.records.pop(key, None)
            if record := self._read(self.file(key)):
                self.records[key] = record
        return self.records.get(key)

    async def put(self, record: S) -> None:
        self.records[record.key] = record
        await self.on_disk(lambda: write_whole(self.file(record.key), record.model_dump_json()))

    async def delete(self, key: str) -> None:
        if self.records.pop(key, None):
            await self.on_disk(lambda: self.file(key).unlink(missing_ok=True))

    def file(self, key: str, suffix: str = ".json") -> Path:
        return self._path / f"{hashlib.sha256(ascii(key).encode()).hexdigest()[:32]}{suffix}"

    async def on_disk(self, change: Callable[[], object]) -> None:
        try:
            with anyio.CancelScope(shield=True):  # The last keys are kept if dsh is stopping.
                async with self._writing:
                    await to_thread.run_sync(change)
        except OSError as error:
            why = f"{self._path} cannot be written: {error.strerror}."
            raise DshError("NOT_KEPT", f"{why} Drafts now last only until dsh stops.") from None

    def _read(self, file: Path) -> S | None:
        try:
            return self._kind.model_validate_json(file.read_bytes())
        except ValidationError:
            with suppress(OSError):
                kept = file.rename(file.with_suffix(".unreadable"))
                note(f"A record of the page cannot be read, and is kept as {kept}.", "yellow")
        except OSError:
            pass
        return None
