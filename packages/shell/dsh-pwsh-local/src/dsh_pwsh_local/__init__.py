"""PowerShell with no sandbox."""

from collections.abc import AsyncIterator

from dsh_kernel import provider
from dsh_shell import Shell
from dsh_shell_runner import PwshConfig, ShellRunner, pwsh
from dsh_subprocess import Subprocess

__all__ = ["PwshConfig", "pwsh_local"]


@provider(Shell)
async def pwsh_local(config: PwshConfig, processes: Subprocess) -> AsyncIterator[Shell]:
    yield ShellRunner(config, await pwsh(config, processes), processes)
