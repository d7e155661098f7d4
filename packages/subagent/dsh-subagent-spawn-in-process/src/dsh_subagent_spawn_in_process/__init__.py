"""Subagents that start with an empty conversation."""

from collections.abc import AsyncIterator, Sequence

from typing_extensions import override

from dsh_agent import Agent
from dsh_kernel import plugin
from dsh_session import SessionEvent
from dsh_subagent import InProcess, Subagents

__all__ = ["subagent_spawn"]


class Fresh(InProcess):
    @override
    def seed(self, parent: Agent) -> Sequence[SessionEvent]:
        return ()


@plugin
async def subagent_spawn(subagents: Subagents) -> AsyncIterator[None]:
    with subagents.register("spawn", Fresh()):
        yield
