"""The question seam: a person who can answer an agent."""

from abc import abstractmethod
from typing import NamedTuple

from dsh_agent import Agent
from dsh_kernel import Service

__all__ = ["Question", "Respondent"]


class Question(NamedTuple):
    agent: Agent
    call_id: str
    text: str
    options: tuple[str, ...] = ()
    """Suggestions. The person may always write something else."""


class Respondent(Service):
    """An interface provides it in the scope of each agent that a person is watching."""

    @abstractmethod
    async def answer(self, question: Question) -> str | None:
        """Wait for the person. `None` means that they declined. Cancellation withdraws it."""
