from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Literal

from dsh_kernel import Events, Scope
from dsh_llm import CallConfig, Message
from dsh_session import Session

Status = Literal["idle", "running"]
CancelCause = Literal["user", "parent", "hook", "disposed"]


@dataclass(frozen=True, slots=True)
class Limits:
    """Caps on one turn. `None` leaves a cap to the loop's settings."""

    max_steps: int | None = None
    max_tokens_total: int | None = None
    max_seconds: float | None = None
    max_cost: float | None = None
    """In dollars. A call whose cost cannot be known then fails the turn."""


@dataclass(frozen=True, slots=True)
class AgentOptions:
    model: CallConfig
    limits: Limits = field(default_factory=Limits)


class Agent(ABC):
    """A conversation that takes turns. Holding one gives no right to destroy it."""

    def __init__(self, scope: Scope, session: Session, options: AgentOptions) -> None:
        self.scope = scope
        """What is registered here is seen by this agent only, and ends with it."""
        self.session = session
        self.options = options
        """Assign to change the model or the limits, from the next step."""

    @property
    def id(self) -> str:
        return self.session.id

    @property
    def events(self) -> Events:
        return self.scope.events

    @property
    @abstractmethod
    def status(self) -> Status: ...

    @abstractmethod
    def followup(self, message: Message) -> None:
        """Queue a turn of its own, after those already queued."""

    @abstractmethod
    def steer(self, message: Message) -> None:
        """Add to the next step, and start a turn if none is running."""

    @abstractmethod
    def inject(self, message: Message) -> None:
        """Add to the next step, whenever that is."""

    @abstractmethod
    def cancel(self, cause: CancelCause = "user", *, keep_inbox: bool = False) -> None:
        """Abort the running turn and empty the queues. It never affects a later turn."""

    @abstractmethod
    async def when_idle(self) -> None:
        """Wait for all queued turns. Cancelling the wait leaves them running."""


class Driver(Agent):
    """An agent as its registry sees it."""

    @abstractmethod
    async def drive(self) -> None:
        """Take turns until cancelled. Input only queues up before this is called."""
