from abc import ABC, abstractmethod

from dsh_batch._service import Meter
from dsh_batch._values import Attempt, Outcome


class CustomAttempt(Attempt, ABC):
    """An attempt that brings its own procedure, such as one of a race. A runner only hosts it."""

    @abstractmethod
    async def run(self, meter: Meter) -> Outcome | None:
        """Every model call must pass `meter`. A crash is an outcome, not an exception."""
