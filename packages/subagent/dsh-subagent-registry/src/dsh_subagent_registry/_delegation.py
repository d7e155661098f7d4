"""The service: who may start, reach and stop whom."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import anyio
from pydantic import Field
from typing_extensions import override

from dsh_agent import Agent, AgentHandle, AgentRegistry
from dsh_kernel import Config, DshError, Events, Registry, Scope
from dsh_llm import CallConfig, Message
from dsh_session import DirectoryChanged, SessionHeader, SessionPersistence, UsageCharged
from dsh_structured_output import output_of_schema
from dsh_subagent import (
    CAPABILITIES,
    PROVIDERS_CHANGED,
    Child,
    External,
    InProcess,
    Listed,
    Provider,
    Result,
    Subagents,
    Task,
    ToolFilter,
)
from dsh_subagent_registry._activation import Activation, Work
from dsh_subagent_registry._active import ActiveSubagents
from dsh_subagent_registry._in_process import Descriptor, Errand
from dsh_subagent_registry._ledger import children_of, out_of_tokens


class SubagentsConfig(Config):
    max_depth: int = Field(default=1, ge=0)
    """1 allows children but no grandchildren, and 0 forbids delegation."""
    max_active_subagents: int = Field(default=8, ge=1)
    """At once, under one agent that a person started."""
    timeout: float = Field(default=3600, gt=0)
    """Seconds, for a child in this process. External providers have their own."""


class Delegation(Subagents):
    def __init__(
        self,
        config: SubagentsConfig,
        agents: AgentRegistry,
        events: Events,
        subagents: ActiveSubagents,
    ) -> None:
        self._config = config
        self._agents = agents
        self._events = events
        self._subagents = subagents
        self._providers = Registry[Provider]("DUPLICATE_PROVIDER")

    @override
    @contextmanager
    def register(self, name: str, provider: Provider) -> Iterator[None]:
        try:
            with self._providers.add(name, provider):
                self._events.emit(PROVIDERS_CHANGED, None)
                yield
        finally:
            self._events.emit(PROVIDERS_CHANGED, None)

    @property
    @override
    def providers(self) -> Mapping[str, Provider]:
        return self._providers

    @override
    async def run(self, provider: str, task: Task) -> tuple[Child, Result]:
        await anyio.lowlevel.checkpoint_if_cancelled()
        activation = self._launch(provider, task, background=False)
        try:
            await activation.done.wait()
        finally:
            activation.stop()
            with anyio.CancelScope(shield=True):
                await activation.done.wait()
        return activation.child, activation.result

    @override
    def start(self, provider: str, task: Task) -> Child:
        return self._launch(provider, task, background=True).child

    @override
    async def send_message(self, sender: Agent, agent_id: str, text: str) -> None:
        message = Message.from_plugin("subagent", f"Message from agent {sender.id}:\n{text}")
        if (own := self._subagents.active.get(sender.id)) and own.parent.id == agent_id:
            own.parent.steer(message)
            return
        child = children_of(sender.session).get(agent_id)
        if child is None:
            raise DshError("UNAUTHORIZED", f"{agent_id} is neither your subagent nor your parent.")
        if not child.continuable:
            raise DshError("NOT_RESUMABLE", f"{agent_id} takes one task only. Start another.")
        while activation := self._subagents.active.get(agent_id):
            await activation.ready.wait()
            if activation.agent:
                activation.interrupted = False
                activation.agent.steer(message)
                return
            await activation.done.wait()

        async def resume(owner: Scope) -> AgentHandle:
            return await self._agents.resume(sender.options, agent_id, owner=owner)

        self._admit(sender)
        errand = Errand(self._subagents, resume, message, self._config.timeout)
        self._subagents.launch(sender, child, errand.run, background=True)

    @override
    def interrupt(self, caller: Agent, agent_id: str) -> bool:
        if (activation := self._subagents.active.get(agent_id)) is None:
            return False
        if caller not in self._subagents.ancestors(agent_id):
            raise DshError("UNAUTHORIZED", f"{agent_id} is not one of your subagents.")
        activation.interrupt()
        return True

    @override
    async def list(self, parent: Agent, *, descendants: bool = False) -> Sequence[Listed]:
        async def below(parent_id: str, children: Mapping[str, Child]) -> Sequence[Listed]:
            listed = []
            for child in children.values():
                listed.append(Listed(child, parent_id, child.id in self._subagents.active))
                if descendants and child.in_process:
                    listed += await below(child.id, await self._children(parent.scope, child.id))
            return listed

        return await below(parent.id, children_of(parent.session))

    async def _children(self, scope: Scope, agent_id: str) -> Mapping[str, Child]:
        if agent := self._agents.get(agent_id):
            return children_of(agent.session)
        # A log that was deleted or damaged must not hide the other children.
        with suppress(DshError):
            stored = await scope.get(SessionPersistence).inspect(agent_id)
            return children_of(stored)
        return {}

    def _launch(self, name: str, task: Task, *, background: bool) -> Activation:
        provider = self._capable(name, task)
        if not task.prompt.strip():
            raise DshError("EMPTY_TASK", "The prompt is empty. Say what the subagent should do.")
        self._admit(task.parent)
        in_process = isinstance(provider, InProcess)
        child = Child(
            id=SessionHeader().id,
            provider=name,
            label=" ".join((task.label or task.prompt)[:80].split()),
            in_process=in_process,
            continuable=in_process and task.output_schema is None,
        )
        work: Work = (
            self._errand(provider, task, child).run
            if isinstance(provider, InProcess)
            else partial(_run_external, provider, task)
        )
        return self._subagents.launch(task.parent, child, work, background=background)

    def _capable(self, name: str, task: Task) -> Provider:
        if (provider := self._providers.get(name)) is None:
            known = ", ".join(self._providers) or "none"
            message = f'There is no subagent provider "{name}". The profile has: {known}.'
            raise DshError("NO_PROVIDER", message)
        for lacking in sorted(CAPABILITIES - provider.capabilities):
            if getattr(task, lacking) is not None:
                message = f'The subagent provider "{name}" takes no {lacking}. Leave it out.'
                raise DshError("UNSUPPORTED_CAPABILITY", message)
        return provider

    def _admit(self, parent: Agent) -> None:
        depth, width = self._config.max_depth, self._config.max_active_subagents
        if parent.session.header.delegation_depth >= depth:
            message = f"You cannot delegate: [subagents] has max_depth = {depth}. Do it yourself."
            raise DshError("DEPTH_EXCEEDED", message)
        if self._subagents.size_of_tree(parent) >= width:
            message = f"{width} subagents are running, which is the limit. Wait for one to end."
            raise DshError("ACTIVATION_LIMIT_REACHED", message)
        if any(map(out_of_tokens, (parent, *self._subagents.ancestors(parent.id)))):
            raise DshError("TOKEN_LIMIT_REACHED", "This turn has used up its max-tokens-total.")

    def _errand(self, provider: InProcess, task: Task, child: Child) -> Errand:
        parent, seed = task.parent, provider.seed(task.parent)
        model = task.model and CallConfig.parse(task.model).route
        allow, deny = task.tool_filter or ToolFilter()
        descriptor = Descriptor(model=model, persona=task.persona, allow=allow, deny=deny)
        header = SessionHeader(
            id=child.id,
            cwd=parent.session.header.cwd,
            worktree=parent.session.header.worktree,
            parent_session=parent.id,
            seed_length=len(seed) or None,
            origin="subagent",
            delegation_depth=parent.session.header.delegation_depth + 1,
        )

        async def create(owner: Scope) -> AgentHandle:
            handle = await self._agents.create(parent.options, header, seed=seed, owner=owner)
            session = handle.agent.session
            if seed:
                handle.agent.cancel("parent")  # What was queued in the seed is for the parent.
            session.append(descriptor)
            if (cwd := task.cwd or parent.session.cwd) and cwd != session.cwd:
                session.append(DirectoryChanged(cwd=cwd))
            return handle

        output = None if task.output_schema is None else output_of_schema(task.output_schema)
        message = Message.from_user(task.prompt)
        return Errand(self._subagents, create, message, self._config.timeout, output)


async def _run_external(provider: External, task: Task, activation: Activation) -> Result:
    child = activation.child
    result = await provider.run(task, child)
    if result.usage:
        task.parent.session.append(
            UsageCharged(
                purpose="subagent",
                provider=child.provider,
                model=task.model or "default",
                usage=result.usage,
            )
        )
    return result
