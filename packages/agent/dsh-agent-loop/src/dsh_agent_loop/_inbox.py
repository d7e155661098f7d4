"""Input that waits for a turn or a step. It lives in the log, so it survives a restart."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, NamedTuple

from dsh_llm import Message
from dsh_session import (
    HistoryRewound,
    InboxSpliced,
    InboxTarget,
    Projection,
    Session,
    SessionEvent,
    StepStarted,
    TurnEnded,
)


class _Input(NamedTuple):
    queues: dict[InboxTarget, list[Message]]
    claimed: list[Message]
    """Out of the queues and not yet in a step. It outlives a cancelled turn."""


def _apply(state: _Input, event: SessionEvent) -> _Input:
    queues, claimed = state
    match event.record:
        case InboxSpliced() as splice:
            removed = splice.apply(queues)
            if splice.inserted:  # The repair after a crash queues claimed input again.
                claimed[:] = [message for message in claimed if message not in splice.inserted]
            elif splice.outcome is None:
                claimed += removed
        case StepStarted() | HistoryRewound():
            claimed.clear()
        case TurnEnded(reason=reason) if reason.kind in ("blocked", "error"):
            claimed.clear()
    return state


_INPUT = Projection(lambda: _Input({"next-turn": [], "next-step": []}, []), _apply, eager=True)
_IN_A_LISTENER = ContextVar("in_a_listener", default=False)


class Inbox:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._steered = False
        """Whether the input for the next step deserves a turn of its own."""
        self._is_stopping = False

    @property
    def wants_turn(self) -> bool:
        # What steered may have been withdrawn since.
        return bool((self._steered and self.waiting("next-step")) or self.waiting("next-turn"))

    def waiting(self, target: InboxTarget) -> list[Message]:
        return self._session.project(_INPUT).queues[target]

    def add(self, target: InboxTarget, message: Message, *, steers: bool = False) -> None:
        start = len(self.waiting(target))
        self._session.append(InboxSpliced(target=target, start=start, inserted=(message,)))
        is_from_a_person = message.source.kind == "user" and not _IN_A_LISTENER.get()
        self._steered |= steers and (is_from_a_person or not self._is_stopping)

    @contextmanager
    def stopping(self) -> Iterator[None]:
        """What plugins steer with now continues this turn. A new one would have fresh limits."""
        self._is_stopping, token = True, _IN_A_LISTENER.set(True)
        try:
            yield
        finally:
            self._is_stopping = False
            _IN_A_LISTENER.reset(token)

    def claim(self, *, new_turn: bool) -> tuple[Message, ...]:
        """What a cancelled turn left comes first, so it too passes the guards of `PRE_STEP`."""
        self._steered = False
        self._take("next-step")
        if new_turn:
            self._take("next-turn", 1)
        return tuple(self._session.project(_INPUT).claimed)

    def clear(self) -> None:
        self._steered = False
        self._take("next-step", outcome="canceled")
        self._take("next-turn", outcome="canceled")

    def _take(
        self,
        target: InboxTarget,
        count: int | None = None,
        outcome: Literal["canceled"] | None = None,
    ) -> None:
        if taken := self.waiting(target)[:count]:
            self._session.append(
                InboxSpliced(target=target, start=0, removed_count=len(taken), outcome=outcome)
            )
