from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager

from dsh_batch._values import Attempt, Outcome
from dsh_kernel import Next, Service
from dsh_llm import LlmError, Reply, Streaming

BUDGET_SPENT = "BUDGET_SPENT"
"""The code with which a turn fails when the meter refuses a call."""


class Meter(ABC):
    """The one budget and request rate that every model call of a batch passes."""

    @abstractmethod
    async def admit(self) -> bool:
        """Wait for a call's turn. False means that the budget is spent."""

    @abstractmethod
    async def charge(self, cost: float | None) -> None:
        """Count a call that has ended, in dollars. `None` is unknown."""

    async def around_call(self, call: Streaming, rest: Next[Streaming, Reply]) -> Reply:
        """The listener of `LLM_STREAM` that brings a harness's calls under this meter."""
        if not await self.admit():
            raise LlmError.of(BUDGET_SPENT, "The budget of all attempts is spent.")
        try:
            reply = await rest(call)
        except LlmError as error:
            if error.usage:
                await self.charge(error.usage.cost)
            raise
        await self.charge(reply.usage.cost if reply.usage else None)
        return reply


RunAttempt = Callable[[Attempt], Coroutine[object, None, Outcome | None]]
"""Gives `None` if the meter cut the attempt short. A crash is an outcome, not an exception."""


class BatchRunner(Service):
    """Mounting one costs nothing, as its profile also serves other commands."""

    @abstractmethod
    def start(self, meter: Meter) -> AbstractAsyncContextManager[RunAttempt]:
        """Get ready for any number of attempts at once. Leaving the block ends them all."""
