"""PowerShell inside the sandbox."""

from collections.abc import AsyncIterator

from dsh_kernel import provider
from dsh_network import Network
from dsh_sandbox import Sandbox, SandboxPolicy
from dsh_shell import Shell
from dsh_shell_runner import PwshConfig, Sandboxing, ShellRunner, pwsh
from dsh_subprocess import Subprocess

__all__ = ["PwshConfig", "pwsh_sandbox"]


@provider(Shell)
async def pwsh_sandbox(
    config: PwshConfig,
    processes: Subprocess,
    sandbox: Sandbox,
    policy: SandboxPolicy,
    network: Network | None = None,
) -> AsyncIterator[Shell]:
    yield ShellRunner(
        config, await pwsh(config, processes), processes, Sandboxing(sandbox, policy, network)
    )
