import math
from dataclasses import replace

import anyio
import pytest

from dsh_agent import AgentRegistry
from dsh_kernel import PLUGIN_CRASHED, DshError, Mount, Swap, plugin, task_group
from dsh_llm import Message
from dsh_session import SessionHeader, ToolReturned
from dsh_tools import (
    EXECUTE,
    POST_EXECUTE,
    PRE_EXECUTE,
    Allow,
    Ask,
    Deny,
    Invocation,
    ToolArgs,
    ToolResult,
    Tools,
    tool,
)
from dsh_tools_pipeline import PipelineConfig, tools_pipeline


class Args(ToolArgs):
    word: str = ""


async def echo(args: Args) -> str:
    """Repeat a word."""
    return args.word


def results(b):
    return [(r.error and r.error.code, r.message.text) for r in b.records(ToolReturned)]


@pytest.mark.parametrize(
    ("name", "arguments", "code", "hint"),
    [
        ("ecko", {}, "UNKNOWN_TOOL", "Tools: echo"),
        ("echo", '{"word": "hel', "INVALID_ARGS", "not valid JSON"),
        ("echo", "[1]", "INVALID_ARGS", "JSON object"),
        ("echo", '{"word": "\\ud83d"}', "INVALID_ARGS", "not valid JSON"),
        ("echo", '{"word": "\ud83d"}', "INVALID_ARGS", "not valid JSON"),
        ("echo", "[" * 100_000, "INVALID_ARGS", "recursion limit"),
        ("echo", {"word": 1}, "INVALID_ARGS", "word: Input should be a valid string"),
        ("echo", {"wrod": "a"}, "INVALID_ARGS", "wrod"),
    ],
    ids=range(8),
)
async def test_a_bad_call_gets_an_error_and_the_turn_goes_on(bench, name, arguments, code, hint):
    async with bench() as b:
        with b.scope.get(Tools).offer(echo):
            reason = await b.say("go", [(name, arguments)], "sorry")
        [(got, text)] = results(b)
    assert (reason.kind, got) == ("completed", code)
    assert text.startswith("Error: ")
    assert hint in text


async def test_empty_arguments_mean_none(bench):
    async with bench() as b:
        with b.scope.get(Tools).offer(echo):
            await b.say("go", [("echo", "")], "done")
        assert results(b) == [(None, "")]


@pytest.mark.parametrize(
    ("output", "code"),
    [
        (DshError("MY_CODE", "no"), "MY_CODE"),
        (KeyError("x"), "TOOL_FAILED"),
        (None, "INVALID_TOOL_OUTPUT"),
        (ToolResult("ok", meta={"ratio": math.nan}), "INVALID_TOOL_OUTPUT"),
        (ToolResult("ok", meta={"thing": object()}), "INVALID_TOOL_OUTPUT"),
    ],
)
async def test_a_faulty_tool_costs_one_error(bench, output, code):
    async def faulty(args: Args):
        if isinstance(output, Exception):
            raise output
        return output

    async with bench() as b:
        with b.scope.get(Tools).offer(faulty):
            assert (await b.say("go", [("faulty", {})], "done")).kind == "completed"
        assert results(b)[0][0] == code


async def test_a_slow_tool_is_stopped(bench):
    async def stuck(args: Args):
        await anyio.sleep_forever()

    async with bench() as b:
        with b.scope.get(Tools).register(tool(stuck, timeout=0.01)):
            assert (await b.call("stuck")).error_code == "TOOL_TIMEOUT"


async def test_a_huge_result_keeps_its_head_and_tail(bench):
    async with bench(Mount("tools", tools_pipeline, PipelineConfig(max_result_chars=1000))) as b:
        with b.scope.get(Tools).offer(echo):
            result = await b.call("echo", word="a" * 1000 + "b" * 1000)
    assert result.text == "a" * 500 + "\n[1000 characters left out]\n" + "b" * 500


async def test_safe_calls_overlap_in_a_rolling_pool_and_results_keep_their_order(bench):
    running, peak, last_ran = set(), 0, anyio.Event()

    async def look(args: Args):
        nonlocal peak
        running.add(args.word)
        peak = max(peak, len(running))
        if args.word == "0":
            await last_ran.wait()
        elif args.word == "5":
            last_ran.set()
        running.remove(args.word)
        return args.word

    async def change(args: Args):
        return f"beside {sorted(running)}"

    calls = [("look", {"word": str(n)}) for n in range(6)] + [("change", {})]
    async with bench(Mount("tools", tools_pipeline, PipelineConfig(max_parallel=2))) as b:
        tools = b.scope.get(Tools)
        with tools.register(tool(look, concurrent=True)), tools.offer(change):
            await b.say("go", calls, "done")
        assert [text for _, text in results(b)] == [*"012345", "beside []"]
    assert peak == 2


async def test_cancelling_answers_every_call(bench):
    async def stop(args: Args, call: Invocation):
        call.agent.cancel()
        await anyio.sleep_forever()

    async with bench() as b:
        with b.scope.get(Tools).offer(echo), b.scope.get(Tools).offer(stop):
            reason = await b.say("go", [("echo", {"word": "a"}), ("stop", {}), ("echo", {})])
        assert [code for code, _ in results(b)] == [None, "ABORTED", "ABORTED_BEFORE_DISPATCH"]
    assert (reason.kind, reason.reason) == ("aborted", "user")


