from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import NamedTuple

from typing_extensions import override

from dsh_kernel import unpacks_first
from dsh_network import Network
from dsh_sandbox import (
    Confined,
    Policy,
    Sandbox,
    SandboxMode,
    SandboxPolicy,
)
from dsh_shell import Finished, Output, Request, Running, Shell, ShellConfig
from dsh_shell_runner._denials import Ran, confinement_of
from dsh_shell_runner._dialects import Dialect
from dsh_shell_runner._relay import Relaying, piped, relaying
from dsh_subprocess import (
    Collect,
    Collected,
    ExecutableNotFoundError,
    Process,
    Spawn,
    Stream,
    Subprocess,
)

# Nobody is there to quit a pager, close an editor or type a password.
_UNATTENDED = {
    "NO_COLOR": "1",
    "PYTHONUNBUFFERED": "1",
    "DEBIAN_FRONTEND": "noninteractive",
    "GCM_INTERACTIVE": "never",
    "GIT_TERMINAL_PROMPT": "0",
    **dict.fromkeys(("PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
}
_NO_SESSION = ""
_NOTHING = Collected("", 0, "", 0)


@unpacks_first(2)
class Sandboxing(NamedTuple):
    sandbox: Sandbox
    policy: SandboxPolicy
    network: Network | None = None


class ShellRunner(Shell):
    def __init__(
        self,
        config: ShellConfig,
        dialect: Dialect,
        processes: Subprocess,
        walls: Sandboxing | None = None,  # Callers may pass it by this released name.
    ) -> None:
        super().__init__(config, processes.cwd)
        self._dialect = dialect
        self._processes = processes
        self._sandboxing = walls

    @property
    @override
    def sandbox_mode(self) -> SandboxMode | None:
        return self._sandboxing.policy.mode() if self._sandboxing else None

    @override
    @asynccontextmanager
    async def launch(self, request: Request) -> AsyncIterator[Running]:
        sandboxing, policy, confined = self._sandboxing, request.policy, None
        if sandboxing and policy is None:
            policy = await sandboxing.policy.resolve(request.session)
        spawn = self._spawn(request, await self._temp_directory(request, policy))
        if request.relay:
            spawn = piped(spawn, request.relay)
        async with AsyncExitStack() as stack:
            if sandboxing and policy and policy.mode != "danger-full-access":
                if network := sandboxing.network:
                    interactive = request.relay is not None and request.relay.interactive
                    access = network.access(request.session, policy, interactive=interactive)
                    policy, proxy_env = await stack.enter_async_context(access)
                    spawn = replace(spawn, env={**proxy_env, **spawn.env})
                confined = await sandboxing.sandbox.confine(spawn, policy)
                spawn = confined.spawn
            try:
                process = await stack.enter_async_context(self._processes.spawn(spawn))
            except ExecutableNotFoundError as error:
                if confined:
                    raise confined.failure("the command", str(error)) from None
                raise
            running = _RunningProcess(
                process, request._replace(policy=policy), confined, sandboxing
            )
            if request.relay:
                running.relaying = await stack.enter_async_context(relaying(process, request.relay))
            stack.callback(running.expect_a_signal)
            yield running

    async def _temp_directory(self, request: Request, policy: Policy | None) -> str:
        if policy:
            return policy.temp_directory
        session_id = request.session.id if request.session else _NO_SESSION
        return await self._processes.temp_directory(session_id)

    def _spawn(self, request: Request, temp: str) -> Spawn:
        env = {
            **_UNATTENDED,
            **dict.fromkeys(("TMPDIR", "TMP", "TEMP"), temp),
            **self._dialect.env,
            **request.env,
            "DSH_SHELL": "1",
        }
        if request.session:
            env["DSH_SESSION_ID"] = request.session.id
        output = Collect(request.max_output_bytes, temp, request.max_spill_bytes)
        return Spawn(
            self._dialect.argv(request.script),
            request.cwd,
            request.grace,
            stdin="ignore" if request.stdin is None else request.stdin,
            stdout=output,
            stderr=output,
            env=env,
        )


class _RunningProcess(Running):
    def __init__(
        self,
        process: Process,
        request: Request,
        confined: Confined | None,
        sandboxing: Sandboxing | None,
    ) -> None:
        super().__init__()
        self._process = process
        self._request = request
        self._sandboxing = sandboxing
        self._confined = confined
        self._signalled = False
        self.relaying: Relaying | None = None

    def expect_a_signal(self) -> None:
        """A runner that is stopped while it sets up exits as one that failed, but says nothing."""
        self._signalled = True

    @override
    async def wait(self) -> Finished:
        ended = await self._process.wait()
        stdout, stderr = await self.collected("stdout"), await self.collected("stderr")
        seen = await self.relaying.finish() if self.relaying else Output(stdout, stderr)
        sandbox = None
        if (confined := self._confined) and (policy := self._request.policy) and self._sandboxing:
            said = seen.stderr.text.strip()[-500:]
            if confined.runner_failed(ended) and (said or not self._signalled):
                raise confined.failure(
                    "the command", said or f"Its runner exited with {ended.code}."
                )
            ran = Ran(self._request, policy, confined, ended.code, seen)
            sandbox = await confinement_of(ran, self._sandboxing.sandbox, self._sandboxing.policy)
        return Finished(ended.code, ended.signal, stdout, stderr, sandbox)

    @override
    async def terminate(self) -> None:
        self.expect_a_signal()
        await self._process.terminate()

    @override
    async def collected(self, stream: Stream, offset: int = 0) -> Collected:
        return _NOTHING if self.relaying else await self._process.collected(stream, offset)
