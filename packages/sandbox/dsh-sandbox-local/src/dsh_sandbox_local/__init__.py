"""Confines commands on the machine that runs the harness."""

from collections.abc import AsyncIterator, Mapping
from functools import partial

import anyio.to_thread

from dsh_host.sandbox import SandboxHost
from dsh_host_sandbox import SandboxConfig, serve_sandbox
from dsh_kernel import Events, Scope, provider
from dsh_sandbox import Sandbox
from dsh_subprocess import Subprocess

__all__ = ["SandboxConfig", "sandbox_local"]


@provider(Sandbox, world="local")
async def sandbox_local(
    config: SandboxConfig, processes: Subprocess, scope: Scope, events: Events
) -> AsyncIterator[Sandbox]:
    host = SandboxHost(config.backend, config.runner_command)

    async def call(operation: str, arguments: Mapping[str, object]) -> object:
        return await anyio.to_thread.run_sync(partial(getattr(host, operation), **arguments))

    try:
        async with serve_sandbox(call, config, processes, scope, events) as sandbox:
            yield sandbox
    finally:
        host.close()
