"""One child, one task, one result."""

import anyio
import pytest

from dsh_agent import PRE_STEP, AgentRegistry, Limits, Rejected
from dsh_agent_loop import LoopConfig, agent_loop
from dsh_kernel import DshError, Mount, Swap
from dsh_llm import LlmError, Reply, Text
from dsh_session import SESSION_EVENT, USAGE, SessionHeader, SessionPersistence
from dsh_subagent import (
    SUBAGENT_START,
    External,
    Result,
    SubagentEnded,
    SubagentStarted,
    Task,
    ToolFilter,
)
from dsh_tools import PRE_EXECUTE, Deny, ToolArgs, Tools

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


class PeekArgs(ToolArgs):
    path: str


async def peek(args: PeekArgs):
    """Read a file."""
    return f"contents of {args.path}"


class Outsider(External):
    def __init__(self, work):
        self.work = work

    async def run(self, task, child):
        return await self.work()


def code(name):
    return pytest.raises(DshError, check=lambda error: error.code == name)


async def test_a_child_starts_empty_and_is_gone_afterwards(family):
    async with family() as f:
        await f.bench.say("a secret", "noted")
        child, result = await f.subagents.run("spawn", f.task("count", "three"))
        assert (result.stop_reason, result.output) == ("completed", "three")
        assert f.heard("count") == "count"
        assert f.scope.get(AgentRegistry).list() == [f.agent]
        header = (await f.scope.get(SessionPersistence).inspect(child.id)).header
        assert (header.parent_session, header.delegation_depth) == (f.agent.id, 1)
        assert f.bench.records(SubagentStarted) == [SubagentStarted(child=child)]
        assert f.bench.records(SubagentEnded)[0].stop_reason == "completed"


async def test_the_start_event_comes_before_the_childs_first_event(family):
    async with family() as f:
        order = []
        with (
            f.scope.events.on(SUBAGENT_START, lambda _: order.append("start")),
            f.scope.events.on(SESSION_EVENT, lambda a: order.append(a.session is f.agent.session)),
        ):
            await f.run("count", "three")
        assert order.index("start") < order.index(False)


@pytest.mark.parametrize(
    ("reply", "stop_reason", "diagnostic"),
    [
        (LlmError.of("AUTH", "The key is wrong."), "error", "The key is wrong."),
        (Reply((Text(text="half"),), "max-tokens"), "max-tokens", None),
    ],
)
async def test_a_failure_is_a_result(family, reply, stop_reason, diagnostic):
    async with family() as f:
        result = await f.run("count", reply)
        assert (result.stop_reason, result.diagnostic) == (stop_reason, diagnostic)


async def test_a_blocked_prompt_is_a_refusal(family):
    async def block(step, rest):
        return Rejected("not today")

    async with family() as f:
        with f.agent.events.around(PRE_STEP, block):
            result = await f.run("count")
        assert result.stop_reason == "refusal"
        assert "not today" in result.diagnostic


async def test_a_child_that_hangs_is_stopped_at_the_timeout(family):
    async with family(timeout=0.05) as f:
        result = await f.run("count", f.gate())
        assert result.stop_reason == "error"
        assert "timeout" in result.diagnostic


async def test_a_crashing_provider_gives_a_short_diagnostic(family):
    async def crash():
        raise ValueError("é" * 9000)

    async with family() as f:
        with f.subagents.register("x", Outsider(crash)):
            result = await f.run("count", provider="x")
        assert result.stop_reason == "error"
        assert 4000 < len(result.diagnostic.encode()) <= 4096


