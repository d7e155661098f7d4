"""Decides each connection through a session's proxy, and publishes its ports."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace

from anyio.abc import TaskGroup
from typing_extensions import override

from dsh_agent import AGENT_DISPOSED, Agent, AgentRegistry
from dsh_kernel import DshError, Events, Next, provider, task_group
from dsh_launch import Finding, answer_checkup
from dsh_network import Access, Gate, Network, Wanted
from dsh_network_proxy._owner import Owner
from dsh_network_proxy._session import SessionNetwork
from dsh_network_proxy._wording import briefing
from dsh_sandbox import Policy, Sandbox, SandboxPolicy
from dsh_session import Session
from dsh_system_prompt import SystemPrompt
from dsh_tools import POST_EXECUTE, Outcome, ToolResult

__all__ = ["network_proxy"]


class ProxiedNetwork(Network):
    def __init__(
        self,
        sandbox: Sandbox,
        policies: SandboxPolicy,
        agents: AgentRegistry | None,
        events: Events,
        tasks: TaskGroup,
    ) -> None:
        self._sandbox = sandbox
        self._policies = policies
        self._agents = agents
        self._events = events
        self._tasks = tasks
        self._sessions: dict[str | None, SessionNetwork] = {}

    @override
    def access(
        self, session: Session | None, policy: Policy, *, interactive: bool = False
    ) -> AbstractAsyncContextManager[Access]:
        if _is_open(policy):
            return nullcontext(Access(policy, {}))
        return self._of(session).access(policy, interactive=interactive)

    @override
    async def request(self, session: Session, policy: Policy, wanted: Wanted) -> None:
        if not _is_open(policy):
            await self._of(session).request(policy, wanted)

    @override
    def gate(self, session: Session, policy: Policy, purpose: str) -> Gate:
        if _is_open(policy):
            return super().gate(session, policy, purpose)
        return self._of(session).gate(purpose)

    @override
    def published(self, session: Session) -> dict[int, int]:
        return network.published if (network := self._sessions.get(session.id)) else {}

    async def add_notes(self, outcome: Outcome, rest: Next[Outcome, ToolResult]) -> ToolResult:
        call = outcome.call
        if (network := self._sessions.get(call.agent.id)) is None:
            return await rest(outcome)
        network.call_ended()
        # A job's refusal goes with the next result that is about commands, not about a file.
        if call.traits.kind == "execute" or call.traits.subject is None:
            text = outcome.result.text
            if notes := [f"[sandbox: {note}]" for note in await network.notes_on(text)]:
                result = replace(outcome.result, text="\n".join([text, *notes]))
                outcome = replace(outcome, result=result)
        return await rest(outcome)

    async def describe(self, agent: Agent) -> str | None:
        network = self._sessions.get(agent.id)
        if _is_open(await self._policies.resolve(agent.session)):
            return None
        if network and network.failure:
            return "Network: off."
        gateway = network.gateway if network else None
        return briefing(
            self._policies.network_rules.allow_hosts,
            asks_ahead=bool(gateway and gateway.gap),
            own_loopback=gateway is None or gateway.own_loopback,
        )

    async def examine(self) -> list[Finding]:
        if _is_open(policy := await self._policies.resolve()):
            return []
        async with (network := self._of(None)).access(policy, interactive=False):
            if network.failure:
                return [Finding("warning", "network", f"no host can be reached. {network.failure}")]
        allowed = ", ".join(self._policies.network_rules.allow_hosts) or "none"
        return [Finding("ok", "network", f"a proxy asks about each new host; listed: {allowed}")]

    def forget(self, agent: Agent) -> None:
        if network := self._sessions.pop(agent.id, None):
            network.close()

    def _of(self, session: Session | None) -> SessionNetwork:
        key = session.id if session else None
        if key not in self._sessions:
            agent = self._agents.get(key) if self._agents and key else None
            owner, rules = Owner(agent, self._agents, self._events), self._policies.network_rules
            self._sessions[key] = SessionNetwork(self._sandbox, rules, owner, self._tasks)
        return self._sessions[key]


class _NoProxy(Network):
    @override
    def access(
        self, session: Session | None, policy: Policy, *, interactive: bool = False
    ) -> AbstractAsyncContextManager[Access]:
        return nullcontext(Access(policy, {}))

    @override
    async def request(self, session: Session, policy: Policy, wanted: Wanted) -> None:
        raise DshError("NETWORK_DENIED", "the profile has no sandbox to run a proxy in")


def _is_open(policy: Policy) -> bool:
    return policy.network or policy.mode == "danger-full-access"


@provider(Network)
async def network_proxy(
    sandbox: Sandbox | None,
    policies: SandboxPolicy | None,
    agents: AgentRegistry | None,
    prompt: SystemPrompt | None,
    events: Events,
) -> AsyncIterator[Network]:
    if sandbox is None or policies is None:  # A profile that extends `default` may drop them.
        yield _NoProxy()
        return
    async with task_group() as tasks:
        network = ProxiedNetwork(sandbox, policies, agents, events, tasks)
        with (
            answer_checkup(events, network.examine),
            events.on(AGENT_DISPOSED, network.forget),
            events.around(POST_EXECUTE, network.add_notes),
            prompt.context("network", network.describe) if prompt else nullcontext(),
        ):
            yield network
