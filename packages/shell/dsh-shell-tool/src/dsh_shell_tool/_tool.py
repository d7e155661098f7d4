import math

from pydantic import Field

from dsh_approval import Approval
from dsh_escalation import EscalatingArgs, Escalation
from dsh_sandbox import SandboxPolicy
from dsh_shell import Command, Shell
from dsh_shell_tool._rendering import render
from dsh_tools import Invocation, Tool, ToolResult, tool


class ShellArgs(EscalatingArgs):
    command: str = Field(min_length=1)
    description: str | None = Field(default=None, description="What it does, in a few words.")
    timeout_ms: int | None = Field(default=None, gt=0)
    workdir: str | None = None


def shell_tool(
    name: str, language: str, shell: Shell, policy: SandboxPolicy | None, approval: Approval | None
) -> Tool:
    """A tool that runs scripts in `language`. It can escalate if, and only if, `shell` confines."""
    escalation = Escalation(shell.sandbox_mode is not None, policy, approval)

    async def run(args: ShellArgs, call: Invocation) -> ToolResult:
        longest_ms = shell.config.max_timeout * 1000
        command = Command(
            args.command,
            timeout=args.timeout_ms and min(args.timeout_ms, longest_ms) / 1000,
            cwd=args.workdir,
            session=call.agent.session,
            policy=await escalation.policy_for(args, call, _preview(args)),
        )
        return render(await shell.run(command), shell.timeout_for(command))

    return tool(
        run,
        name=name,
        description=_description(language, shell),
        timeout=math.inf,
        without=escalation.hidden_arguments,
    )


def _preview(args: ShellArgs) -> str:
    """What an approver sees. The same command can mean something else in another directory."""
    return f"# in {args.workdir!r}\n{args.command}" if args.workdir else args.command


def _description(language: str, shell: Shell) -> str:
    default, longest = shell.timeout_for(Command("")), shell.config.max_timeout
    text = (
        f"Run a {language} command in a fresh shell with no stdin or terminal. Nothing persists "
        "between calls but files: use workdir, not cd, and processes left running are ended. "
        f"Timeout: {default * 1000:.0f} ms, at most {longest * 1000:.0f}."
    )
    if shell.sandbox_mode is None:
        return text
    return f"{text} It is sandboxed; put scratch files in the directory that TMPDIR names."
