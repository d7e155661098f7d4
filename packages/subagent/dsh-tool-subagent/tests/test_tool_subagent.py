import anyio
import pytest

from dsh_agent import AgentRegistry
from dsh_jobs import Jobs
from dsh_jobs_local import JobsConfig, jobs_local
from dsh_kernel import Mount, Swap
from dsh_launch import CHECKUP
from dsh_llm import Reply, Text
from dsh_session import SessionHeader
from dsh_subagent import External, Result
from dsh_tool_jobs import tool_jobs
from dsh_tool_subagent import SubagentToolConfig, tool_subagent
from dsh_tools import Tools

JOBS = (Mount("jobs", jobs_local, JobsConfig(max_running=1)), Mount("tool-jobs", tool_jobs))
IN_BACKGROUND = ("subagent_x", {"description": "Count", "prompt": "go", "run_in_background": True})


class Plain(External):
    def __init__(self):
        self.finish = anyio.Event()

    async def run(self, task, child):
        await self.finish.wait()
        return Result("completed", "three")


def another(**settings):
    return Mount("another", tool_subagent, SubagentToolConfig.model_validate(settings))


async def names(f):
    return [spec.name for spec in await f.scope.get(Tools).schemas()]


async def test_the_default_call_waits_for_the_answer(family):
    async with family() as f:
        name, arguments = f.delegating("count", "three")
        result = await f.bench.call(name, **arguments)
        assert result.text == f"three\n[subagent {result.meta['childId']}]"


async def test_any_other_stop_is_an_error_with_the_partial_text(family):
    async with family() as f:
        name, arguments = f.delegating("count", Reply((Text(text="one, tw"),), "max-tokens"))
        result = await f.bench.call(name, **arguments)
        assert result.error_code == "SUBAGENT_FAILED"
        assert "(max-tokens)" in result.text
        assert "one, tw" in result.text


async def test_calls_in_one_step_overlap(family):
    async with family() as f:
        first = f.gate()

        async def release_first(request, on_delta):
            first.open.set()
            return "early"

        calls = [f.delegating("a", first), f.delegating("b", release_first)]
        assert (await f.bench.say("root", calls, "ok")).kind == "completed"
        assert [each.result.stop_reason for each in f.ended] == ["completed"] * 2


async def test_a_role_is_a_second_slot(family):
    role = another(
        name="review",
        purpose="Use it to review a diff.",
        persona="You are a reviewer.",
        tool_filter={"allow": []},
        output_schema={"type": "object", "required": ["ok"]},
    )
    async with family(role) as f:
        name, arguments = f.delegating("look", [("structured_output", {"ok": True})], tool="review")
        assert (await f.bench.call(name, **arguments)).text == '{"ok": true}'
        [request] = f.requests["look"]
        assert [spec.name for spec in request.tools] == ["structured_output"]
        assert "You are a reviewer." in request.system


async def test_a_tool_is_there_only_while_its_provider_is(family):
    async with family(another(provider="my-agent")) as f:
        assert "subagent_my_agent" not in await names(f)
        with f.subagents.register("my-agent", Plain()):
            assert "subagent_my_agent" in await names(f)
        await f.scope.swap(Swap(remove=["spawn"]))
        assert not [name for name in await names(f) if name.startswith("subagent")]


async def test_a_slot_that_offers_nothing_says_why(family):
    async def nothing(_):
        return []

    async def complaint(f):
        f.notices.clear()
        await f.scope.get(AgentRegistry).create(f.agent.options, SessionHeader())
        [finding] = await f.scope.events.run(CHECKUP, None, nothing)
        assert f.notices == [f"[another] offers no tool: {finding.remedy}"]
        return finding.remedy

    async with family(another(provider="x", persona="terse")) as f:
        assert 'no provider "x". The profile has: spawn, fork' in await complaint(f)
        with f.subagents.register("x", Plain()):
            assert "takes no persona" in await complaint(f)
            assert "subagent_x" not in await names(f)
    async with family(another()) as f:
        assert '"subagent" is already registered. Set another name.' in await complaint(f)


async def test_the_default_tools_are_small(family):
    async with family() as f:
        specs = await f.scope.get(Tools).schemas()
        assert len(specs) == 4
        assert sum(len(spec.model_dump_json()) for spec in specs) < 1500


@pytest.mark.parametrize("jobs", [(), JOBS])
async def test_a_one_task_child_in_the_background_is_heard_once(family, jobs):
    outsider = Plain()

    async def let_it_finish(request, on_delta):
        outsider.finish.set()
        return "waiting"

    async with family(another(provider="x"), *jobs) as f:
        with f.subagents.register("x", outsider):
            await f.bench.say("root", [IN_BACKGROUND], let_it_finish, "thanks")
        assert f.heard("root").count("ended") == 1
        assert "It said:\nthree" in f.heard("root")
        assert ("as job subagent-1" in f.heard("root")) is bool(jobs)
        if jobs:
            output = await f.bench.call("job_output", job_id="subagent-1", wait=True)
            assert output.text == "three\n[status: completed]"
            assert "Background job" not in f.heard("go")


async def test_a_killed_or_refused_job_leaves_no_child(family):
    async with family(another(provider="x"), *JOBS) as f:
        with f.subagents.register("x", Plain()):
            kill = [("job_kill", {"job_id": "subagent-1"})]
            await f.bench.say("root", [IN_BACKGROUND], [IN_BACKGROUND], kill, "done")
        assert "1 jobs are running already" in f.heard("root")
        assert [job.status for job in f.scope.get(Jobs).list(f.agent)] == ["killed"]
        assert [each.result.stop_reason for each in f.ended] == ["aborted"] * 2
