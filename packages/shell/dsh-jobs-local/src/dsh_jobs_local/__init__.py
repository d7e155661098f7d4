"""Jobs as tasks of this process. What a job does may happen in any world."""

from collections.abc import AsyncIterator, Sequence

import anyio
from anyio.abc import TaskGroup
from pydantic import Field
from typing_extensions import override

from dsh_agent import Agent
from dsh_jobs import Job, Jobs, Work
from dsh_jobs_local._table import JobTable
from dsh_kernel import Config, DshError, Mount, plugin, provider, task_group

__all__ = ["JobsConfig", "LocalJobs", "jobs_local"]


class JobsConfig(Config):
    max_running: int = Field(default=10, gt=0)
    """Jobs at once, for each agent."""


class LocalJobs(Jobs):
    def __init__(self, config: JobsConfig, tasks: TaskGroup) -> None:
        self._config = config
        self._tasks = tasks
        self._tables: dict[Agent, JobTable] = {}
        self._enrolling = anyio.Lock(fast_acquire=True)

    @override
    async def start(self, owner: Agent, work: Work) -> Job:
        table = await self._table(owner)
        table.require_room()
        return table.register(table.launch(work))

    @override
    async def run(self, owner: Agent, work: Work, patience: float) -> Job | None:
        table = await self._table(owner)
        job = table.launch(work)
        try:
            with anyio.move_on_after(patience):
                await job.wait()
            if not job.over:
                table.require_room()
                return table.register(job)
        except BaseException:
            job.kill()
            with anyio.CancelScope(shield=True):
                await job.wait()
            raise
        if job.error:
            raise job.error
        table.require_open()
        return None

    @override
    def get(self, owner: Agent, job_id: str) -> Job:
        jobs = {job.id: job for job in self.list(owner)}
        if job_id not in jobs:
            known = ", ".join(jobs) or "none"
            raise DshError("NO_JOB", f"There is no job {job_id[:80]!r}. Yours are: {known}.")
        return jobs[job_id]

    @override
    def list(self, owner: Agent) -> Sequence[Job]:
        return tuple(self._tables[owner].listed) if owner in self._tables else ()

    async def aclose(self) -> None:
        for table in tuple(self._tables.values()):
            await table.aclose()

    async def _table(self, owner: Agent) -> JobTable:
        if owner not in self._tables:
            async with self._enrolling:
                if owner not in self._tables:
                    await self._enrol(owner)
        return self._tables[owner]

    async def _enrol(self, owner: Agent) -> None:
        """A plugin below the owner's scope ends its jobs while its log is still open."""
        table = JobTable(owner, self._tasks, self._config.max_running)

        @plugin
        async def owned_jobs() -> AsyncIterator[None]:
            self._tables[owner] = table
            try:
                yield
            finally:
                await table.aclose()
                del self._tables[owner]

        try:
            await owner.scope.child().mount(Mount("jobs", owned_jobs))
        except DshError as error:
            raise DshError(
                "OWNER_NOT_LIVE", "The agent has ended, so it can run no job."
            ) from error


@provider(Jobs)
async def jobs_local(config: JobsConfig) -> AsyncIterator[Jobs]:
    async with task_group() as tasks:
        jobs = LocalJobs(config, tasks)
        try:
            yield jobs
        finally:
            await jobs.aclose()
