"""The kinds of entry. Each has the `seq` of the event behind it, which no other entry has."""

from typing import Literal, NamedTuple

from dsh_llm import Message, Reasoning, Usage
from dsh_session import Record, TurnReason
from dsh_transcript._calls import Call, Result


class TurnStart(NamedTuple):
    seq: int
    turn: int


class StepStart(NamedTuple):
    """The model is about to be asked."""

    seq: int


class Dequeued(NamedTuple):
    """The person's messages left the queue. A policy may yet keep them from being a `Prompt`."""

    seq: int
    messages: tuple[Message, ...]
    withdrawn: bool
    """Whether they were taken back, and not taken up by the agent."""


class Prompt(NamedTuple):
    """The person's message, as the model got it."""

    seq: int
    message: Message


class Context(NamedTuple):
    """What the model was told by someone other than the person."""

    seq: int
    kind: Literal["system", "plugin", "summary"]
    message: Message


class Answer(NamedTuple):
    seq: int
    message: Message
    usage: Usage | None

    @property
    def reasoning(self) -> str:
        return "".join(each.text for each in self.message.content if isinstance(each, Reasoning))


class Notice(NamedTuple):
    """Something that befell the turn. After an `attempt`, drop what had streamed of the answer."""

    seq: int
    kind: Literal["attempt", "retry", "fallback", "compacting", "compacted"]
    text: str

    @property
    def was_announced(self) -> bool:
        """Whether `NOTICE` told of it as it happened, so that only a replay need show it."""
        return self.kind in ("retry", "fallback")


class TurnEnd(NamedTuple):
    seq: int
    turn: int
    reason: TurnReason


class Rewind(NamedTuple):
    """An undo or a redo: the model's history became what it was just after the event `to`."""

    seq: int
    to: int
    undone: tuple[int, ...]
    """The turns that it took back."""
    redone: tuple[int, ...]

    @property
    def text(self) -> str:
        changes = [f"Turn {turn} left the model's history." for turn in self.undone]
        changes += [f"Turn {turn} returned to the model's history." for turn in self.redone]
        return " ".join(changes) or "The model's history was rewound to an earlier point."


class Other(NamedTuple):
    """A plugin's record, such as a to-do list, for an interface that knows its type."""

    seq: int
    record: Record


Entry = (
    TurnStart
    | StepStart
    | Dequeued
    | Prompt
    | Context
    | Answer
    | Call
    | Result
    | Notice
    | TurnEnd
    | Rewind
    | Other
)
