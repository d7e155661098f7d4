"""A session in which nothing was said is not kept."""

from contextlib import suppress

from dsh_agent import Agent
from dsh_kernel import DshError
from dsh_runtime import Harness
from dsh_session import AssistantMessage, InboxSpliced, SessionPersistence, UserMessage

_SAID = (InboxSpliced, UserMessage, AssistantMessage)


def was_used(agent: Agent) -> bool:
    return any(isinstance(event.record, _SAID) for event in agent.session.events)


async def forget_if_unused(harness: Harness, agent: Agent) -> None:
    """For an agent that has been disposed of."""
    if not was_used(agent) and (logs := harness.scope.find(SessionPersistence)):
        with suppress(DshError):
            await logs.delete(agent.id)
