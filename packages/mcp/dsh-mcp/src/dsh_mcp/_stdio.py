"""A server's process, on the harness's machine whatever the agent's world is."""

import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from dsh_kernel import DshError, reveal
from dsh_mcp._config import McpConfig
from dsh_portable.errors import HostError
from dsh_process_tree import Collect, Process, Spawn, Supervisor

STARTUP_VARIABLES = frozenset(
    ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LC_ALL")
) | frozenset(
    ("APPDATA", "LOCALAPPDATA", "USERPROFILE", "SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP")
)
_GRACE = 1.0


class Launcher:
    """Nothing that it starts outlives `close`, or the harness."""

    def __init__(
        self,
        warn: Callable[[str], None],
        workspace: Path,
        environment: Mapping[str, str] = os.environ,
    ) -> None:
        self._environment = environment
        self._withheld: set[str] = set()
        self._supervisor = Supervisor(self._withheld, warn, environment)
        self._workspace = workspace

    @asynccontextmanager
    async def started(self, command: str, config: McpConfig) -> AsyncIterator[Process]:
        # A supervisor passes on every variable that it is not told to withhold.
        self._withheld |= self._environment.keys() - STARTUP_VARIABLES
        spawn = Spawn(
            argv=[os.path.expanduser(command), *map(reveal, config.args)],
            cwd=str(config.cwd or self._workspace),
            grace=_GRACE,
            stdin="pipe",
            stdout="pipe",
            stderr=Collect(16_384),
            env={name: reveal(value) for name, value in config.env.items()},
        )
        try:
            with anyio.CancelScope(shield=True):
                process = await self._supervisor.spawn(spawn)
        except HostError as error:
            raise DshError(error.code, str(error)) from None
        try:
            yield process
        finally:
            with anyio.CancelScope(shield=True):
                # The protocol's way to stop a server is to close its input first.
                process.stdin.finish()
                with anyio.move_on_after(_GRACE):
                    await process.wait()
                await process.close()

    async def close(self) -> None:
        await self._supervisor.close()


async def exit_of(process: Process) -> str:
    """Why a server's output ended."""
    with anyio.move_on_after(2 * _GRACE):
        ended = await process.wait()
        return f"it exited with {ended.signal or f'code {ended.code}'}"
    return "it closed its output"


def stderr_tail(process: Process) -> str:
    said = process.collected("stderr")
    return said.tail if said.omitted else said.head + said.tail
