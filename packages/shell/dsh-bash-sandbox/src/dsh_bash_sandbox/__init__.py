"""Bash inside the sandbox."""

from collections.abc import AsyncIterator

from dsh_kernel import provider
from dsh_network import Network
from dsh_sandbox import Sandbox, SandboxPolicy
from dsh_shell import Shell
from dsh_shell_runner import BashConfig, Sandboxing, ShellRunner, bash
from dsh_subprocess import Subprocess

__all__ = ["BashConfig", "bash_sandbox"]


@provider(Shell)
async def bash_sandbox(
    config: BashConfig,
    processes: Subprocess,
    sandbox: Sandbox,
    policy: SandboxPolicy,
    network: Network | None = None,
) -> AsyncIterator[Shell]:
    yield ShellRunner(config, bash(config), processes, Sandboxing(sandbox, policy, network))
