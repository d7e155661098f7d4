"""A tool that calls others."""

import json
from contextlib import ExitStack

import anyio
import pytest

from dsh_kernel import Mount
from dsh_session import InnerCalled, InnerReturned, ToolReturned
from dsh_tools import EXECUTE, POST_EXECUTE, PRE_EXECUTE, Invocation, ToolArgs, Tools, tool
from dsh_tools_pipeline import PipelineConfig, tools_pipeline
from dsh_transcript import TRANSCRIPT, Call, Result


class Args(ToolArgs):
    word: str = ""


async def echo(args: Args) -> str:
    return args.word


def offering(b, body, *others):
    """Offers `others`, and a tool `outer` that runs `body` with a function to call them by."""

    async def outer(args: Args, call: Invocation) -> str:
        inner = call.agent.scope.get(Tools).within(call)
        return await body(lambda name, **arguments: inner(name, json.dumps(arguments))) or "ok"

    held = ExitStack()
    for each in (tool(outer), tool(echo), *others):
        held.enter_context(b.scope.get(Tools).register(each))
    return held


async def test_it_passes_each_event_inside_the_outer_call_and_stays_out_of_the_history(bench):
    seen = []

    def noting(name):
        async def note(value, rest):
            call = getattr(value, "call", value)
            seen.append((name, call.name, call.parent and call.parent.name))
            return await rest(value)

        return note

    async def body(call):
        assert (await call("echo", word="kept back")).text == "kept back"

    async with bench() as b:
        around = b.agent.events.around
        with (
            offering(b, body),
            around(PRE_EXECUTE, noting("pre")),
            around(EXECUTE, noting("run")),
            around(POST_EXECUTE, noting("post")),
        ):
            assert await b.say("go", [("outer", {})], "done")
        entries = b.agent.session.project(TRANSCRIPT).entries
    assert seen == [
        *((stage, "outer", None) for stage in ("pre", "run")),
        *((stage, "echo", "outer") for stage in ("pre", "run", "post")),
        ("post", "outer", None),
    ]
    assert [m.text for m in b.model.requests[-1].messages if m.role == "tool"] == ["ok"]
    outer, inner, first, second = (each for each in entries if isinstance(each, Call | Result))
    assert (outer.parent, inner.parent, first.call, second.call) == (None, outer.seq, inner, outer)
    assert len([*inner]) == 5


@pytest.mark.parametrize(
    ("name", "arguments", "code"),
    [
        ("ecko", {}, "UNKNOWN_TOOL"),
        ("echo", {"word": "\ud83d"}, "INVALID_ARGS"),
        ("echo", {"word": "no"}, "DENIED"),
    ],
)
async def test_a_refusal_is_a_logged_result(bench, name, arguments, code):
    async def body(call):
        return (await call(name, **arguments)).error_code

    async with bench() as b:
        guard = b.scope.get(Tools).guard(lambda call: call.arguments.get("word") and "Not that")
        with offering(b, body), guard:
            assert (await b.call("outer")).text == code
    assert [each.error.code for each in b.records(InnerReturned)] == [code]


async def test_safe_calls_overlap_up_to_the_bound_and_others_run_alone(bench):
    running, crowds = [], []

    async def work(args: Args) -> str:
        running.append(args.word)
        await anyio.wait_all_tasks_blocked()
        await anyio.sleep(0.02)
        crowds.append(set(running))
        running.remove(args.word)
        return ""

    async def body(call):
        async with anyio.create_task_group() as tasks:
            for word in "abcdeXfgY":
                name = "alone" if word.isupper() else "safe"
                tasks.start_soon(lambda name, word: call(name, word=word), name, word)

    async with bench(Mount("tools", tools_pipeline, PipelineConfig(max_parallel=3))) as b:
        with offering(b, body, tool(work, name="safe", concurrent=True), tool(work, name="alone")):
            await b.call("outer")
    assert 1 < max(map(len, crowds)) <= 3
    assert (crowds[5], crowds[8]) == ({"X"}, {"Y"})
    assert "".join(json.loads(each.arguments)["word"] for each in b.records(InnerCalled)) == (
        "abcdeXfgY"
    )


async def test_a_cancelled_call_gets_its_result_and_frees_its_place(bench):
    async def body(call):
        async with anyio.create_task_group() as tasks:

            async def hang(args: Args) -> str:
                tasks.cancel_scope.cancel()
                await anyio.sleep_forever()

            with b.scope.get(Tools).offer(hang):
                tasks.start_soon(call, "echo")
                await call("hang")
        return (await call("echo", word="next")).text

    async with bench() as b:
        with offering(b, body):
            assert (await b.call("outer")).text == "next"
    outcomes = [(r.message.source.name, r.error and r.error.code) for r in b.records(ToolReturned)]
    assert outcomes == [("hang", "ABORTED"), ("echo", None), ("outer", None)]


async def test_the_caller_gets_a_long_result_whole_and_the_log_its_ends(bench):
    async def body(call):
        return str(len((await call("echo", word="x" * 100_000)).text))

    async with bench() as b:
        with offering(b, body):
            assert (await b.call("outer")).text == "100000"
    assert "\n[76000 characters left out]\n" in b.records(InnerReturned)[0].message.text
