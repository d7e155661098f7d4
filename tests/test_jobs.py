"""Jobs and terminals on another machine: they use the seams alone."""

import pytest

import dsh_harness
from dsh_agent import AgentOptions, AgentRegistry
from dsh_llm import CallConfig
from dsh_remote_testing import far_side
from dsh_session import SessionHeader
from dsh_testing.model_server import ModelServer, call
from dsh_testing.suites.terminal import TerminalsSuite

pytestmark = pytest.mark.only_on("linux")

SLOTS = {
    "jobs.use": "jobs-local",
    "tool-jobs.use": "tool-jobs",
    "terminals.use": "terminal-bash",
}


@pytest.fixture(scope="module")
def side():
    with far_side("paramiko", {}) as side:
        yield side


@pytest.fixture
def cwd(side, monkeypatch):
    for name, value in side.env.items():
        monkeypatch.setenv(name, value)
    return side.machine.workspace()


async def test_a_remote_job_keeps_its_output_after_its_end(side, cwd, tmp_path, monkeypatch):
    server_job = "trap 'echo bye; exit' TERM; touch up; sleep 300 & wait"
    script = [
        call("bash", command=server_job, run_in_background=True),
        call("bash", command="until [ -e up ]; do sleep 0.05; done; sleep 1; pwd", timeout_ms=1),
        call("job_output", job_id="bash-2", wait=True),
        call("job_kill", job_id="bash-1"),
        "done",
    ]
    with ModelServer(script) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        settings = side.settings(cwd) | SLOTS
        async with dsh_harness.open(side.profile, cwd=tmp_path, set=settings) as harness:
            await harness.run("go")
    assert [*server.requests[-1].results[2:]] == [
        f"{cwd}\n[status: completed, exit code: 0]",
        "bye\n[status: killed]",
    ]


@pytest.mark.slow
class TestRemoteTerminals(TerminalsSuite):
    python = "/usr/bin/python3"

    @pytest.fixture
    async def agent(self, side, cwd, tmp_path):
        settings = side.settings(cwd) | SLOTS
        async with dsh_harness.open(side.profile, cwd=tmp_path, set=settings) as harness:
            options = AgentOptions(CallConfig.parse("openai/unused"))
            yield (await harness.get(AgentRegistry).create(options, SessionHeader(cwd=cwd))).agent
