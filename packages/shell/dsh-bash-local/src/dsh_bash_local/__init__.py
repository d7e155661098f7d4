"""Bash with no sandbox."""

from collections.abc import AsyncIterator

from dsh_kernel import provider
from dsh_shell import Shell
from dsh_shell_runner import BashConfig, ShellRunner, bash
from dsh_subprocess import Subprocess

__all__ = ["BashConfig", "bash_local"]


@provider(Shell)
async def bash_local(config: BashConfig, processes: Subprocess) -> AsyncIterator[Shell]:
    yield ShellRunner(config, bash(config), processes)
