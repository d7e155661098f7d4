"""The tools that read and stop jobs, and the notice that one has ended."""

from collections.abc import AsyncIterator
from weakref import WeakKeyDictionary

import anyio
from pydantic import Field

from dsh_agent import PRE_STEP, Agent, PreStep, StepInput
from dsh_jobs import JOB_ENDED, Job, Jobs
from dsh_kernel import Config, Events, Next, plugin
from dsh_llm import Message
from dsh_tools import Invocation, ToolArgs, ToolResult, Tools, ToolTraits, tool

__all__ = ["JobToolsConfig", "tool_jobs"]

_LONGEST_WAIT = 600
_STOPPING_SECONDS = 20

_WATCHES = ToolTraits(read_only=True, subject="job_id")
_CONTROLS = ToolTraits(subject="job_id")
_IDS = dict.fromkeys(("task_id", "bash_id", "shell_id", "id"), "job_id")


class JobToolsConfig(Config):
    max_wakes: int = Field(default=10, ge=0)
    """How many turns notices may start before the user next speaks."""


class OutputArgs(ToolArgs, spellings={**_IDS, "block": "wait", "timeout": "timeout_ms"}):
    job_id: str
    wait: bool | None = None
    timeout_ms: int = Field(default=30_000, gt=0)


class KillArgs(ToolArgs, spellings=_IDS):
    job_id: str
    reason: str | None = None


class JobTools:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    async def job_output(self, args: OutputArgs, call: Invocation) -> ToolResult:
        """Read a background job's new output. With wait, first wait for it to end."""
        job = self._jobs.get(call.agent, args.job_id)
        if args.wait:
            with anyio.move_on_after(min(args.timeout_ms, _LONGEST_WAIT * 1000) / 1000):
                await job.wait()
        return await _report(job)

    async def job_list(self, _: ToolArgs, call: Invocation) -> str:
        """List background jobs."""
        lines = [
            f"{job.id} {job.summary} — {job.work.label}" for job in self._jobs.list(call.agent)
        ]
        return "\n".join(lines) or "(no background jobs)"

    async def job_kill(self, args: KillArgs, call: Invocation) -> ToolResult:
        """Stop a background job."""
        job = self._jobs.get(call.agent, args.job_id)
        job.kill((args.reason or "")[:200])
        with anyio.move_on_after(_STOPPING_SECONDS):
            await job.wait()
        return await _report(job)


async def _report(job: Job) -> ToolResult:
    # Status first: were it to end during the read, its last output would seem to be complete.
    status, summary = job.status, job.summary
    output = await job.work.read() or "(no new output)"
    return ToolResult(f"{output}\n[status: {summary}]", meta={"jobId": job.id, "status": status})


class Notices:
    """Each wake starts a turn with fresh limits, so a chain of them has to end."""

    def __init__(self, max_wakes: int) -> None:
        self._max_wakes = max_wakes
        self._wakes: WeakKeyDictionary[Agent, int] = WeakKeyDictionary()

    def deliver(self, job: Job) -> None:
        if job.expected:
            return
        owner, text = job.owner, f"Background job {job.id} ended ({job.summary})."
        notice = Message.from_plugin("jobs", f"{text} job_output gives its output.")
        wakes = self._wakes[owner] = self._wakes.get(owner, 0) + (owner.status == "idle")
        if owner.status == "idle" and wakes > self._max_wakes:
            owner.inject(notice)
        else:
            owner.steer(notice)

    async def notice_the_user(self, step: PreStep, rest: Next[PreStep, StepInput]) -> StepInput:
        if any(message.source.kind == "user" for message in step.messages):
            self._wakes.pop(step.agent, None)
        return await rest(step)


@plugin
async def tool_jobs(
    config: JobToolsConfig, tools: Tools, jobs: Jobs, events: Events
) -> AsyncIterator[None]:
    offered, notices = JobTools(jobs), Notices(config.max_wakes)
    with (
        tools.register(
            tool(offered.job_output, timeout=_LONGEST_WAIT + 60, concurrent=True, traits=_WATCHES)
        ),
        tools.register(tool(offered.job_list, traits=_WATCHES)),
        tools.register(tool(offered.job_kill, traits=_CONTROLS)),
        events.on(JOB_ENDED, notices.deliver),
        events.around(PRE_STEP, notices.notice_the_user),
    ):
        yield
