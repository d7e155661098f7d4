"""The subagent seam: hand a task to another agent."""

from dsh_subagent._events import (
    PROVIDERS_CHANGED,
    ROLES,
    SUBAGENT_END,
    SUBAGENT_START,
    ChildEnded,
    ChildStarted,
    SubagentEnded,
    SubagentStarted,
)
from dsh_subagent._service import External, InProcess, Provider, Subagents
from dsh_subagent._values import (
    CAPABILITIES,
    Capability,
    Child,
    Listed,
    Result,
    Role,
    StopReason,
    Task,
    ToolFilter,
)

__all__ = [
    "CAPABILITIES",
    "PROVIDERS_CHANGED",
    "ROLES",
    "SUBAGENT_END",
    "SUBAGENT_START",
    "Capability",
    "Child",
    "ChildEnded",
    "ChildStarted",
    "External",
    "InProcess",
    "Listed",
    "Provider",
    "Result",
    "Role",
    "StopReason",
    "SubagentEnded",
    "SubagentStarted",
    "Subagents",
    "Task",
    "ToolFilter",
]
