"""Tells the model where it is, so that its first steps need not find out."""

from collections.abc import AsyncIterator
from datetime import datetime

from dsh_agent import Agent
from dsh_kernel import plugin
from dsh_orientation._survey import survey
from dsh_session import HISTORY, Projection, SessionEvent, UserMessage
from dsh_system_prompt import SystemPrompt

__all__ = ["orientation"]

_CONTEXT = "orientation"

_Told = tuple[int, str] | None


def _note_told(told: _Told, event: SessionEvent) -> _Told:
    if isinstance(event.record, UserMessage) and event.record.message.source.name == _CONTEXT:
        return event.seq, event.record.message.text
    return told


_TOLD = Projection[_Told](lambda: None, _note_told, eager=True)


async def _describe(agent: Agent) -> str | None:
    """Once a day, and after compaction. In between, the model knows what it has changed."""
    opening = f"Date: {datetime.now().astimezone():%Y-%m-%d (%A)}\n"
    seq, told = agent.session.project(_TOLD) or (None, "")
    if told.startswith(opening) and seq in agent.session.project(HISTORY).seqs:
        return None
    return opening + "\n".join(await survey(agent))


@plugin
async def orientation(prompt: SystemPrompt) -> AsyncIterator[None]:
    with prompt.context(_CONTEXT, _describe):
        yield
