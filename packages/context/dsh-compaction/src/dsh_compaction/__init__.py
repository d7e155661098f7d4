"""The compaction seam: a shorter history for the model, with nothing deleted from the log."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple

from dsh_agent import Agent
from dsh_kernel import Service, Waterfall
from dsh_llm import Failure, Message
from dsh_session import Record

__all__ = [
    "ESSENTIALS",
    "Compacted",
    "Compaction",
    "CompactionEnded",
    "CompactionStarted",
    "ContextUse",
    "SummaryWritten",
    "Trigger",
]

Trigger = Literal["threshold", "overflow", "demand"]

ESSENTIALS = Waterfall[Sequence[Message], tuple[Message, ...]]("compaction/essentials")
"""Asks what in a history must outlast compaction word for word, such as a to-do list.

A listener adds one message for each such thing. What the shorter history lacks is told again.
"""


class CompactionStarted(Record):
    """The history is about to be shortened."""

    type = "compaction/start"
    trigger: Trigger
    tokens: int


class SummaryWritten(Record):
    """One answer to a request with the purpose `compaction`."""

    type = "compaction/summary"
    text: str


class CompactionEnded(Record):
    """With an `error`, the history is as it was."""

    type = "compaction/end"
    tokens: int
    error: Failure | None = None


class ContextUse(NamedTuple):
    tokens: int
    """About how large the next request is."""
    window: int | None


class Compacted(NamedTuple):
    tokens_before: int
    tokens_after: int


class Compaction(Service):
    """A provider also decides by itself when a running agent needs it."""

    @abstractmethod
    async def compact_now(self, agent: Agent, instructions: str = "") -> Compacted:
        """Replace an idle agent's history with a summary. `instructions` say what it must keep.

        Raises `COMPACTION_BUSY`, `COMPACTION_EMPTY`, `COMPACTION_SUMMARY`, `COMPACTION_CHANGED`
        or the model's `LlmError`. Those and cancellation leave the history as it was. A turn that
        starts meanwhile waits.
        """

    @abstractmethod
    async def context_use(self, agent: Agent) -> ContextUse:
        """How full the window of the agent's model is. It costs only the new messages."""
