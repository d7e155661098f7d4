"""The plan seam: a session that stays read-only until the user accepts a plan."""

from abc import abstractmethod
from typing import Literal

from dsh_agent import Agent
from dsh_kernel import Service
from dsh_sandbox import SandboxMode
from dsh_session import Record, Session

__all__ = ["PLAN", "PlanMode", "PlanModeChanged", "PlanProposed"]

PLAN = "plan"
"""Its name among the permission modes."""


class PlanModeChanged(Record):
    """From here on, the session is planning or is not."""

    type = "plan/mode"
    on: bool
    afterwards: SandboxMode | None = None
    """The sandbox's mode once the plan is accepted."""


class PlanProposed(Record):
    """The model put a plan to the user."""

    type = "plan/proposed"
    plan: str
    """With the user's edits."""
    outcome: Literal["accepted", "rejected", "unanswered"]


class PlanMode(Service):
    """While it is on, no call of the agent or of its subagents changes anything."""

    @abstractmethod
    def is_on(self, session: Session) -> bool:
        """It is in the log, so it outlasts a restart."""

    @abstractmethod
    def binding(self, agent: Agent) -> Session | None:
        """The planning session that binds an agent: its own, or that of the agent it works for."""

    @abstractmethod
    def afterwards(self, session: Session) -> SandboxMode | None:
        """The sandbox's mode that a planning session will go back to."""

    @abstractmethod
    def set(self, session: Session, *, on: bool) -> None:
        """For the user's own choice, from the next call. Off restores the mode from before."""
