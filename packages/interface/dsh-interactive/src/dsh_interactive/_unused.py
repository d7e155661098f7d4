"""A session in which nothing was said is not kept."""

from collections.abc import Iterable
from contextlib import suppress

from dsh_agent import Agent
from dsh_kernel import DshError
from dsh_runtime import Harness
from dsh_session import (
    AssistantMessage,
    InboxSpliced,
    SessionEvent,
    SessionPersistence,
    UserMessage,
)

_SAID = (InboxSpliced, UserMessage, AssistantMessage)


def is_blank(events: Iterable[SessionEvent]) -> bool:
    return not any(isinstance(event.record, _SAID) for event in events)


def was_used(agent: Agent) -> bool:
    return not is_blank(agent.session.events)


async def forget_if_unused(harness: Harness, agent: Agent) -> None:
    """For an agent that has been disposed of."""
    if not was_used(agent) and (logs := harness.scope.find(SessionPersistence)):
        with suppress(DshError):
            await logs.delete(agent.id)