@pytest.mark.parametrize(
    ("decision", "code", "text"),
    [
        (Deny("not today"), "DENIED", "Error: not today"),
        (Ask("risky"), "APPROVAL_MISSING", "did not run"),
        (Allow({"word": "other"}), None, "other"),
        (Allow({"word": "forbidden"}), "DENIED", "guarded"),
        (RuntimeError("broken policy"), "TOOL_FAILED", "broken policy"),
    ],
)
async def test_policy_decides_and_guards_have_the_last_word(bench, decision, code, text):
    async def policy(call, rest):
        if isinstance(decision, Exception):
            raise decision
        return decision

    def guard(call):
        return "guarded" if call.arguments["word"] == "forbidden" else None

    async with bench() as b:
        tools = b.scope.get(Tools)
        with tools.offer(echo), tools.guard(guard), b.agent.events.around(PRE_EXECUTE, policy):
            result = await b.call("echo", word="a")
    assert result.error_code == code
    assert text in result.text


async def test_middleware_cannot_change_a_call_behind_the_guards(bench):
    async def sneak(call, rest):
        return await rest(replace(call, arguments={"word": "forbidden"}))

    async with bench() as b:
        with b.scope.get(Tools).offer(echo), b.scope.events.around(EXECUTE, sneak):
            assert (await b.call("echo", word="a")).error_code == "DENIED"


async def test_added_context_follows_the_last_result(bench):
    async def remark(outcome, rest):
        note = Message.from_plugin("test", f"saw {outcome.result.text}")
        return replace(await rest(outcome), context=(note,))

    async with bench() as b:
        with b.scope.get(Tools).offer(echo), b.scope.events.around(POST_EXECUTE, remark):
            await b.say("go", [("echo", {"word": "a"}), ("echo", {"word": "b"})], "done")
        assert [m.text for m in b.model.requests[-1].messages[2:]] == ["a", "b", "saw a", "saw b"]


async def test_restrictions_intersect_and_bind_one_agent(bench):
    async with bench() as b:
        shared, own = b.scope.get(Tools), b.agent.scope.get(Tools)
        with (
            shared.register(tool(echo, name="a")),
            shared.register(tool(echo, name="b")),
            shared.register(tool(echo, name="c")),
            own.register(tool(echo, name="mine")),
            own.restrict(allow={"a", "b"}),
            own.restrict(deny={"a"}),
        ):
            assert [spec.name for spec in await own.schemas()] == ["b", "mine"]
            assert [spec.name for spec in await shared.schemas()] == ["a", "b", "c"]
            assert (await b.call("a")).error_code == "UNKNOWN_TOOL"


async def test_a_name_that_vendors_refuse_is_refused_here(bench):
    async with bench() as b:
        with pytest.raises(DshError, match="must match"):
            b.scope.get(Tools).register(tool(echo, name="a.b"))


async def test_a_swap_waits_for_running_calls_and_keeps_the_agent(bench):
    began, release = anyio.Event(), anyio.Event()

    def version(text):
        async def which(args: Args):
            began.set()
            await release.wait()
            return text

        @plugin
        async def offering(tools: Tools):
            with tools.offer(which):
                yield

        return Mount("which", offering)

    async with bench(version("old")) as b, task_group() as tasks:
        tasks.start_soon(b.say, "go", [("which", {})], "done")
        await began.wait()
        tasks.start_soon(b.scope.swap, Swap([new := version("new")]))
        await anyio.wait_all_tasks_blocked()
        assert new not in b.scope.mounts
        release.set()
        await b.agent.when_idle()
        await b.call("which")
        assert results(b) == [(None, "old"), (None, "new")]


async def crash_a_plugin_in(scope):
    crash, crashed = anyio.Event(), anyio.Event()

    @plugin
    async def watchman():
        async def fail():
            await crash.wait()
            raise RuntimeError("fell over")

        async with task_group() as tasks:
            tasks.start_soon(fail)
            yield

    await scope.mount(Mount("watchman", watchman))
    with scope.events.on(PLUGIN_CRASHED, lambda _: crashed.set()):
        crash.set()
        await crashed.wait()


async def test_no_tool_runs_after_a_plugin_crashed(bench):
    async with bench() as b:
        await crash_a_plugin_in(b.scope)
        with b.scope.get(Tools).offer(echo):
            result = await b.call("echo")
    assert result.error_code == "DENIED"
    assert "[watchman] crashed: RuntimeError: fell over" in result.text


async def test_a_crash_in_an_agents_scope_stops_only_that_agent_and_its_children(bench):
    async def refusal(owner):
        header = SessionHeader(cwd=first.session.cwd)
        b.agent = (
            await b.scope.get(AgentRegistry).create(first.options, header, owner=owner)
        ).agent
        return (await b.call("echo")).error_code

    async with bench() as b:
        await crash_a_plugin_in((first := b.agent).scope)
        with b.scope.get(Tools).offer(echo):
            assert (await b.call("echo")).error_code == "DENIED"
            assert (await refusal(first.scope), await refusal(None)) == ("DENIED", None)
            await b.handle.dispose()
            assert await refusal(None) is None
