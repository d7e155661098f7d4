import json
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

import anyio
from typing_extensions import override

from dsh_kernel import DshError, Events, task_group, well_formed
from dsh_session import (
    HISTORY,
    SESSION_EVENT,
    Appended,
    EventLog,
    HistoryRewound,
    LogWriter,
    Projection,
    Record,
    Session,
    SessionEvent,
    StepEnded,
    StepStarted,
    StoredLog,
)

T = TypeVar("T")

BATCH_SECONDS = 0.2


class LoggedSession(Session):
    def __init__(self, stored: StoredLog, writer: LogWriter, bus: Events) -> None:
        self.header = stored.header
        events = stored.events
        self._events = events if isinstance(events, EventLog) else EventLog(events)
        self._writer = writer
        self._bus = bus
        self._unwritten: list[bytes] = []
        self._appended = anyio.Event()
        self._writing = anyio.Lock(fast_acquire=True)
        self._refusal: str | None = None

    @property
    @override
    def events(self) -> Sequence[SessionEvent]:
        return self._events

    @override
    def append(self, record: Record, *, replaces: tuple[int, int] | None = None) -> SessionEvent:
        if self._refusal:
            raise DshError("INVALID_EVENT", f"Cannot log {record.type}: {self._refusal}.")
        event = SessionEvent(len(self._events), time.time_ns() // 1_000_000, record, replaces)
        if replaces:
            _require_span(self, replaces)
        if isinstance(record, HistoryRewound):
            _require_between_steps(self._events, record.to)
        event, line = _storable(event)
        # Queued first: `add` may run projections, and an interrupt there must leave no gap.
        self._unwritten.append(line)
        self._appended.set()
        self._events.add(event, line)
        self._refusal = "a listener of the log may not append to it"
        try:
            self._bus.emit(SESSION_EVENT, Appended(self, event))
        finally:
            self._refusal = None
        return event

    @override
    async def flush(self) -> None:
        async with self._writing:
            if batch := self._unwritten[:]:
                # Cancelled half-way, we could not tell whether the batch was stored.
                with anyio.CancelScope(shield=True):
                    await self._writer.append(batch)
                    del self._unwritten[: len(batch)]

    @override
    def project(self, projection: Projection[T]) -> T:
        return self._events.project(projection)

    async def write_behind(self) -> None:
        while True:
            await self._appended.wait()
            await anyio.sleep(BATCH_SECONDS)
            self._appended = anyio.Event()
            # The events stay queued, and the next flush that something waits for reports it.
            with suppress(DshError):
                await self.flush()

    async def close(self) -> None:
        self._refusal = "the session is closed"
        with anyio.CancelScope(shield=True):
            await self.flush()


def _require_span(session: Session, span: tuple[int, int]) -> None:
    seqs = session.project(HISTORY).seqs
    try:
        seqs.index(span[1], seqs.index(span[0]))
    except ValueError:
        message = f"The events {span} are not a span of the history."
        raise DshError("INVALID_EVENT", message) from None


def _require_between_steps(events: Sequence[SessionEvent], seq: int) -> None:
    """Either end of a rewind, inside a step, could part a call from its result."""
    if seq >= len(events):
        raise DshError("INVALID_EVENT", f"Cannot rewind to event {seq}: it has not happened.")
    for end in (seq, len(events) - 1):
        before = (events[index].record for index in range(end, -1, -1))
        edge = next((each for each in before if isinstance(each, StepStarted | StepEnded)), None)
        if isinstance(edge, StepStarted):
            raise DshError("INVALID_EVENT", f"Cannot rewind: event {end} is inside a step.")


def _storable(event: SessionEvent) -> tuple[SessionEvent, bytes]:
    try:
        try:
            line = event.to_json()
        except ValueError:
            event = _with_valid_text(event)
            line = event.to_json()
        # One line that cannot be read back would make the whole log unreadable.
        SessionEvent.from_json(line)
    except (AttributeError, TypeError, ValueError) as error:
        message = f"Cannot log {event.type}: it does not survive as JSON."
        raise DshError("INVALID_EVENT", message) from error
    return event, line


def _with_valid_text(event: SessionEvent) -> SessionEvent:
    """Half a surrogate pair, from a model or a file name, must not make a session unwritable."""
    text = json.dumps(
        event.envelope(),
        ensure_ascii=False,
        default=lambda value: value.model_dump(exclude_none=True),
    )
    return SessionEvent.from_json(well_formed(text).encode())


@asynccontextmanager
async def open_session(stored: StoredLog, writer: LogWriter, bus: Events) -> AsyncIterator[Session]:
    session = LoggedSession(stored, writer, bus)
    try:
        async with task_group() as tasks:
            tasks.start_soon(session.write_behind)
            yield session
    finally:
        await session.close()
