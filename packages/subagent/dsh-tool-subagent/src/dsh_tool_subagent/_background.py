"""A child in the background. One that takes a single task is also a job, if there are jobs."""

from contextlib import ExitStack
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup
from typing_extensions import override

from dsh_agent import Agent
from dsh_jobs import Ending, Jobs, Work
from dsh_subagent import SUBAGENT_END, Child, ChildEnded, Subagents, Task
from dsh_tools import ToolResult

_ADVICE = "Carry on, or stop here to wait for its answer."


class Background(NamedTuple):
    subagents: Subagents
    jobs: Jobs | None
    tasks: TaskGroup

    async def start(self, provider: str, task: Task) -> ToolResult:
        child = self.subagents.start(provider, task)
        if child.continuable or self.jobs is None:
            return ToolResult(f"Started subagent {child.id}. {_ADVICE}", meta={"childId": child.id})
        work = _Watch(self.subagents, task.parent, child)
        try:
            job = await self.jobs.start(task.parent, work)
        except BaseException:
            self.subagents.interrupt(task.parent, child.id)
            raise
        # The parent gets the child's own news. A job that is waited for sends no second notice.
        self.tasks.start_soon(job.wait)
        text = f"Started subagent {child.id} as job {job.id}. {_ADVICE}"
        return ToolResult(text, meta={"childId": child.id, "jobId": job.id})


class _Watch(Work):
    kind = "subagent"

    def __init__(self, subagents: Subagents, parent: Agent, child: Child) -> None:
        self.label = child.label
        self._subagents = subagents
        self._parent = parent
        self._child = child
        self._unread = ""
        self._ending = Ending("killed")
        self._ended = anyio.Event()
        # From now, as the child may end before the job begins.
        self._listening = ExitStack()
        self._listening.enter_context(parent.events.on(SUBAGENT_END, self._note))

    @override
    async def run(self) -> Ending:
        try:
            await self._ended.wait()
        finally:
            self._subagents.interrupt(self._parent, self._child.id)
            with anyio.CancelScope(shield=True):
                await self._ended.wait()
        return self._ending

    @override
    async def read(self) -> str:
        unread, self._unread = self._unread, ""
        return unread

    def _note(self, ended: ChildEnded) -> None:
        if ended.child.id != self._child.id:
            return
        result = ended.result
        self._unread = result.answer
        if result.stop_reason == "completed":
            self._ending = Ending("completed")
        elif result.stop_reason != "aborted":
            self._ending = Ending("failed", result.diagnostic or result.stop_reason)
        self._listening.close()
        self._ended.set()
