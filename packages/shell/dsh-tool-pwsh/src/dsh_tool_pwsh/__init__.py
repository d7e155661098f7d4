"""The `pwsh` tool."""

from collections.abc import AsyncIterator

from dsh_approval import Approval
from dsh_jobs import Jobs
from dsh_kernel import plugin
from dsh_sandbox import SandboxPolicy
from dsh_shell import Shell
from dsh_shell_tool import shell_tool
from dsh_tools import Tools

__all__ = ["tool_pwsh"]


@plugin
async def tool_pwsh(
    tools: Tools,
    shell: Shell,
    policy: SandboxPolicy | None,
    approval: Approval | None,
    jobs: Jobs | None,
) -> AsyncIterator[None]:
    with tools.register(shell_tool("pwsh", "PowerShell", shell, policy, approval, jobs)):
        yield
