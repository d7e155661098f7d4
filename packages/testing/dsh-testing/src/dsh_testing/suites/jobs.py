"""What every provider of `Jobs` must do."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio
import pytest
from typing_extensions import override

from dsh_agent import Agent, AgentRegistry
from dsh_jobs import JOB_ENDED, Ending, Job, JobRegistered, Jobs, JobSettled, Work
from dsh_kernel import DshError
from dsh_session import SessionHeader

_PATIENCE = 30


class Gated(Work):
    """Ends when the test says so, and takes a moment to stop."""

    kind, label = "test", "gated work"

    def __init__(self, outcome: Ending | Exception | None = None) -> None:
        self.outcome = outcome or Ending("completed", "fine")
        self.started, self.gate = anyio.Event(), anyio.Event()
        self.stopped = False

    @override
    async def run(self) -> Ending:
        self.started.set()
        try:
            await self.gate.wait()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.01)
            self.stopped = True
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome

    @override
    async def read(self) -> str:
        return ""


@contextmanager
def _refused(code: str) -> Iterator[None]:
    with pytest.raises(DshError) as caught:
        yield
    assert caught.value.code == code


async def _over(job: Job) -> str:
    with anyio.fail_after(_PATIENCE):
        await job.wait()
    return job.summary


async def _fill(jobs: Jobs, agent: Agent) -> Gated:
    """Start jobs until one is refused, and give that one's work."""
    with _refused("TOO_MANY_JOBS"):
        for _ in range(1000):
            await jobs.start(agent, work := Gated())
    return work


class JobsSuite:
    """Give it an `agent` fixture: a live agent whose scope has your provider."""

    @pytest.fixture
    def jobs(self, agent: Agent) -> Jobs:
        return agent.scope.get(Jobs)

    async def test_a_job_is_listed_and_logged(self, jobs: Jobs, agent: Agent) -> None:
        job = await jobs.start(agent, work := Gated())
        assert job.id.startswith("test-")
        assert (job.status, jobs.get(agent, job.id), [*jobs.list(agent)]) == ("running", job, [job])
        work.gate.set()
        assert await _over(job) == "completed, fine"
        assert [event.record for event in agent.session.events][-2:] == [
            JobRegistered(id=job.id, label="gated work"),
            JobSettled(id=job.id, status="completed", detail="fine"),
        ]

    async def test_an_exception_fails_the_job(self, jobs: Jobs, agent: Agent) -> None:
        job = await jobs.start(agent, work := Gated(ValueError("no luck")))
        work.gate.set()
        await _over(job)
        assert job.status == "failed"
        assert "no luck" in job.detail

    async def test_a_kill_is_over_once_the_work_has_stopped(self, jobs: Jobs, agent: Agent) -> None:
        job = await jobs.start(agent, work := Gated())
        job.kill("first")
        job.kill("second")
        assert job.status == "stopping"
        assert await _over(job) == "killed, first"
        assert work.stopped

    async def test_a_late_kill_changes_nothing(self, jobs: Jobs, agent: Agent) -> None:
        job = await jobs.start(agent, work := Gated())
        work.gate.set()
        await _over(job)
        job.kill()
        assert job.status == "completed"

    async def test_only_an_end_that_nobody_awaited_is_news(self, jobs: Jobs, agent: Agent) -> None:
        ended: list[Job] = []
        lone, awaited, killed = [await jobs.start(agent, Gated()) for _ in range(3)]
        with agent.events.on(JOB_ENDED, ended.append), anyio.fail_after(_PATIENCE):
            with anyio.move_on_after(0.01):
                await lone.wait()
            killed.kill()
            for job in (lone, awaited):
                assert isinstance(job.work, Gated)
                job.work.gate.set()
            await awaited.wait()
            while len(ended) < 3:  # noqa: ASYNC110 - a wait would make the end expected
                await anyio.sleep(0.01)
        assert len(ended) == 3
        assert (lone.expected, awaited.expected, killed.expected) == (False, True, True)

    async def test_work_past_the_limit_never_runs(self, jobs: Jobs, agent: Agent) -> None:
        refused = await _fill(jobs, agent)
        first = jobs.list(agent)[0]
        first.kill()
        await _over(first)
        await jobs.start(agent, Gated())
        assert not refused.started.is_set()

    async def test_jobs_are_private_and_end_with_their_owner(
        self, jobs: Jobs, agent: Agent
    ) -> None:
        header = SessionHeader(cwd=agent.session.cwd)
        other = await agent.scope.get(AgentRegistry).create(agent.options, header)
        job = await jobs.start(other.agent, work := Gated())
        assert not jobs.list(agent)
        with _refused("NO_JOB"):
            jobs.get(agent, job.id)
        await other.dispose()
        assert (job.status, work.stopped) == ("killed", True)
        with _refused("OWNER_NOT_LIVE"):
            await jobs.start(other.agent, Gated())

    async def test_quick_work_leaves_no_record(self, jobs: Jobs, agent: Agent) -> None:
        logged = len(agent.session.events)
        fine, failing = Gated(), Gated(DshError("BROKEN", "It broke."))
        fine.gate.set()
        failing.gate.set()
        assert await jobs.run(agent, fine, _PATIENCE) is None
        with _refused("BROKEN"):
            await jobs.run(agent, failing, _PATIENCE)
        assert (len(jobs.list(agent)), len(agent.session.events)) == (0, logged)

    async def test_slow_work_becomes_a_job(self, jobs: Jobs, agent: Agent) -> None:
        job = await jobs.run(agent, work := Gated(), 0.01)
        assert job
        assert ([*jobs.list(agent)], work.stopped) == ([job], False)

    async def test_slow_work_past_the_limit_is_stopped(self, jobs: Jobs, agent: Agent) -> None:
        work = await _fill(jobs, agent)
        with _refused("TOO_MANY_JOBS"):
            await jobs.run(agent, work, 0.01)
        assert work.stopped

    async def test_cancelling_run_stops_the_work(self, jobs: Jobs, agent: Agent) -> None:
        work = Gated()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(jobs.run, agent, work, _PATIENCE)
            await work.started.wait()
            tasks.cancel_scope.cancel()
        assert work.stopped
        assert not jobs.list(agent)
