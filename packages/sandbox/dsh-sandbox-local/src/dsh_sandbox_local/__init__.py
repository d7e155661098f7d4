"""Confines commands on the machine that runs the harness."""

from collections.abc import AsyncIterator, Mapping
from functools import cache, partial

import anyio.to_thread

from dsh_host.sandbox import SandboxHost
from dsh_host_sandbox import SandboxConfig, serve_sandbox
from dsh_kernel import BlockingCalls, Events, Scope, provider
from dsh_launch import Launch
from dsh_sandbox import Sandbox
from dsh_subprocess import Subprocess

__all__ = ["SandboxConfig", "sandbox_local"]


@provider(Sandbox, world="local")
async def sandbox_local(
    config: SandboxConfig,
    processes: Subprocess,
    scope: Scope,
    events: Events,
    launch: Launch | None = None,
) -> AsyncIterator[Sandbox]:
    env = launch.env if launch else None
    host = SandboxHost(config.backend, config.runner_command, dsh_home="", environment=env)
    confining = BlockingCalls()

    @cache
    def gateways() -> object:
        from dsh_host.gateway import Gateways  # Not needed before the first command.

        return Gateways(env)

    async def call(operation: str, arguments: Mapping[str, object]) -> object:
        if operation.startswith("gateway."):
            return await getattr(gateways(), operation.partition(".")[2])(**arguments)
        if operation == "release":
            await processes.dismiss_runners()
        work = partial(getattr(host, operation), **arguments)
        # Only `confine` comes with every step, and it is brief once a backend is chosen.
        return await (confining.run if operation == "confine" else anyio.to_thread.run_sync)(work)

    try:
        async with serve_sandbox(call, config, processes, scope, events) as sandbox:
            yield sandbox
    finally:
        with anyio.CancelScope(shield=True):  # A private /tmp may take long to remove.
            await anyio.to_thread.run_sync(host.close)
