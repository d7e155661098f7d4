"""Confines commands on an SSH host or in a container, with whichever backend works there."""

from collections.abc import AsyncIterator

from dsh_host_sandbox import SandboxConfig, serve_sandbox
from dsh_kernel import Events, Scope, provider
from dsh_remote_world import RemoteSubprocess, sandbox_call
from dsh_sandbox import Sandbox
from dsh_ssh import Ssh
from dsh_subprocess import Subprocess

__all__ = ["SandboxConfig", "sandbox_ssh"]


@provider(Sandbox, world="ssh")
async def sandbox_ssh(
    config: SandboxConfig, remote: Ssh, processes: Subprocess, scope: Scope, events: Events
) -> AsyncIterator[Sandbox]:
    # Any other provider, a wrapper too, is given the runner's real words.
    confining = processes.confining if isinstance(processes, RemoteSubprocess) else None
    call = sandbox_call(remote, config.backend, config.runner_command, confining)
    async with serve_sandbox(call, config, processes, scope, events) as sandbox:
        yield sandbox
