"""A start and an end, as events in the parent's scope and as records in the parent's log.

They come in pairs. A child that is continued starts and ends again under the same id.
"""

from collections.abc import Sequence
from typing import NamedTuple

from dsh_agent import Agent
from dsh_kernel import Event, Waterfall
from dsh_session import Record
from dsh_subagent._values import Child, Result, Role, StopReason


class ChildStarted(NamedTuple):
    parent: Agent
    child: Child


class ChildEnded(NamedTuple):
    parent: Agent
    child: Child
    result: Result


SUBAGENT_START = Event[ChildStarted]("subagent/start")
"""Comes before the child's agent exists, and so before any event of its session."""

SUBAGENT_END = Event[ChildEnded]("subagent/end")
"""Comes once the child's agent or process is gone."""

PROVIDERS_CHANGED = Event[None]("subagent/providers")
"""A kind of subagent was added or removed."""

ROLES = Waterfall[Agent, Sequence[Role]]("subagent/roles")
"""Gathers the roles that an agent may give its children. The first with a name wins."""


class SubagentStarted(Record):
    """The agent has given work to a subagent."""

    type = "subagent/start"
    child: Child


class SubagentEnded(Record):
    """A subagent has stopped working."""

    type = "subagent/end"
    child_id: str
    stop_reason: StopReason
    diagnostic: str | None = None
