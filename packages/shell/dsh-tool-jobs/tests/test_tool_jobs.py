import json
import os
import tracemalloc

import anyio
import pytest

from dsh_bash_local import BashConfig, bash_local
from dsh_jobs import JobRegistered, Jobs
from dsh_jobs_local import JobsConfig, jobs_local
from dsh_kernel import Mount
from dsh_llm import Message
from dsh_session import TurnEnded
from dsh_subprocess_local import subprocess_local
from dsh_testing.suites.jobs import Gated
from dsh_tool_bash import tool_bash
from dsh_tool_jobs import JobToolsConfig, tool_jobs
from dsh_tools import Tools

BASH = (
    Mount("subprocess", subprocess_local),
    Mount("shell", bash_local, BashConfig(grace=5, max_spill_bytes=2**20)),
    Mount("tool-bash", tool_bash),
)
JOBS = (
    Mount("jobs", jobs_local, JobsConfig(max_running=2)),
    Mount("tool-jobs", tool_jobs, JobToolsConfig(max_wakes=2)),
)
GATE = "until [ -e go ]; do sleep 0.01; done"


@pytest.fixture
async def b(bench):
    async with bench(*BASH, *JOBS) as b:
        yield b


async def until(condition):
    with anyio.fail_after(60):
        while not condition():  # noqa: ASYNC110
            await anyio.sleep(0.01)


async def finish(b, tmp_path):
    """Open the gate only once job_output waits."""
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(b.scope.get(Jobs).get(b.agent, "bash-1").wait)
        await anyio.lowlevel.checkpoint()
        (tmp_path / "go").touch()
    return (await b.call("job_output", job_id="bash-1", wait=True)).text


def notices(b):
    return [m.text for m in b.model.requests[-1].messages if m.source.name == "jobs"]


async def end_a_job(b):
    job = await b.scope.get(Jobs).start(b.agent, work := Gated())
    work.gate.set()
    await until(lambda: job.over)


async def test_output_is_read_once_and_the_exit_code_is_kept(b, tmp_path):
    command = f"echo one; touch said; {GATE}; echo two >&2; exit 3"
    started = await b.call("bash", command=command, run_in_background=True)
    assert started.text == "started background job bash-1"
    await until((tmp_path / "said").exists)
    assert (await b.call("job_output", job_id="bash-1")).text == "one\n[status: running]"
    waited = await b.call("job_output", job_id="bash-1", wait=True, timeout_ms=10)
    assert waited.text == "(no new output)\n[status: running]"
    assert (await b.call("job_list")).text == f"bash-1 running — {command}"
    assert await finish(b, tmp_path) == "[stderr]\ntwo\n[status: completed, exit code: 3]"
    assert (await b.call("job_output", job_id="bash-1")).text.startswith("(no new output)")
    assert not notices(b)


async def test_a_quick_command_is_no_job(b):
    assert (await b.call("bash", command="echo hi; exit 2")).text == "hi\n[exit code: 2]"
    assert (await b.call("bash", command="true", workdir="nowhere")).error_code == "INVALID_CWD"
    assert (await b.call("job_list")).text == "(no background jobs)"
    assert not b.records(JobRegistered)


async def test_a_slow_command_becomes_a_job_and_loses_nothing(b, tmp_path):
    slow = await b.call("bash", command=f"echo one; {GATE}; echo two", timeout_ms=300)
    assert slow.text.endswith("[still running after 300ms; moved to background job bash-1]")
    lines = f"{slow.text}\n{await finish(b, tmp_path)}".splitlines()
    assert [line for line in lines if line[0] not in "[("] == ["one", "two"]


async def test_past_the_limit_a_slow_command_times_out(b):
    results = [await b.call("bash", command="sleep 60", run_in_background=True) for _ in range(3)]
    assert [result.error_code for result in results] == [None, None, "TOO_MANY_JOBS"]
    slow = await b.call("bash", command="sleep 60", timeout_ms=50)
    assert "[timed out after 50ms] 2 jobs are running already" in slow.text


async def test_a_killed_job_gives_its_last_output(b, tmp_path):
    command = "trap 'echo bye; exit' TERM; touch ready; sleep 60 & wait"
    await b.call("bash", command=command, run_in_background=True)
    await until((tmp_path / "ready").exists)
    killed = await b.call("job_kill", job_id="bash-1", reason="enough")
    assert killed.text == "bye\n[status: killed, enough]"
    assert not notices(b)


async def test_cancelling_the_turn_ends_a_foreground_command(b, tmp_path):
    b.model.replies.append([("bash", {"command": "echo $$ > new; mv new pid; exec sleep 60"})])
    b.agent.followup(Message.from_user("go"))
    await until((tmp_path / "pid").exists)
    b.agent.cancel()
    await b.agent.when_idle()
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


async def test_mistakes_get_one_clear_error(b):
    failed = await b.call("bash", command="true", workdir="nowhere", run_in_background=True)
    assert (failed.error_code, "nowhere" in failed.text) == ("JOB_FAILED", True)
    assert "Yours are: bash-1" in (await b.call("job_kill", job_id="bash-7")).text
    assert not notices(b)


async def test_a_flood_keeps_memory_flat(b):
    tracemalloc.start()
    try:
        await b.call("bash", command="yes | head -c 200000000; echo end", run_in_background=True)
        await b.scope.get(Jobs).get(b.agent, "bash-1").wait()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    text = (await b.call("job_output", job_id="bash-1")).text
    assert "199,936,004 bytes omitted" in text
    assert "\nend\n" in text
    assert peak < 10 * 2**20


async def test_an_end_wakes_an_idle_agent_but_not_for_ever(b):
    for _ in range(3):
        b.model.replies.append("seen")
        await end_a_job(b)
        await b.agent.when_idle()
    assert len(b.records(TurnEnded)) == 2
    await b.say("I am back")
    assert len(notices(b)) == 3
    assert "test-3 ended (completed, fine). job_output" in notices(b)[-1]
    b.model.replies.append("seen")
    await end_a_job(b)
    await b.agent.when_idle()
    assert len(notices(b)) == 4


async def test_an_end_during_the_last_answer_is_not_lost(b):
    async def answer(*_):
        await end_a_job(b)
        return "that is all"

    await b.say("go", answer, "seen")
    assert len(notices(b)) == 1


async def test_jobs_cost_few_bytes_and_are_not_offered_without_a_provider(b, bench):
    async def size(b):
        specs = await b.scope.get(Tools).schemas()
        return len(json.dumps([(s.name, s.description, s.parameters) for s in specs]))

    async with bench(*BASH) as plain:
        assert 0 < await size(b) - await size(plain) < 1000
        refused = await plain.call("bash", command="true", run_in_background=True)
        assert refused.error_code == "INVALID_ARGS"
