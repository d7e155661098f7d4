import math
import shlex
import sys
from dataclasses import replace
from functools import partial

import anyio
from pydantic import Field

from dsh_agent import Agent
from dsh_approval import Approval
from dsh_escalation import Escalation, GrantingArgs
from dsh_jobs import Jobs
from dsh_kernel import DshError, task_group
from dsh_sandbox import SandboxPolicy
from dsh_shell import COMMAND_STARTED, Command, CommandStarted, Running, Shell
from dsh_shell_tool._rendering import render
from dsh_shell_tool._work import CommandWork
from dsh_tools import Arguments, Invocation, Tool, ToolResult, ToolTraits, respell, tool


def _script(command: object, _: Arguments) -> Arguments:
    match command:
        case ["bash" | "/bin/bash" | "sh", "-c" | "-lc", str(script)]:
            return {"command": script}
        case list() if all(isinstance(word, str) for word in command):
            return {"command": shlex.join(command)}
    return {}


class ShellArgs(
    GrantingArgs, spellings={"cmd": "command", "timeout": "timeout_ms", "cwd": "workdir"}
):
    command: str = Field(min_length=1)
    description: str | None = Field(default=None, description="What it does, in a few words.")
    timeout_ms: int | None = Field(default=None, gt=0)
    workdir: str | None = None
    run_in_background: bool | None = Field(
        default=None, description="For servers and long work. You are told when it ends."
    )


class BashArgs(ShellArgs, spellings={"command": _script}):
    """A list of words can be quoted for this language."""


def shell_tool(
    name: str,
    language: str,
    shell: Shell,
    policy: SandboxPolicy | None,
    approval: Approval | None,
    jobs: Jobs | None = None,
) -> Tool:
    """A tool that runs scripts in `language`. It can escalate if, and only if, `shell` confines."""
    escalation = Escalation(shell.sandbox_mode is not None, policy, approval)
    hidden = () if escalation.confines else GrantingArgs.model_fields

    async def run(args: ShellArgs, call: Invocation) -> ToolResult:
        if args.run_in_background and jobs is None:
            raise DshError("INVALID_ARGS", "there are no jobs here, so leave out run_in_background")
        command = Command(
            args.command,
            # An integer can be too large for a float.
            timeout=args.timeout_ms and min(args.timeout_ms, sys.maxsize) / 1000,
            cwd=args.workdir,
            session=call.agent.session,
            policy=await escalation.policy_for(args, call, _preview(args)),
        )
        timeout = shell.resolve(command).timeout

        def announce(running: Running) -> None:
            started = CommandStarted(call.agent.session, call.call_id, running)
            call.agent.events.emit(COMMAND_STARTED, started)

        if jobs is None:
            return render(await shell.run(command, announce), timeout, call.agent)
        work = CommandWork(name, _label(args.command), shell, command, announce, call.agent)
        how = _in_background if args.run_in_background else _in_foreground
        return await how(jobs, call.agent, work, timeout)

    made = tool(
        run,
        name=name,
        description=_description(language, shell, promotes=jobs is not None),
        timeout=math.inf,
        without=[*hidden, *(() if jobs else ["run_in_background"])],
        traits=ToolTraits(kind="execute", subject="command"),
    )
    return replace(made, respell=partial(respell, BashArgs)) if name == "bash" else made


async def _in_background(jobs: Jobs, owner: Agent, work: CommandWork, timeout: float) -> ToolResult:
    job = await jobs.start(owner, work)
    with anyio.move_on_after(timeout):
        async with task_group() as tasks:
            # With a waiter, a failure to start is this call's error and not also a notice.
            tasks.start_soon(job.wait)
            await work.launched.wait()
    if job.status == "failed":
        raise DshError("JOB_FAILED", job.detail)
    ended = f", which has already ended: {job.summary}" if job.over else ""
    return ToolResult(f"started background job {job.id}{ended}", meta={"jobId": job.id})


async def _in_foreground(jobs: Jobs, owner: Agent, work: CommandWork, timeout: float) -> ToolResult:
    late = f"after {timeout * 1000:.0f}ms"
    try:
        job = await jobs.run(owner, work, timeout)
    except DshError as error:
        if error.code != "TOO_MANY_JOBS":
            raise
        text = f"{await work.read() or '(no output)'}\n[timed out {late}] {error}"
        return ToolResult(text, meta={"timedOut": True})
    if job is None:
        assert work.finished
        return render(work.finished, timeout, owner)
    note = f"[still running {late}; moved to background job {job.id}]"
    return ToolResult(f"{await work.read() or '(no output)'}\n{note}", meta={"jobId": job.id})


def _label(script: str) -> str:
    line = " ".join(script[:1000].split())
    return line if len(line) <= 100 else f"{line[:99]}…"


def _preview(args: ShellArgs) -> str:
    """What an approver sees. The same command can mean something else in another directory."""
    where = f"# in {args.workdir!r}\n" if args.workdir else ""
    how = "# in the background\n" if args.run_in_background else ""
    return f"{where}{how}{args.command}"


def _description(language: str, shell: Shell, *, promotes: bool) -> str:
    default, longest = (shell.timeout_for(Command("", asked)) for asked in (None, math.inf))
    text = (
        f"Run a {language} command in a fresh shell with no stdin or terminal. Nothing persists "
        "between calls but files: use workdir, not cd, and processes left running are ended. "
        f"Timeout: {default * 1000:.0f} ms, at most {longest * 1000:.0f}"
        f"{'; then it goes on as a job' if promotes else ''}."
    )
    if shell.sandbox_mode is None:
        return text
    return f"{text} It is sandboxed; put scratch files in the directory that TMPDIR names."
