from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from dsh_agent._agent import Agent, AgentOptions, Driver
from dsh_kernel import Scope, Service
from dsh_session import Session, SessionEvent, SessionHeader

Setup = Callable[[Scope], Awaitable[object]]
"""Mounts plugins in a new agent's scope, before anyone can see the agent."""


class AgentFactory(ABC):
    """What a loop gives the registry."""

    @abstractmethod
    def create_agent(self, scope: Scope, session: Session, options: AgentOptions) -> Driver:
        """An agent that goes on from whatever `session` already holds."""


@dataclass(frozen=True, slots=True)
class AgentHandle:
    agent: Agent
    dispose: Callable[[], Awaitable[None]]
    """Stop the turn, unwind the scope and close the log. It raises as `Scope.aclose` does.

    What is queued stays in the log for a resume. Repeats wait for the first call.
    """


class AgentRegistry(Service):
    """The live agents. An agent also ends with its `owner` scope, or with the factory."""

    @abstractmethod
    def set_factory(self, factory: AgentFactory) -> AbstractAsyncContextManager[None]:
        """Fill the one slot for a loop. A second raises `DUPLICATE_FACTORY`."""

    @abstractmethod
    async def create(
        self,
        options: AgentOptions,
        header: SessionHeader,
        *,
        seed: Sequence[SessionEvent] = (),
        setup: Setup | None = None,
        owner: Scope | None = None,
    ) -> AgentHandle:
        """Start an agent on a new session. A failure or cancellation leaves nothing running.

        The agent's scope is a child of `owner`, so the owner's guards and restrictions bind it.
        """

    @abstractmethod
    async def resume(
        self,
        options: AgentOptions,
        session_id: str,
        *,
        setup: Setup | None = None,
        owner: Scope | None = None,
    ) -> AgentHandle:
        """Start an agent on a stored session."""

    @abstractmethod
    def get(self, agent_id: str) -> Agent | None:
        """`None` also while the agent's `setup` runs."""

    @abstractmethod
    def list(self) -> Sequence[Agent]: ...

    def roots(self) -> Sequence[Agent]:
        """The agents that no other agent started."""
        return [agent for agent in self.list() if not agent.session.header.delegation_depth]
