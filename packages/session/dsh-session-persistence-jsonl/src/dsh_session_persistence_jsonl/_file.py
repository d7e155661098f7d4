"""One log file, locked for as long as it is open."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import BinaryIO, Self

from typing_extensions import override

from dsh_kernel import BlockingCalls, DshError
from dsh_session import LogWriter

if sys.platform == "win32":
    import msvcrt

    def _lock(file: FileIO) -> None:
        # Windows locks block readers too, so lock a byte far past any end.
        file.seek(2**40)
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)

    def _unlock(file: FileIO) -> None:
        pass

    def _sync_directory(directory: Path) -> None:
        pass

else:
    import fcntl

    def _lock(file: FileIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _unlock(file: FileIO) -> None:
        # Closing is not enough: a child that is just starting shares the descriptor until it execs.
        fcntl.flock(file, fcntl.LOCK_UN)

    def _sync_directory(directory: Path) -> None:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        message = f"There is no session at {path}. `dsh sessions list` shows the ids."
        raise DshError("SESSION_NOT_FOUND", message) from None
    except OSError as error:
        raise _unusable(path, error) from error


def _unusable(path: Path, error: OSError) -> DshError:
    return DshError(
        "SESSION_WRITE_FAILED",
        f"Cannot use the session log {path}: {error.strerror}. Free some space, fix the "
        "permissions, or set DSH_HOME to another folder.",
    )


class LogFile(LogWriter):
    fsync = True

    def __init__(self, path: Path, mode: str) -> None:
        self._path = path
        self._file = FileIO(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))
        self._length = 0
        self._writes = BlockingCalls()
        self._separator = b""
        self._name_is_durable = False
        self._has_debris = False
        try:
            self._take_lock()
        except BaseException:
            self._file.close()
            raise

    def _take_lock(self) -> None:
        try:
            _lock(self._file)
        except (BlockingIOError, PermissionError):
            raise DshError(
                "SESSION_LOCKED",
                f"{self._path} is open in another dsh. Close that one, or go on in a copy: "
                f"dsh sessions fork {self._path.stem}",
            ) from None
        except OSError as error:
            raise _unusable(self._path, error) from error
        if not os.fstat(self._file.fileno()).st_nlink:  # Its last holder deleted or replaced it.
            raise FileNotFoundError

    @classmethod
    def create(cls, path: Path, header: bytes) -> Self:
        try:
            path.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.parent.mkdir(0o700, exist_ok=True)
            file = cls(path, "x+")
        except OSError as error:
            if isinstance(error, FileExistsError) and path.is_file():
                message = f"{path} already exists. Resume it, or choose another id."
                raise DshError("SESSION_ALREADY_EXISTS", message) from None
            raise _unusable(path, error) from error
        try:
            file._write(header, durable=False)
        except DshError:
            file.delete()
            raise
        return file

    @classmethod
    def open(cls, path: Path) -> Self:
        with explained(path):
            return cls(path, "r+")

    def read(self, limit: int = -1) -> bytes:
        with explained(self._path):
            self._file.seek(0)
            return self._file.read(limit)

    @contextmanager
    def reading(self) -> Iterator[BinaryIO]:
        with explained(self._path), open(self._file.fileno(), "rb", closefd=False) as buffered:
            buffered.seek(0)
            yield buffered

    def continue_after(self, length: int, *, ends_line: bool) -> None:
        """What follows goes only at the next write, so a refused resume changes nothing."""
        self._has_debris = length < os.fstat(self._file.fileno()).st_size
        self._length = length
        self._separator = b"" if ends_line else b"\n"

    @override
    async def append(self, lines: Sequence[bytes]) -> None:
        await self._writes.run(lambda: self._write(b"\n".join([*lines, b""]), durable=self.fsync))

    def replace(self, data: bytes) -> None:
        """A crash leaves the old log or the new one. The file is closed afterwards."""
        partial = self._path.with_suffix(".partial")
        try:
            with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as new:
                new.write(data)
                new.flush()
                os.fsync(new.fileno())
            if sys.platform == "win32":
                self.close()
            partial.replace(self._path)
            _sync_directory(self._path.parent)
        except OSError as error:
            with suppress(OSError):
                partial.unlink()
            raise _unusable(self._path, error) from error
        self.close()

    def delete(self) -> None:
        if sys.platform == "win32":
            self.close()
        with explained(self._path):
            self._path.unlink()
        self.close()

    def close(self) -> None:
        if not self._file.closed:
            with self._file, suppress(OSError):
                _unlock(self._file)

    def _write(self, data: bytes, *, durable: bool) -> None:
        rest = memoryview(self._separator + data)
        try:
            if self._has_debris:
                self._file.truncate(self._length)
                self._has_debris = False
            self._file.seek(self._length)
            while rest:
                rest = rest[self._file.write(rest) :]
            if durable:
                os.fsync(self._file.fileno())
            if durable and not self._name_is_durable:
                _sync_directory(self._path.parent)
                self._name_is_durable = True
        except OSError as error:
            self._has_debris = True
            with suppress(OSError):
                self._file.truncate(self._length)
            raise _unusable(self._path, error) from error
        self._length, self._separator = self._file.tell(), b""
