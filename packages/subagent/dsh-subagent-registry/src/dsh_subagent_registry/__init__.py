"""Runs subagents within their parent's rights and limits."""

from collections.abc import AsyncIterator

from dsh_agent import TURN_STOPPING, AgentRegistry
from dsh_kernel import Events, provider, task_group
from dsh_session import SESSION_EVENT
from dsh_subagent import Subagents
from dsh_subagent_registry._active import ActiveSubagents
from dsh_subagent_registry._delegation import Delegation, SubagentsConfig

__all__ = ["SubagentsConfig", "subagent_registry"]


@provider(Subagents)
async def subagent_registry(
    config: SubagentsConfig, agents: AgentRegistry, events: Events
) -> AsyncIterator[Subagents]:
    async with task_group() as tasks:
        subagents = ActiveSubagents(tasks)
        with (
            events.around(TURN_STOPPING, subagents.hold_turn),
            events.on(SESSION_EVENT, subagents.watch),
        ):
            yield Delegation(config, agents, events, subagents)
            await subagents.drain()
