"""The one policy that shell, search and file tools share."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

import anyio
from typing_extensions import override

from dsh_agent import AGENT_DISPOSED, Agent, AgentRegistry
from dsh_kernel import DshError, Events, provider
from dsh_launch import NOTICE, Launch
from dsh_sandbox import MODES, NetworkRules, Policy, Sandbox, SandboxMode, SandboxPolicy, Widened
from dsh_sandbox_policy._config import PolicyConfig
from dsh_sandbox_policy._elsewhere import carried_over
from dsh_sandbox_policy._grants import widened
from dsh_sandbox_policy._paths import session_store, surveyed_policy
from dsh_session import Projection, Record, Session
from dsh_subprocess import Subprocess
from dsh_system_prompt import SystemPrompt

__all__ = ["ModeChanged", "PolicyConfig", "sandbox_policy"]

_NO_SESSION = "harness"


class ModeChanged(Record):
    """From here on, the session's commands and writes are confined in this mode."""

    type = "sandbox/mode"
    mode: SandboxMode


_MODE = Projection[SandboxMode | None](
    lambda: None,
    lambda mode, event: event.record.mode if isinstance(event.record, ModeChanged) else mode,
    eager=True,
)


class SessionPolicies(SandboxPolicy):
    def __init__(
        self,
        config: PolicyConfig,
        survey: Callable[[PolicyConfig, str, str], Awaitable[Policy]],
        sandbox: Sandbox,
        processes: Subprocess,
        agents: AgentRegistry | None,
    ) -> None:
        self._config = config
        self._survey = survey
        self._sandbox = sandbox
        self._processes = processes
        self._agents = agents
        self._surveyed: dict[str, tuple[str, Policy]] = {}
        self._lock = anyio.Lock(fast_acquire=True)

    @override
    def mode(self, session: Session | None = None) -> SandboxMode:
        if session is None:
            return self._config.mode
        own = session.project(_MODE)
        if parent := self._delegator(session):
            # Delegating must not widen what the user allowed.
            ceiling = self.mode(parent)
            return min(own or ceiling, ceiling, key=MODES.index)
        return own or self._config.mode

    @override
    def set_mode(self, session: Session, mode: SandboxMode) -> None:
        session.append(ModeChanged(mode=mode))

    @override
    async def resolve(
        self, session: Session | None = None, mode: SandboxMode | None = None
    ) -> Policy:
        async with self._lock:
            return replace(await self._paths(session), mode=mode or self.mode(session))

    @override
    async def widened(self, policy: Policy, reads: Sequence[str], writes: Sequence[str]) -> Widened:
        return await widened(self._sandbox, policy, reads, writes, self._config.deny_write)

    @property
    @override
    def network_rules(self) -> NetworkRules:
        return self._config.network_rules

    async def _paths(self, session: Session | None) -> Policy:
        """Found before the session's first command: later, the agent could have moved things."""
        key = session.id if session else _NO_SESSION
        if key in self._surveyed:
            known, policy = self._surveyed[key]
            with suppress(DshError):  # The call that needs the world reports its loss.
                # A remote world has a new one after each reconnection.
                if (current := await self._processes.temp_directory(key)) != known:
                    self._surveyed[key] = current, await self._with_temp_directory(policy, current)
            return self._surveyed.get(key, (known, policy))[1]
        temp_directory = await self._processes.temp_directory(key)
        parent = session and self._delegator(session)
        if parent and self._workspace(parent) == self._workspace(session):
            theirs = await self._paths(parent)
            # They share /tmp, where one often leaves a file for the other.
            policy = await self._with_temp_directory(theirs, temp_directory)
            policy = replace(policy, private=theirs.private)
        else:
            home, header = self._processes.cwd, session.header if session else None
            config = await carried_over(self._sandbox, self._config, home, header)
            policy = await self._survey(config, self._workspace(session), temp_directory)
            if not parent:
                self._require_unmoved(self._workspace(session), policy.workspace_root)
        self._surveyed[key] = temp_directory, policy
        return policy

    def _require_unmoved(self, named: str, real: str) -> None:
        """A session in a folder above may have put a link where a stored one's workspace was."""
        if named not in (real, self._processes.cwd):
            raise DshError(
                "WORKSPACE_MOVED",
                f"This session's workspace, {named}, now leads to {real}. "
                "Remove the link, or resume it with --cwd to move it.",
            )

    def _workspace(self, session: Session | None) -> str:
        return (session and session.header.cwd) or self._processes.cwd

    async def _with_temp_directory(self, policy: Policy, temp_directory: str) -> Policy:
        [real] = (await self._sandbox.survey(policy.workspace_root, [temp_directory])).paths
        readable = (real if each == policy.temp_directory else each for each in policy.allow_read)
        if private := policy.private:
            private = private._replace(session_store=session_store(private.root, real))
        return replace(policy, temp_directory=real, allow_read=tuple(readable), private=private)

    def forget(self, agent: Agent) -> None:
        self._surveyed.pop(agent.id, None)

    async def describe(self, agent: Agent) -> str:
        return _in_words(await self.resolve(agent.session))

    def _delegator(self, session: Session) -> Session | None:
        header = session.header
        if not (self._agents and header.delegation_depth and header.parent_session):
            return None
        parent = self._agents.get(header.parent_session)
        return parent.session if parent else None


def _in_words(policy: Policy) -> str:
    if policy.mode == "danger-full-access":
        return "Sandbox: danger-full-access. Nothing is confined."
    writable = f"$TMPDIR ({policy.temp_directory})"
    if policy.mode == "workspace-write":
        roots = "".join(f", {root}" for root in policy.writable_roots)
        writable = f"the workspace{roots} and {writable}. Git's hooks and config are read-only"
        if policy.deny_write:
            writable += f", as are {', '.join(policy.deny_write)}"
    # It holds under every backend, as the request must not wait for the choice of one.
    private = "Other writes fail, or go to a copy that the user never sees, as in /tmp and ~. "
    hidden = "Other folders, /tmp too, are" if policy.isolated else "Credential stores are"
    network = "The network is on." if policy.network else "There is no direct network."
    return (
        f"Sandbox: {policy.mode}. You can write only in {writable}. "
        f"{private if policy.private else ''}{hidden} hidden. {network}"
    )


@provider(SandboxPolicy)
async def sandbox_policy(
    config: PolicyConfig,
    sandbox: Sandbox,
    processes: Subprocess,
    launch: Launch,
    events: Events,
    prompt: SystemPrompt | None,
    agents: AgentRegistry | None,
) -> AsyncIterator[SandboxPolicy]:
    if launch.isolated:
        from dsh_sandbox_policy._isolation import IsolatedPolicies, isolated_policy

    def survey(config: PolicyConfig, workspace: str, temp: str) -> Awaitable[Policy]:
        warn = partial(events.emit, NOTICE)
        if launch.isolated:
            return isolated_policy(sandbox, config, launch, warn, workspace, temp)
        return surveyed_policy(sandbox, config, launch.home, warn, workspace, temp)

    kind = IsolatedPolicies if launch.isolated else SessionPolicies
    policies = kind(config, survey, sandbox, processes, agents)
    telling = prompt.context("sandbox", policies.describe) if prompt else nullcontext()
    with events.on(AGENT_DISPOSED, policies.forget), telling:
        yield policies
