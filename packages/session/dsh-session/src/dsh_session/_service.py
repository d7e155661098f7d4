from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, TypeVar

from dsh_kernel import DshError, Event, Events, Service
from dsh_llm import Message
from dsh_session._events import Record, SessionEvent, SessionHeader, WorktreeOrigin
from dsh_session._projections import HISTORY, Projection
from dsh_session._records import DirectoryChanged

T = TypeVar("T")

_MOVED_TO = Projection[str | None](
    lambda: None,
    lambda cwd, event: event.record.cwd if isinstance(event.record, DirectoryChanged) else cwd,
    eager=True,
)


class Session(Service):
    """One open log. In an agent's scope, it is that agent's."""

    header: SessionHeader

    @property
    @abstractmethod
    def events(self) -> Sequence[SessionEvent]:
        """Every event. Old ones may be parsed anew at each read, so prefer `project` to a scan."""

    @abstractmethod
    def append(self, record: Record, *, replaces: tuple[int, int] | None = None) -> SessionEvent:
        """Add an event and emit `SESSION_EVENT`. It never waits, so it works under cancellation.

        Raises `INVALID_EVENT` for data that could not be read back, for a rewind into a step, or
        when called by a listener of `SESSION_EVENT`. The event reaches the disk within 200 ms.
        """

    @abstractmethod
    async def flush(self) -> None:
        """Return once every event so far is durable, or raise `SESSION_WRITE_FAILED`."""

    @abstractmethod
    def project(self, projection: Projection[T]) -> T:
        """The state after the latest event. Treat it as read-only."""

    @property
    def id(self) -> str:
        return self.header.id

    @property
    def cwd(self) -> str | None:
        """Where relative paths start. Permissions follow `header.cwd`, fixed while it is open."""
        return self.project(_MOVED_TO) or self.header.cwd

    def derive_messages(self) -> Sequence[Message]:
        return tuple(self.project(HISTORY).messages)


class Appended(NamedTuple):
    session: Session
    event: SessionEvent


SESSION_EVENT = Event[Appended]("session/event")
"""Fires as each event is appended to a log. A listener may read the session, but not append."""


class Sessions(Service):
    """Opens logs. Each has one writer at a time, across processes too."""

    @abstractmethod
    def create(
        self, header: SessionHeader, events: Events, seed: Sequence[SessionEvent] = ()
    ) -> AbstractAsyncContextManager[Session]:
        """Start a log that announces itself on `events`. Raises `SESSION_ALREADY_EXISTS`."""

    @abstractmethod
    def resume(self, session_id: str, events: Events) -> AbstractAsyncContextManager[Session]:
        """Reopen a log, and close whatever turn a crash left open.

        Raises `SESSION_NOT_FOUND`, `SESSION_LOCKED`, `SESSION_DAMAGED` or `SESSION_TOO_NEW`.
        """

    @abstractmethod
    async def fork(
        self,
        source: str,
        boundary: int | None = None,
        child_id: str | None = None,
        *,
        cwd: str | None = None,
        close_turn: bool = False,
    ) -> SessionHeader:
        """Store a copy of `source` through the event `boundary`, or all of it.

        The source may be open elsewhere. Prompts that it has queued are not run in the copy.
        `cwd` gives the copy another workspace. With `close_turn`, a copy that ends inside a turn
        is repaired as after a crash.

        Raises `OPEN_TURN`, `INVALID_BOUNDARY`, `SESSION_NOT_FOUND` or `SESSION_ALREADY_EXISTS`.
        """

    async def move(self, session_id: str, cwd: str, worktree: WorktreeOrigin | None = None) -> None:
        """Give a closed session another workspace, and tell its model. No file is moved.

        Raises as `resume` does, or `SESSION_CANNOT_MOVE`.
        """
        message = f"{type(self).__name__} cannot move a session. Put its workspace back."
        raise DshError("SESSION_CANNOT_MOVE", message)
