"""Gives each agent a scope and a session, and takes them down in order."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

from typing_extensions import override

from dsh_agent import (
    AGENT_CREATED,
    AGENT_DISPOSED,
    Agent,
    AgentFactory,
    AgentHandle,
    AgentOptions,
    AgentRegistry,
    Driver,
    Setup,
)
from dsh_kernel import DshError, Events, Mount, PluginError, Scope, plugin, provider, task_group
from dsh_session import Session, SessionEvent, SessionHeader, Sessions

OpenSession = Callable[[Events], AbstractAsyncContextManager[Session]]


class LiveAgents(AgentRegistry):
    """An agent's session is the first plugin in its scope and its driver is the last.

    So closing the scope, whoever does it, stops the turn first and closes the log last.
    """

    def __init__(self, scope: Scope, sessions: Sessions) -> None:
        self._scope = scope
        self._sessions = sessions
        self._factory: AgentFactory | None = None
        self._handles: dict[Scope, AgentHandle] = {}

    @override
    @asynccontextmanager
    async def set_factory(self, factory: AgentFactory) -> AsyncIterator[None]:
        if self._factory:
            raise DshError("DUPLICATE_FACTORY", "An agent loop is already registered. Keep one.")
        self._factory = factory
        try:
            yield
        finally:
            self._factory = None
            async with AsyncExitStack() as endings:  # One that fails must not spare the others.
                for handle in reversed(self._handles.values()):
                    endings.push_async_callback(handle.dispose)

    @override
    async def create(
        self,
        options: AgentOptions,
        header: SessionHeader,
        *,
        seed: Sequence[SessionEvent] = (),
        setup: Setup | None = None,
        owner: Scope | None = None,
    ) -> AgentHandle:
        return await self._start(
            lambda events: self._sessions.create(header, events, seed), options, setup, owner
        )

    @override
    async def resume(
        self,
        options: AgentOptions,
        session_id: str,
        *,
        setup: Setup | None = None,
        owner: Scope | None = None,
    ) -> AgentHandle:
        return await self._start(
            lambda events: self._sessions.resume(session_id, events), options, setup, owner
        )

    @override
    def get(self, agent_id: str) -> Agent | None:
        return next((agent for agent in self.list() if agent.id == agent_id), None)

    @override
    def list(self) -> Sequence[Agent]:
        return [handle.agent for handle in self._handles.values()]

    async def _start(
        self, opener: OpenSession, options: AgentOptions, setup: Setup | None, owner: Scope | None
    ) -> AgentHandle:
        self._required_factory()
        scope = (owner or self._scope).child()
        try:
            await self._open_session(scope, opener)
            if setup:
                await setup(scope)
            agent = self._required_factory().create_agent(scope, scope.get(Session), options)

            async def dispose() -> None:
                agent.cancel("disposed", keep_inbox=True)
                await scope.aclose()

            handle = self._handles[scope] = AgentHandle(agent, dispose)
            await scope.events.run(AGENT_CREATED, agent, _announced)
            await scope.mount(_driving(agent))
        except BaseException:
            await scope.aclose()
            raise
        return handle

    async def _open_session(self, scope: Scope, opener: OpenSession) -> None:
        @provider(Session)
        async def session(events: Events) -> AsyncIterator[Session]:
            try:
                async with opener(events) as opened:
                    yield opened
            finally:
                if handle := self._handles.pop(scope, None):
                    events.emit(AGENT_DISPOSED, handle.agent)

        try:
            await scope.mount(Mount("session", session))
        except PluginError as error:
            # The slot is our own device; the caller asked for a session.
            raise error.__cause__ or error from None

    def _required_factory(self) -> AgentFactory:
        if self._factory is None:
            message = "There is no agent factory. Add a loop to the profile, such as [agent-loop]."
            raise DshError("NO_FACTORY", message)
        return self._factory


async def _announced(_: Agent) -> None:
    pass


def _driving(agent: Driver) -> Mount:
    @plugin
    async def driver() -> AsyncIterator[None]:
        async with task_group() as tasks:
            tasks.start_soon(agent.drive)
            yield
            agent.cancel("disposed", keep_inbox=True)
            await agent.when_idle()

    return Mount("driver", driver)


@provider(AgentRegistry)
async def agent_registry(scope: Scope, sessions: Sessions) -> AsyncIterator[AgentRegistry]:
    yield LiveAgents(scope, sessions)
