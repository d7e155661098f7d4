"""State that is folded from the log."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypeVar, cast
from weakref import WeakKeyDictionary

from dsh_llm import Message, Usage
from dsh_session._events import SessionEvent
from dsh_session._records import (
    AssistantMessage,
    HistoryRewound,
    InboxSpliced,
    InboxTarget,
    MessageShortened,
    StepEnded,
    StepStarted,
    SystemMessage,
    ToolReturned,
    TurnEnded,
    TurnStarted,
    UsageCharged,
    UserMessage,
)

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Projection(Generic[T]):
    """Define one at module level, and read it with `Session.project`.

    Each event is applied once, so a read costs only the events since the last one. `apply` may
    change the state in place and return it. A resumed session rebuilds it from the log.

    Once a session has been asked for a projection, it also applies it to events that are about to
    leave memory. So the state should not hold on to every event.
    """

    initial: Callable[[], T]
    apply: Callable[[T, SessionEvent], T]
    with_log: Callable[[Sequence[SessionEvent]], T] | None = None
    """An open session starts with this instead, so that the state can look up old events."""
    eager: bool = False
    """Every long session applies it, asked or not, so that its first read need not parse old events
    again. `initial` must then make a new state each time, and `apply` must have no other effect."""

    def __post_init__(self) -> None:
        if self.eager:
            _EAGER[self] = None

    def begin(self, log: Sequence[SessionEvent]) -> T:
        return self.with_log(log) if self.with_log else self.initial()


_EAGER = WeakKeyDictionary[Projection[Any], None]()


def eager_projections() -> list[Projection[Any]]:
    # Not by iterating, as another thread may be importing a plugin.
    return [projection for reference in _EAGER.keyrefs() if (projection := reference())]


_ADDS, _SETS_SYSTEM, _REWINDS = -1, -2, -3


class _Outline:
    """Every change to a history, as numbers, from which a rewind works out the history anew."""

    def __init__(self) -> None:
        self._rows = array("i")

    def note(self, event: SessionEvent, first: int, last: int = 0) -> None:
        """`first` and `last` are the span that it replaces, or its kind and a rewind's target."""
        self._rows.extend((event.seq, first, last))

    def standing(self) -> tuple[int | None, list[int]]:
        """The events of the system prompt and of the messages, by what no rewind jumps over."""
        rows, kept = self._rows, array("i")
        horizon = rows[-3]
        for at in range(len(rows) - 3, -1, -3):
            if rows[at] <= horizon and rows[at + 1] == _REWINDS:
                horizon = rows[at + 2]
            elif rows[at] <= horizon:
                kept.append(at)
        system, seqs = None, list[int]()
        for at in reversed(kept):
            seq, first, last = rows[at : at + 3]
            if first == _SETS_SYSTEM:
                system = seq
            elif first == _ADDS:
                seqs.append(seq)
            else:
                seqs[seqs.index(first) : seqs.index(last) + 1] = [seq]
        return system, seqs


@dataclass
class History:
    """What the model sees."""

    system: str = ""
    messages: list[Message] = field(default_factory=list)
    seqs: list[int] = field(default_factory=list)
    """The event behind each message. After a replacement these no longer ascend."""
    rewritten_at: int = -1
    """The last event that did more than add a message. What was derived before it is stale."""
    _changes: list[SessionEvent] = field(default_factory=list, repr=False, compare=False)
    """Every message so far, if there is no `_log` to look old ones up in."""
    _log: Sequence[SessionEvent] | None = field(default=None, repr=False, compare=False)
    _outline: _Outline = field(default_factory=_Outline, repr=False, compare=False)


_MESSAGES = frozenset(
    {SystemMessage, UserMessage, AssistantMessage, ToolReturned, MessageShortened}
)


def _apply_history(history: History, event: SessionEvent) -> History:
    if type(record := event.record) in _MESSAGES:
        if history._log is None:
            history._changes.append(event)
        _change(history, event)
    elif type(record) is HistoryRewound:
        history._outline.note(event, _REWINDS, min(record.to, event.seq))
        return _rewound(history, event.seq)
    return history


def _change(history: History, event: SessionEvent) -> None:
    message = cast("UserMessage", event.record).message
    if type(event.record) is SystemMessage:
        history.system = message.text
        history._outline.note(event, _SETS_SYSTEM)
    elif event.replaces:
        first, last = map(history.seqs.index, event.replaces)
        history.messages[first : last + 1] = [message]
        history.seqs[first : last + 1] = [event.seq]
        history.rewritten_at = event.seq
        history._outline.note(event, *event.replaces)
    elif message.role != "assistant" or message.tool_calls or message.text:
        history.messages.append(message)
        history.seqs.append(event.seq)
        history._outline.note(event, _ADDS)


def _rewound(history: History, at: int) -> History:
    known = dict(zip(history.seqs, history.messages, strict=True))
    system, seqs = history._outline.standing()
    # In the log's order, which is the quick way to read old events.
    known |= {seq: _message_at(history, seq) for seq in sorted(seqs) if seq not in known}
    text = "" if system is None else _message_at(history, system).text
    messages = [known[seq] for seq in seqs]
    return replace(history, system=text, messages=messages, seqs=seqs, rewritten_at=at)


def _message_at(history: History, seq: int) -> Message:
    if history._log is None:
        event = history._changes[bisect_left(history._changes, seq, key=lambda each: each.seq)]
    else:
        event = history._log[seq]
    return cast("UserMessage", event.record).message


class Position(NamedTuple):
    """The latest turn and step, and whether they are still open."""

    turn: int = 0
    step: int = 0
    in_turn: bool = False
    in_step: bool = False


def _apply_position(position: Position, event: SessionEvent) -> Position:
    match event.record:
        case TurnStarted(turn=turn):
            return Position(turn, 0, in_turn=True)
        case StepStarted(step=step):
            return position._replace(step=step, in_step=True)
        case StepEnded():
            return position._replace(in_step=False)
        case TurnEnded():
            return position._replace(in_turn=False)
    return position


def _apply_usage(usage: Usage, event: SessionEvent) -> Usage:
    record = event.record
    if isinstance(record, AssistantMessage | UsageCharged) and record.usage:
        return usage + record.usage
    return usage


_Queues = dict[InboxTarget, list[Message]]


def _apply_inbox(queues: _Queues, event: SessionEvent) -> _Queues:
    if type(event.record) is InboxSpliced:
        event.record.apply(queues)
    return queues


def _apply_contexts(names: set[str], event: SessionEvent) -> set[str]:
    if isinstance(event.record, UserMessage) and (name := event.record.message.source.name):
        names.add(name)
    return names


CONTEXTS_TOLD = Projection[set[str]](set, _apply_contexts, eager=True)
"""The names under which plugins have ever added context to the history."""
INBOX = Projection[_Queues](dict, _apply_inbox, eager=True)
"""The messages that wait for a step or a turn. A queue that was never used is absent."""
HISTORY = Projection(History, _apply_history, lambda log: History(_log=log), eager=True)
POSITION = Projection(Position, _apply_position, eager=True)
USAGE = Projection(Usage, _apply_usage, eager=True)
