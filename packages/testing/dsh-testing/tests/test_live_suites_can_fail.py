"""Providers with one fault each fail the jobs and terminals suites."""

import pytest

from dsh_jobs import Jobs
from dsh_jobs_local import LocalJobs, jobs_local
from dsh_jobs_local._job import LocalJob
from dsh_kernel import Mount
from dsh_subprocess_local import subprocess_local
from dsh_terminal import Terminals
from dsh_terminal_bash import BashTerminals, terminal_bash
from dsh_terminal_bash._session import BashSession
from dsh_testing.suites.jobs import JobsSuite
from dsh_testing.suites.terminal import TerminalsSuite


async def does_nothing(*_):
    pass


def lists_everyones_jobs(self, owner):
    return [job for table in self._tables.values() for job in table.listed]


async def always_makes_a_job(self, owner, work, patience):
    return await self.start(owner, work)


@pytest.mark.parametrize(
    ("fault", "test"),
    [
        ((LocalJobs, "list", lists_everyones_jobs), "jobs_are_private_and_end_with_their_owner"),
        ((LocalJobs, "run", always_makes_a_job), "quick_work_leaves_no_record"),
        ((LocalJob, "wait", does_nothing), "a_kill_is_over_once_the_work_has_stopped"),
    ],
)
async def test_broken_jobs_fail(bench, monkeypatch, fault, test):
    async with bench(Mount("jobs", jobs_local)) as b:
        with monkeypatch.context() as patch:
            patch.setattr(*fault)
            with pytest.raises(AssertionError):
                await getattr(JobsSuite(), f"test_{test}")(b.scope.get(Jobs), b.agent)


@pytest.mark.only_on("linux", "darwin")
async def test_broken_terminals_fail(bench, monkeypatch):
    suite = TerminalsSuite()
    async with bench(Mount("subprocess", subprocess_local), Mount("terminals", terminal_bash)) as b:
        terminals = b.scope.get(Terminals)
        monkeypatch.setattr(BashTerminals, "list", lambda self, owner: [*self._owners])
        with pytest.raises(AssertionError):
            await suite.test_terminals_are_private_and_end_with_their_owner(terminals, b.agent)
        monkeypatch.setattr(BashSession, "unread", BashSession.scrollback)
        with pytest.raises(AssertionError):
            await suite.test_state_lasts_and_output_is_plain_and_read_once(
                await terminals.open(b.agent)
            )
