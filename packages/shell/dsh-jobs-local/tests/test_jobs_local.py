import pytest

from dsh_jobs import Jobs
from dsh_jobs_local import jobs_local
from dsh_kernel import Mount, Swap
from dsh_launch import NOTICE
from dsh_testing.suites.jobs import Gated, JobsSuite

JOBS = Mount("jobs", jobs_local)


class TestLocalJobs(JobsSuite):
    @pytest.fixture
    async def agent(self, bench):
        async with bench(JOBS) as b:
            yield b.agent


async def test_the_user_hears_of_jobs_that_are_cut_short(bench):
    notices = []
    async with bench(JOBS) as b:
        await b.scope.get(Jobs).start(b.agent, Gated())
        with b.scope.events.on(NOTICE, notices.append):
            await b.handle.dispose()
    assert notices == ["Stopped background job test-1: gated work"]


async def test_a_resumed_session_does_not_reuse_an_id(bench):
    async with bench(JOBS) as b:
        await b.say("hello", "hi")
        await b.scope.get(Jobs).start(b.agent, Gated())
    async with bench(JOBS, resume=b.agent.id) as b:
        assert (await b.scope.get(Jobs).start(b.agent, Gated())).id == "test-2"


async def test_replacing_the_provider_stops_its_jobs_and_serves_the_same_agent(bench):
    async with bench(JOBS) as b:
        old = await b.scope.get(Jobs).start(b.agent, Gated())
        await b.scope.swap(Swap(remove=["jobs"]))
        await b.scope.mount(JOBS)
        new = await b.scope.get(Jobs).start(b.agent, Gated())
        assert (old.status, new.status) == ("killed", "running")


async def test_old_jobs_are_forgotten(bench):
    async with bench(JOBS) as b:
        jobs = b.scope.get(Jobs)
        for _ in range(60):
            job = await jobs.start(b.agent, Gated())
            job.kill()
            await job.wait()
        assert [job.id for job in jobs.list(b.agent)] == [f"test-{n}" for n in range(10, 61)]
