"""State that is folded from the log."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from dsh_llm import Message, Usage
from dsh_session._events import SessionEvent
from dsh_session._records import (
    AssistantMessage,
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


def _apply_history(history: History, event: SessionEvent) -> History:
    record = event.record
    if isinstance(record, SystemMessage):
        history.system = record.message.text
    elif isinstance(record, UserMessage | AssistantMessage | ToolReturned):
        message = record.message
        if event.replaces:
            first, last = map(history.seqs.index, event.replaces)
            history.messages[first : last + 1] = [message]
            history.seqs[first : last + 1] = [event.seq]
        elif message.role != "assistant" or message.text or message.tool_calls:
            history.messages.append(message)
            history.seqs.append(event.seq)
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


HISTORY = Projection(History, _apply_history)
POSITION = Projection(Position, _apply_position)
USAGE = Projection(Usage, _apply_usage)