@pytest.mark.parametrize(
    ("provider", "options", "refusal"),
    [
        ("spwan", {}, "NO_PROVIDER"),
        ("spawn", {"prompt": " \n"}, "EMPTY_TASK"),
        ("spawn", {"model": "no-slash"}, "INVALID_MODEL"),
        ("spawn", {"output_schema": {"type": 3}}, "INVALID_SCHEMA"),
        ("x", {"persona": ""}, "UNSUPPORTED_CAPABILITY"),
        ("x", {"tool_filter": ToolFilter()}, "UNSUPPORTED_CAPABILITY"),
    ],
)
async def test_a_bad_task_is_refused_before_anything_starts(family, provider, options, refusal):
    async with family() as f:
        with f.subagents.register("x", Outsider(None)), code(refusal):
            await f.subagents.run(provider, Task(f.agent, "count")._replace(**options))
        assert not f.started


async def test_a_name_is_registered_once(family):
    async with family() as f:
        with code("DUPLICATE_PROVIDER"), f.subagents.register("spawn", Outsider(None)):
            pass


async def test_a_run_outlives_its_provider(family):
    finish = anyio.Event()

    async def work():
        await finish.wait()
        return Result("completed", "done")

    async with family() as f:
        with f.subagents.register("x", Outsider(work)):
            f.subagents.start("x", f.task("count"))
        finish.set()
        await f.until(lambda: f.ended)
        assert f.ended[0].result.output == "done"


async def test_a_child_has_its_own_model_persona_and_tools(family):
    async with family() as f:
        with f.scope.get(Tools).offer(peek):
            options = {"model": "queued/small", "persona": "You are {{terse}}."}
            calls = [("list_agents", {})]
            await f.run("count", calls, "ok", tool_filter=ToolFilter(("peek",)), **options)
            await f.bench.say("hello", "hi")
        request = f.requests["count"][0]
        assert (request.config.model, [t.name for t in request.tools]) == ("small", ["peek"])
        assert "You are {{terse}}." in request.system
        assert 'no tool "list_agents"' in f.heard("count")
        assert "terse" not in f.requests["hello"][0].system


async def test_an_output_schema_gives_a_value_or_an_error(family):
    async with family() as f:
        good = await f.run("a", [("structured_output", {"n": 3})], output_schema=SCHEMA)
        assert (good.stop_reason, good.structured) == ("completed", {"n": 3})
        bad = await f.run("b", "no", "no", "never", output_schema=SCHEMA)
        assert (bad.stop_reason, bad.output, bad.structured) == ("error", "never", None)


@pytest.mark.parametrize("provider", ["spawn", "fork"])
@pytest.mark.parametrize("how", ["hook", "guard", "restriction"])
async def test_a_child_cannot_escape_its_parents_policy(family, provider, how):
    async def hook(call, rest):
        return Deny("x.txt is off limits")

    async with family() as f:
        tools = f.agent.scope.get(Tools)
        policy = {
            "hook": lambda: f.agent.events.around(PRE_EXECUTE, hook),
            "guard": lambda: tools.guard(lambda call: "x.txt is off limits"),
            "restriction": lambda: tools.restrict(deny=["peek"]),
        }
        replies = ([("peek", {"path": "x.txt"})], "done")
        options = {"provider": provider, "tool_filter": ToolFilter(("peek",))}
        with f.scope.get(Tools).offer(peek):
            await f.run("free", *replies, **options)
            with policy[how]():
                await f.run("bound", *replies, **options)
        assert "contents of x.txt" in f.heard("free")
        assert "contents" not in f.heard("bound")
        assert "Error" in f.heard("bound")


@pytest.mark.parametrize("depth", [0, 1, 2])
async def test_depth_is_limited(family, depth):
    async with family(max_depth=depth) as f:
        third = f.delegating("third", "3")
        first = f.delegating("first", [f.delegating("second", [third], "2")], "1")
        await f.bench.say("root", [first], "0")
        assert len(f.started) == depth
        assert f"max_depth = {depth}" in f.heard(["root", "first", "second"][depth])


