"""Subagents that start with their parent's finished turns."""

from collections.abc import AsyncIterator, Sequence

from typing_extensions import override

from dsh_agent import Agent
from dsh_kernel import plugin
from dsh_session import SessionEvent, TurnEnded
from dsh_subagent import InProcess, Subagents

__all__ = ["subagent_fork"]


class Fork(InProcess):
    inherits_context = True

    @override
    def seed(self, parent: Agent) -> Sequence[SessionEvent]:
        events = parent.session.events
        ends = (event.seq + 1 for event in reversed(events) if isinstance(event.record, TurnEnded))
        return events[: next(ends, 0)]


@plugin
async def subagent_fork(subagents: Subagents) -> AsyncIterator[None]:
    with subagents.register("fork", Fork()):
        yield
