from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from dsh_agent import Agent
from dsh_kernel import Service
from dsh_session import SessionEvent
from dsh_subagent._values import CAPABILITIES, Capability, Child, Listed, Result, Task


class InProcess(ABC):
    """Children that are agents of this harness, bound by their parent's guards, hooks and sandbox.

    The service runs them. The provider says only what they know at the start.
    """

    capabilities: frozenset[Capability] = CAPABILITIES
    inherits_context = False

    @abstractmethod
    def seed(self, parent: Agent) -> Sequence[SessionEvent]:
        """The events with which the child's log begins. They hold no open turn."""


class External(ABC):
    """Children that are other programs. Each takes one task."""

    capabilities: frozenset[Capability] = frozenset()
    inherits_context = False

    @abstractmethod
    async def run(self, task: Task, child: Child) -> Result:
        """Do the task within a deadline. An exception becomes an `error` result.

        However it ends, also by cancellation, it leaves nothing running.
        """


Provider = InProcess | External


class Subagents(Service):
    """The ways to delegate, by name, and the children that are at work.

    A child ends when its parent is cancelled, reaches a limit or is disposed. Its usage is charged
    to its parent, whose turn does not end by itself while a child is running.
    """

    @abstractmethod
    def register(self, name: str, provider: Provider) -> AbstractContextManager[None]:
        """Raises `DUPLICATE_PROVIDER`. Running children outlive the block."""

    @property
    @abstractmethod
    def providers(self) -> Mapping[str, Provider]: ...

    @abstractmethod
    async def run(self, provider: str, task: Task) -> tuple[Child, Result]:
        """Start a child and wait for it. Cancellation ends it before it propagates.

        A child's failure is a result. These are raised before anything starts: `NO_PROVIDER`,
        `UNSUPPORTED_CAPABILITY`, `EMPTY_TASK`, `INVALID_MODEL`, `INVALID_SCHEMA`, `DEPTH_EXCEEDED`,
        `ACTIVATION_LIMIT_REACHED`, `TOKEN_LIMIT_REACHED` and `DRAINING`.
        """

    @abstractmethod
    def start(self, provider: str, task: Task) -> Child:
        """Like `run`, but the result reaches the parent later, as one message."""

    @abstractmethod
    async def send_message(self, sender: Agent, agent_id: str, text: str) -> None:
        """Tell the sender's parent or child something. A child that has ended is resumed.

        Raises `UNAUTHORIZED`, `NOT_RESUMABLE`, or one of the limits of `run`.
        """

    @abstractmethod
    def interrupt(self, caller: Agent, agent_id: str) -> bool:
        """Stop a descendant's turn, and say whether it was running. Raises `UNAUTHORIZED`.

        It keeps its unread messages and its own children.
        """

    @abstractmethod
    async def list(self, parent: Agent, *, descendants: bool = False) -> Sequence[Listed]:
        """Oldest first, and parents before their children. It resumes nothing."""
