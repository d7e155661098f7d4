"""Input that waits for a turn or a step. It lives in the log, so it survives a restart."""

from typing import Literal

from dsh_llm import Message
from dsh_session import InboxSpliced, InboxTarget, Projection, Session, SessionEvent

_Queues = dict[InboxTarget, list[Message]]


def _splice(queues: _Queues, event: SessionEvent) -> _Queues:
    if isinstance(splice := event.record, InboxSpliced):
        end = splice.start + (splice.removed_count or 0)
        queues[splice.target][splice.start : end] = splice.inserted
    return queues


_QUEUES = Projection[_Queues](lambda: {"next-turn": [], "next-step": []}, _splice)


class Inbox:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.steered = False
        """Whether the input for the next step deserves a turn of its own."""

    def waiting(self, target: InboxTarget) -> list[Message]:
        return self._session.project(_QUEUES)[target]

    def add(self, target: InboxTarget, message: Message) -> None:
        start = len(self.waiting(target))
        self._session.append(InboxSpliced(target=target, start=start, inserted=(message,)))

    def claim(self, *, new_turn: bool) -> tuple[Message, ...]:
        self.steered = False
        return (*self._take("next-step"), *(self._take("next-turn", 1) if new_turn else ()))

    def clear(self) -> None:
        self.steered = False
        self._take("next-step", outcome="canceled")
        self._take("next-turn", outcome="canceled")

    def _take(
        self,
        target: InboxTarget,
        count: int | None = None,
        outcome: Literal["canceled"] | None = None,
    ) -> list[Message]:
        if taken := self.waiting(target)[:count]:
            self._session.append(
                InboxSpliced(target=target, start=0, removed_count=len(taken), outcome=outcome)
            )
        return taken
