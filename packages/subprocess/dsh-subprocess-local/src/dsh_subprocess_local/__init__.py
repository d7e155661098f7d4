"""Process trees on this machine. `dsh_process_tree` does the work, as it does remotely."""

from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager

import anyio
from typing_extensions import override

import dsh_process_tree as host
from dsh_kernel import Events, provider
from dsh_launch import NOTICE, Finding, Launch, answer_checkup
from dsh_portable.errors import HostError
from dsh_subprocess import (
    Collect,
    ExecutableNotFoundError,
    Process,
    Spawn,
    SpawnError,
    Subprocess,
    SubprocessConfig,
    Terminal,
)
from dsh_subprocess_local._process import LocalProcess, LocalTerminal, seam_errors

__all__ = ["LocalSubprocess", "subprocess_local"]

_DEFAULTS = SubprocessConfig()


class LocalSubprocess(Subprocess):
    def __init__(
        self, supervisor: host.Supervisor, cwd: str, pass_env: Collection[str] = ()
    ) -> None:
        self._supervisor = supervisor
        self._pass_env = pass_env
        self.cwd = cwd

    @override
    async def resolve_executable(self, command: str, env: Mapping[str, str] | None = None) -> str:
        try:
            return self._supervisor.resolve_executable(command, env)
        except HostError as error:
            raise _spawn_error(error, command) from None

    @override
    @asynccontextmanager
    async def spawn(self, spawn: Spawn) -> AsyncIterator[Process]:
        async with self._owned(_for_host(spawn)) as process:
            yield LocalProcess(process, has_stdin=spawn.stdin == "pipe")

    @override
    @asynccontextmanager
    async def spawn_terminal(
        self, spawn: Spawn, rows: int, columns: int
    ) -> AsyncIterator[Terminal]:
        on_terminal = _for_host(spawn)._replace(
            stdin="pipe", stdout="pipe", stderr="ignore", terminal=host.Size(rows, columns)
        )
        async with self._owned(on_terminal) as process:
            yield LocalTerminal(process, has_stdin=True)

    @override
    async def temp_directory(self, session_id: str) -> str:
        with seam_errors():
            return self._supervisor.temp_directory(session_id)

    @override
    async def dismiss_runners(self) -> None:
        await self._supervisor.dismiss_runners()

    @asynccontextmanager
    async def _owned(self, spawn: host.Spawn) -> AsyncIterator[host.Process]:
        await anyio.lowlevel.checkpoint_if_cancelled()
        try:
            with anyio.CancelScope(shield=True):
                process = await self._supervisor.spawn(spawn, self._pass_env)
        except HostError as error:
            raise _spawn_error(error, "".join(spawn.argv[:1])) from None
        try:
            yield process
        finally:
            with anyio.CancelScope(shield=True):
                await process.close()


def _for_host(spawn: Spawn) -> host.Spawn:
    stdout, stderr = (
        host.Collect(output.max_bytes, output.spill_directory, output.spill_max_bytes)
        if isinstance(output, Collect)
        else output
        for output in (spawn.stdout, spawn.stderr)
    )
    return host.Spawn(
        *(spawn.argv, spawn.cwd, spawn.grace, spawn.stdin, stdout, stderr, spawn.env, spawn.report),
        runner=host.Runner(*spawn.runner) if spawn.runner else None,
    )


def _spawn_error(error: HostError, command: str) -> SpawnError:
    if error.code == "EXECUTABLE_NOT_FOUND":
        return ExecutableNotFoundError(command)
    return SpawnError(error.code, str(error))


def _descendants(supervisor: host.Supervisor) -> Finding:
    if supervisor.follows_daemons:
        return Finding("ok", "processes", "A command's descendants end with it")
    detail = "A descendant that starts its own session, as daemons do, outlives its command"
    return Finding("warning", "processes", detail, "Stop such programs yourself.")


def _withheld(names: Collection[str]) -> list[Finding]:
    detail = f"Commands get these only if [subprocess] pass_env names them: {', '.join(names)}"
    return [Finding("ok", "environment", detail)] if names else []


@provider(Subprocess, world="local")
async def subprocess_local(
    launch: Launch, events: Events, config: SubprocessConfig = _DEFAULTS
) -> AsyncIterator[Subprocess]:
    supervisor = host.Supervisor(
        launch.secret_names, lambda text: events.emit(NOTICE, text), launch.env
    )

    async def examine() -> list[Finding]:
        return [_descendants(supervisor), *_withheld(supervisor.withheld_names(config.pass_env))]

    try:
        with answer_checkup(events, examine):
            yield LocalSubprocess(supervisor, str(launch.cwd), config.pass_env)
    finally:
        with anyio.CancelScope(shield=True):
            await supervisor.close()