async def test_eight_run_at_once_and_a_ninth_is_refused(family):
    async with family() as f:
        gates = [f.gate() for _ in range(8)]
        for number, gate in enumerate(gates):
            f.subagents.start("spawn", f.task(f"task {number}", gate))
        with code("ACTIVATION_LIMIT_REACHED"):
            f.subagents.start("spawn", f.task("ninth"))
        for gate in gates:
            await gate.reached.wait()

        other = await f.scope.get(AgentRegistry).create(f.agent.options, SessionHeader())
        task = f.task("another tree", "fine")._replace(parent=other.agent)
        assert (await f.subagents.run("spawn", task))[1].output == "fine"

        f.subagents.interrupt(f.agent, f.started[0].child.id)
        await f.until(lambda: len(f.ended) == 2)
        assert (await f.run("ninth", "fine")).output == "fine"


async def test_usage_climbs_to_the_root_once(family):
    async with family(max_depth=2) as f:
        first = f.delegating("first", [f.delegating("second", "2")], "1")
        await f.bench.say("root", [first], "0")
        assert f.agent.session.project(USAGE).total_tokens == 5 * 15
        assert [each.result.usage.total_tokens for each in f.ended] == [15, 45]


@pytest.mark.parametrize(
    ("mounts", "limits"),
    [
        ((), Limits(max_tokens_total=100)),
        ([Mount("agent-loop", agent_loop, LoopConfig(max_tokens_total=100))], None),
    ],
    ids=["flag", "profile"],
)
async def test_children_share_their_parents_token_limit(family, mounts, limits):
    async with family(*mounts, limits=limits) as f:
        busy = [[("list_agents", {})]] * 20
        reason = await f.bench.say("root", [f.delegating(name, *busy) for name in "abc"])
        assert (reason.kind, reason.reason) == ("limit", "max-tokens-total")
        assert {each.result.stop_reason for each in f.ended} == {"max-tokens"}
        assert f.agent.session.project(USAGE).total_tokens < 100 + 3 * 15
        with code("TOKEN_LIMIT_REACHED"):
            await f.run("more")


async def test_a_fork_sees_finished_turns_only(family):
    async with family() as f:
        await f.bench.say("the word is plum", "noted")
        f.scripts["now"].extend([[("list_agents", {})], "never mind"])
        f.scripts["silent"].append(LlmError.of("AUTH", "no"))

        async def fork_now(request, on_delta):
            assert (await f.run("recall", "plum", provider="fork")).output == "plum"
            assert (await f.run("silent", provider="fork")).output == ""
            return "done"

        f.scripts["now"][1] = fork_now
        assert (await f.bench.say("now")).kind == "completed"
        assert f.heard("recall") == "the word is plum\nnoted\nrecall"


async def test_a_fork_takes_neither_queued_input_nor_children(family):
    async with family() as f:
        await f.run("sibling", "ok")

        async def queue_more(request, on_delta):
            f.agent.followup(request.messages[0].from_user("queued"))
            return "noted"

        async def fork_now(request, on_delta):
            await f.run("forked", [("list_agents", {})], "ok", provider="fork")
            return "done"

        await f.bench.say("first", queue_more, fork_now)
        assert "queued" not in f.heard("forked")
        assert "(no subagents)" in f.heard("forked")


async def test_a_child_may_start_elsewhere_but_keeps_the_workspace(family, tmp_path):
    async with family() as f:
        child, _ = await f.subagents.run("spawn", f.task("count", "ok", cwd="/elsewhere"))
        assert "/elsewhere" in f.requests["count"][0].system
        stored = await f.scope.get(SessionPersistence).inspect(child.id)
        assert stored.header.cwd == f.agent.session.header.cwd


async def test_removing_the_service_ends_its_children(family):
    async with family() as f:
        f.subagents.start("spawn", f.task("count", gate := f.gate()))
        await gate.reached.wait()
        await f.scope.swap(Swap(remove=["subagents", "spawn", "fork", "tool-subagent", "control"]))
        assert f.scope.get(AgentRegistry).list() == [f.agent]
        with code("DRAINING"), f.subagents.register("x", Outsider(None)):
            f.subagents.start("x", f.task("more"))
