"""The replay seam: a session log as a regression test."""

from abc import abstractmethod
from typing import NamedTuple

from dsh_agent import Agent
from dsh_kernel import Service
from dsh_llm import Message

__all__ = ["Replay", "Verdict"]


class Verdict(NamedTuple):
    matched: int
    """Tool results that were as recorded, subagents' included."""
    unplayed: int
    """Recorded steps that the agent has not reached."""
    difference: str | None
    """The first result that was not as recorded. Every later request fails with it."""


class Replay(Service):
    """For an agent whose model plays a log. For any other, both methods give `None`."""

    @abstractmethod
    async def next_task(self, agent: Agent) -> Message | None:
        """What the user said to begin the next unplayed step. Raises `INVALID_REPLAY`."""

    @abstractmethod
    def verdict(self, agent: Agent) -> Verdict | None: ...
