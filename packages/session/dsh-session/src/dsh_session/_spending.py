from typing import NamedTuple

from dsh_llm import Usage
from dsh_session._events import SessionEvent
from dsh_session._projections import Projection
from dsh_session._records import AssistantMessage, TurnStarted, UsageCharged


class Tally(NamedTuple):
    """The sum of some model calls."""

    usage: Usage
    unmetered: int = 0
    """How many answers came with no token counts."""

    @property
    def cost(self) -> float | None:
        """In dollars. `None` before the first call, and if any call's cost is unknown."""
        return None if self.unmetered else self.usage.cost

    @property
    def has_unknown_cost(self) -> bool:
        return self.cost is None and bool(self.unmetered or self.usage.total_tokens)

    def plus(self, usage: Usage | None) -> "Tally":
        if usage is None:
            return Tally(self.usage, self.unmetered + 1)
        return Tally(self.usage + usage, self.unmetered)


class Spending(NamedTuple):
    """The sums include summaries, subagents and refused answers, but not interrupted calls."""

    request: Usage | None
    """The agent's own latest."""
    turn: Tally
    """Since the latest turn began."""
    session: Tally


def _apply(spent: Spending, event: SessionEvent) -> Spending:
    record = event.record
    if isinstance(record, TurnStarted):
        return spent._replace(turn=Tally(Usage()))
    if isinstance(record, UsageCharged):
        return Spending(
            spent.request, spent.turn.plus(record.usage), spent.session.plus(record.usage)
        )
    if isinstance(record, AssistantMessage) and not (record.interrupted or event.replaces):
        return Spending(
            record.usage, spent.turn.plus(record.usage), spent.session.plus(record.usage)
        )
    return spent


SPENDING = Projection(lambda: Spending(None, Tally(Usage()), Tally(Usage())), _apply, eager=True)
