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

    async def revise(self, draft: Question) -> str | None:
        """The draft's text as the person rewrites it. An interface with an editor opens that."""
        text = f"{draft.text}\n\nWrite the whole of it as you want it."
        return await self.answer(draft._replace(text=text))
