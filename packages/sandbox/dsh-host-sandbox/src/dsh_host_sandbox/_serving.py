"""Tells the user what is enforced: at each session's start, and in `dsh doctor`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio

from dsh_agent import AGENT_CREATED, AGENT_DISPOSED, Agent
from dsh_host_sandbox._private_home import note_private_entries
from dsh_host_sandbox._sandbox import HostCall, HostSandbox, SandboxConfig
from dsh_kernel import DshError, Events, Next, Scope
from dsh_launch import NOTICE, Finding, answer_checkup
from dsh_sandbox import Policy, Sandbox, SandboxPolicy
from dsh_subprocess import Subprocess
from dsh_tools import POST_EXECUTE, PRE_EXECUTE, Decision, Invocation

_PROPERTIES = {
    "writes": ("Sandbox: writes", "only in the writable roots and the session's temp directory"),
    "metadata": ("Sandbox: file modes", "modes, owners and times of outside files cannot change"),
    "protected": ("Sandbox: git files", ".git/hooks and .git/config are read-only"),
    "deny_write": ("Sandbox: deny_write", "its paths are read-only, also those that are missing"),
    "private": ("Sandbox: /tmp and home", "what commands add there is private to the session"),
    "caches": ("Sandbox: caches", "private to the project, and kept between its sessions"),
    "secrets": ("Sandbox: secrets", "the paths in deny_read are unreadable"),
    "network": ("Sandbox: network", "no direct connections"),
    "loopback": ("Sandbox: loopback", "private to each session"),
    "sockets": (
        "Sandbox: host services",
        "the machine's Unix sockets are hidden; see docs/security.md",
    ),
    "processes": ("Sandbox: processes", "other processes cannot be signalled or inspected"),
    "devices": ("Sandbox: devices", "/dev/shm and terminals are private"),
    "report": ("Sandbox: runner failures", "told apart from a command's own"),
    "harness": ("Sandbox: dsh itself", "its code is outside the writable roots"),
    "work": ("Sandbox: workspace", "files can be created and renamed"),
}
_OPEN_NETWORK = {
    "network": "on, as the profile allows",
    "loopback": "the machine's, as the network is on",
    "sockets": "Unix socket files are out of reach; abstract sockets may not be",
}
_HEAD_START_SECONDS = 0.2
_GOODBYE_SECONDS = 5.0
_REMEDY = "On Linux, install bubblewrap and util-linux, and allow user namespaces."


@asynccontextmanager
async def serve_sandbox(
    call: HostCall, config: SandboxConfig, processes: Subprocess, scope: Scope, events: Events
) -> AsyncIterator[Sandbox]:
    """The whole life of a provider. Nothing is probed until a session starts."""
    sandbox = HostSandbox(call, config)
    announcing = anyio.Lock(fast_acquire=True)
    settled: dict[str, str] = {}

    async def announce(agent: Agent) -> None:
        async with announcing:
            await _announce(sandbox, agent)

    async def created(agent: Agent, rest: Next[Agent, None]) -> None:
        await rest(agent)
        if not agent.session.header.delegation_depth:
            tasks.start_soon(announce, agent)

    async def release(agent: Agent) -> None:
        settled.pop(agent.id, None)
        sandbox.needed.set()
        async with announcing:  # Its probe would set up again what is released here.
            pass
        with suppress(DshError):
            survey = await sandbox.survey(processes.cwd, [await processes.temp_directory(agent.id)])
            await end(survey.paths[0])

    async def end(temp_directory: str) -> None:
        # The answer may be the only word of where some work went.
        with anyio.move_on_after(_GOODBYE_SECONDS, shield=True), suppress(DshError):
            for notice in await sandbox.release(temp_directory):
                events.emit(NOTICE, notice)

    async def examine() -> list[Finding]:
        try:
            return await _findings(sandbox, await _standing_policy(scope, processes))
        except DshError as error:
            return [Finding("failed", "Sandbox", str(error))]

    try:
        async with anyio.create_task_group() as tasks:
            with (
                events.around(AGENT_CREATED, created),
                events.around(PRE_EXECUTE, partial(_before_tool, sandbox, settled)),
                events.around(POST_EXECUTE, partial(note_private_entries, sandbox)),
                events.on(AGENT_DISPOSED, lambda agent: tasks.start_soon(release, agent)),
                answer_checkup(events, examine),
            ):
                yield sandbox
    finally:
        deadline = anyio.current_time() + _GOODBYE_SECONDS
        while sandbox.unreleased and anyio.current_time() < deadline:
            await end(sandbox.unreleased.pop())


async def _before_tool(
    sandbox: HostSandbox,
    settled: dict[str, str],
    call: Invocation,
    rest: Next[Invocation, Decision],
) -> Decision:
    """What file tools see in /tmp depends on the backend, so they wait for its choice."""
    policies, session = call.agent.scope.find(SandboxPolicy), call.agent.session
    if policies and policies.mode(session) != "danger-full-access":
        with suppress(DshError):  # A tool that needs the sandbox reports its failure.
            policy = await policies.resolve(session)
            if policy.private and settled.get(call.agent.id) != policy.temp_directory:
                with suppress(DshError):
                    await sandbox.inspect(policy)
                settled[call.agent.id] = policy.temp_directory
    return await rest(call)


async def _announce(sandbox: HostSandbox, agent: Agent) -> None:
    # The policy needs this service, so it cannot be one of this plugin's own needs.
    policies = agent.scope.find(SandboxPolicy)
    if policies is None or policies.mode(agent.session) == "danger-full-access":
        return
    try:
        policy = await policies.resolve(agent.session)
        # The probe should overlap the wait for the model, and not hold up the first request.
        with anyio.move_on_after(_HEAD_START_SECONDS):
            await sandbox.needed.wait()
        backend, gaps, skipped = await sandbox.inspect(policy)
        sandbox.check(backend, gaps)
    except DshError as error:
        agent.events.emit(NOTICE, f"No command can run. {error}")
        return
    why = f" ({'; '.join(skipped)})" if skipped else ""
    if gaps or skipped:
        state = f"has gaps: {'; '.join(gaps.values())}" if gaps else "is in use"
        agent.events.emit(NOTICE, f"The {backend} sandbox{why} {state}.")


async def _standing_policy(scope: Scope, processes: Subprocess) -> Policy:
    if policies := scope.find(SandboxPolicy):
        return await policies.resolve(mode="workspace-write")
    return Policy("workspace-write", processes.cwd, await processes.temp_directory("checkup"))


async def _findings(sandbox: HostSandbox, policy: Policy) -> list[Finding]:
    backend, gaps, skipped = await sandbox.inspect(policy)
    findings = [Finding("ok", "Sandbox", backend)]
    if skipped:
        detail = f"{backend}, in place of {'; '.join(skipped)}"
        findings = [Finding("warning", "Sandbox", detail, _REMEDY)]
    try:
        sandbox.check(backend, gaps)
    except DshError as error:
        findings = [Finding("failed", "Sandbox", str(error))]
    for name, (subject, enforced) in _PROPERTIES.items():
        detail = _OPEN_NETWORK.get(name, enforced) if policy.network else enforced
        findings.append(
            Finding("warning" if name in gaps else "ok", subject, gaps.get(name, detail))
        )
    return findings
