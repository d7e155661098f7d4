from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from dsh_kernel import DshError, Service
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
    """How the first prompt begins."""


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

    def location(self, session_id: str) -> str | None:
        """The local file that holds this log as JSON lines, if there is one."""
        return None
