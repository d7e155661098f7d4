"""State that is folded from the log."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar, cast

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
    """

    initial: Callable[[], T]
    apply: Callable[[T, SessionEvent], T]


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


_CHANGES = frozenset(
    {SystemMessage, UserMessage, AssistantMessage, ToolReturned, MessageShortened, HistoryRewound}
)


def _apply_history(history: History, event: SessionEvent) -> History:
    if type(event.record) in _CHANGES:
        history._changes.append(event)
        if isinstance(event.record, HistoryRewound):
            return _rewound(history._changes)
        _change(history, event)
    return history


def _change(history: History, event: SessionEvent) -> None:
    message = cast("UserMessage", event.record).message
    if type(event.record) is SystemMessage:
        history.system = message.text
    elif event.replaces:
        first, last = map(history.seqs.index, event.replaces)
        history.messages[first : last + 1] = [message]
        history.seqs[first : last + 1] = [event.seq]
        history.rewritten_at = event.seq
    elif message.role != "assistant" or message.tool_calls or message.text:
        history.messages.append(message)
        history.seqs.append(event.seq)


def _rewound(changes: list[SessionEvent]) -> History:
    """Replay the changes that no rewind jumps over."""
    standing, horizon = [], changes[-1].seq
    for event in reversed(changes):
        if event.seq > horizon:
            continue
        if isinstance(event.record, HistoryRewound):
            horizon = event.record.to
        else:
            standing.append(event)
    history = History(_changes=changes)
    for event in reversed(standing):
        _change(history, event)
    history.rewritten_at = changes[-1].seq
    return history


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


INBOX = Projection[_Queues](dict, _apply_inbox)
"""The messages that wait for a step or a turn. A queue that was never used is absent."""
HISTORY = Projection(History, _apply_history)
POSITION = Projection(Position, _apply_position)
USAGE = Projection(Usage, _apply_usage)
