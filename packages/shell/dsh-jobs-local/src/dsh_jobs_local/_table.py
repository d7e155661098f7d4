import anyio
from anyio.abc import TaskGroup

from dsh_agent import Agent
from dsh_jobs import JOB_ENDED, JobRegistered, JobSettled, Work
from dsh_jobs_local._job import LocalJob
from dsh_kernel import DshError
from dsh_launch import NOTICE
from dsh_session import Projection

_REMEMBERED = 50
_REGISTERED = Projection[int](
    int, lambda count, event: count + isinstance(event.record, JobRegistered), eager=True
)


class JobTable:
    """One agent's jobs."""

    def __init__(self, owner: Agent, tasks: TaskGroup, max_running: int) -> None:
        self.listed: list[LocalJob] = []
        self._owner = owner
        self._tasks = tasks
        self._max_running = max_running
        self._live: set[LocalJob] = set()
        """Also work that is awaited in the foreground, and so is not listed."""
        self._closed = False

    def require_open(self) -> None:
        if self._closed:
            raise DshError("OWNER_NOT_LIVE", "The agent is ending, so its work is stopped.")

    def require_room(self) -> None:
        self.require_open()
        if sum(not job.over for job in self.listed) >= self._max_running:
            message = f"{self._max_running} jobs are running already. Stop one with job_kill."
            raise DshError("TOO_MANY_JOBS", message)

    def launch(self, work: Work) -> LocalJob:
        self.require_open()
        job = LocalJob(self._owner, work)
        self._live.add(job)
        self._tasks.start_soon(job.run, self._ended)
        return job

    def register(self, job: LocalJob) -> LocalJob:
        session = self._owner.session
        # A resumed conversation still mentions the jobs of its earlier runs.
        job.id = f"{job.work.kind}-{session.project(_REGISTERED) + 1}"
        for old in [each for each in self.listed if each.over][:-_REMEMBERED]:
            self.listed.remove(old)
        self.listed.append(job)
        session.append(JobRegistered(id=job.id, label=job.work.label))
        return job

    async def aclose(self) -> None:
        self._closed = True
        cut_short = [job for job in self.listed if job.status == "running"]
        for job in self._live:
            job.kill("its agent ended")
        with anyio.CancelScope(shield=True):
            for job in tuple(self._live):
                await job.wait()
        for job in cut_short:
            self._owner.events.emit(NOTICE, f"Stopped background job {job.id}: {job.work.label}")

    def _ended(self, job: LocalJob) -> None:
        self._live.remove(job)
        if job.id:
            self._owner.session.append(JobSettled(id=job.id, status=job.status, detail=job.detail))
            self._owner.events.emit(JOB_ENDED, job)
