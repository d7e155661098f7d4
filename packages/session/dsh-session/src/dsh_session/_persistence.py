from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from dsh_kernel import DshError, Service, well_formed
from dsh_session._events import SessionEvent, SessionHeader


@dataclass(frozen=True, slots=True)
class StoredLog:
    header: SessionHeader
    events: Sequence[SessionEvent]


@dataclass(frozen=True, slots=True)
class LogSummary:
    header: SessionHeader
    updated_at: int
    """Milliseconds since the epoch."""
    title: str = ""
    """The one that it was given, or else how the first prompt begins."""


def plain_title(title: str) -> str:
    """On one line. Raises `INVALID_TITLE` if that is empty, or longer than 200 characters."""
    if not 0 < len(line := well_formed(" ".join(title.split()))) <= 200:
        raise DshError("INVALID_TITLE", "A title has from 1 to 200 characters.")
    return line


class LogWriter(ABC):
    @abstractmethod
    async def append(self, lines: Sequence[bytes]) -> None:
        """Store events, each from `SessionEvent.to_json`, and return once they are durable.

        After `SESSION_WRITE_FAILED` none of them is stored, so the call may be repeated.
        """


class SessionPersistence(Service):
    """Where logs are kept. A writer holds an OS lock until its block ends."""

    @abstractmethod
    def create(self, header: SessionHeader) -> AbstractAsyncContextManager[LogWriter]:
        """Raises `SESSION_ALREADY_EXISTS`."""

    @abstractmethod
    def load(self, session_id: str) -> AbstractAsyncContextManager[tuple[StoredLog, LogWriter]]:
        """Open a log to continue it. Only a torn last record is dropped.

        Raises `SESSION_NOT_FOUND`, `SESSION_LOCKED`, `SESSION_DAMAGED` or `SESSION_TOO_NEW`,
        and then leaves the log as it was.
        """

    @abstractmethod
    async def inspect(self, session_id: str) -> StoredLog:
        """Read a log without locking or changing it."""

    @abstractmethod
    async def list(self) -> Sequence[LogSummary]:
        """Most recently written first. No log is read whole."""

    @abstractmethod
    async def delete(self, session_id: str) -> None:
        """Raises `SESSION_NOT_FOUND` or `SESSION_LOCKED`."""

    async def replace_header(self, header: SessionHeader) -> None:
        """Give a stored log a new header, all at once. Its events stay as they are.

        Raises `SESSION_NOT_FOUND` or `SESSION_LOCKED`. A store need not be able to.
        """
        raise DshError(
            "SESSION_CANNOT_MOVE",
            f"{type(self).__name__} cannot move a session. Put its workspace back, or export the "
            "session to the JSONL store.",
        )

    async def rename(self, session_id: str, title: str) -> None:
        """Give a log, even an open one, the title that `list` shows. It is `plain_title(title)`.

        Raises `SESSION_NOT_FOUND`. A store need not be able to.
        """
        raise DshError("SESSION_CANNOT_RENAME", f"{type(self).__name__} keeps no titles.")

    def location(self, session_id: str) -> str | None:
        """The local file that holds this log as JSON lines, if there is one."""
        return None
