"""What models and their servers really do, through `dsh run`."""

import signal
import socket
from dataclasses import replace

import pytest

from dsh_harness import DshError, Limits
from dsh_llm import Usage
from dsh_session import SPENDING, Sessions
from dsh_testing.model_server import (
    CURRENT_ROUTES,
    ROUTES,
    ModelServer,
    call,
    chat_chunk,
    http_error,
    raw_call,
    raw_sse,
    say,
    think,
)

OVER_CHAT = "openai/deepseek-v4-pro"
MARKUP = raw_sse(chat_chunk(content="ok <｜DS"), chat_chunk("stop", content="ML｜tool_calls>"))
NAMELESS = raw_sse(chat_chunk("tool_calls", tool_calls=[{"id": "c1", "function": {"name": ""}}]))


def command(model, *more):
    quick = ("--set", "llm-retry.first_delay=0.0")
    return ("run", "--profile", "local", *quick, "--model", ROUTES.get(model, model), *more)


@pytest.mark.parametrize("model", ["deepseek", "anthropic", OVER_CHAT])
def test_reasoning_survives_a_resume(dsh, model):
    script = [call("bash", command="echo hi").thinking("plan A"), say("Hi", reasoning="B"), "Next"]
    with ModelServer(script) as server:
        dsh(*command(model, "go"), server=server)
        assert dsh(*command(model, "--continue", "next"), server=server).stdout == "Next\n"
    for seen in server.requests[1:]:
        assert [each.reasoning for each in seen.messages if each.calls] == ["plan A"]


def test_a_session_moves_between_vendors(dsh):
    turn = [call("bash", command="echo a").thinking("Mine"), call("bash", command="echo b"), "Done"]
    always = ("--set", "llm-openai.send_reasoning=always")
    with ModelServer(turn * 4) as server:
        dsh(*command("anthropic", "go"), server=server)
        for model in ("deepseek", OVER_CHAT, "anthropic"):
            dsh(*command(model, *always, "--continue", "next"), server=server)
    assert len(server.requests[-1].results) == 8


@pytest.mark.parametrize("wire", ROUTES)
def test_cut_arguments_never_run_and_repeats_are_capped(dsh, wire):
    arguments = '{"file_path":"a.txt","content":"hel'
    cut = raw_call("write", arguments)
    with ModelServer(lambda seen: cut if seen.results else cut.truncated()) as server:
        process = dsh.start(*command(wire, "go"), server=server)
        process.communicate(timeout=150)
    assert process.returncode in (1, 3)
    assert not (dsh.workspace / "a.txt").exists()
    assert not server.refusals
    assert 2 < len(server.requests) < 10
    assert all(result.startswith("Error") for result in server.requests[-1].results)
    assert dsh.events("assistant/message")[0]["message"]["content"][0]["arguments"] == arguments


def test_a_cut_answer_is_asked_for_again_and_forgotten(dsh):
    with ModelServer([say("Partial text").cut(), "Whole", "Next"]) as server:
        assert dsh(*command("deepseek", "go"), server=server).stdout == "Whole\n"
        dsh(*command("deepseek", "--continue", "next"), server=server)
    assert server.requests[0].raw == server.requests[1].raw
    assert b"Partial" not in server.requests[2].raw


def test_a_long_retry_after_fails_at_once(dsh):
    with ModelServer([http_error(429, "Weekly quota used", {"Retry-After": "900000"})]) as server:
        assert "Weekly quota used" in dsh(*command("openai", "go"), server=server, expect=1).stderr
    assert len(server.requests) == 1


def test_a_short_retry_after_is_shown_and_honoured(dsh):
    with ModelServer([http_error(429, headers={"Retry-After": "1"}), "Hi"]) as server:
        assert "Retry 1 in 1.0 s" in dsh(*command("openai", "go"), server=server).stderr
    scheduled, started = (each for each in dsh.events() if each["type"].startswith("llm/retry"))
    assert started["time"] - scheduled["time"] >= 990


@pytest.mark.parametrize(
    ("step", "attempts", "words"),
    [
        pytest.param(say("Half").cut(), 6, "cut off", id="m6"),
        pytest.param(MARKUP, 3, "tool markup", id="m9"),
        pytest.param(think("Hm"), 2, "empty answer", id="m10"),
        pytest.param(NAMELESS, 3, "without naming it", id="m11"),
    ],
)
def test_bad_answers_are_retried_and_then_fail_loudly(dsh, step, attempts, words):
    with ModelServer(lambda _: step) as server:
        done = dsh(*command("openai", "go"), server=server, expect=1)
    assert (len(server.requests), done.stdout, words in done.stderr) == (attempts, "", True)
    assert not dsh.events("assistant/message")


def test_a_stalled_stream_is_retried_and_then_fails(dsh):
    impatient = ("--set", "llm-openai.progress_timeout=0.3")
    with ModelServer(lambda _: think("Hm").stalled(keep_alive=0.05)) as server:
        done = dsh(*command("openai", *impatient, "go"), server=server, expect=1)
    assert "progress_timeout" in done.stderr
    assert len(dsh.events("llm/retry")) == 2


@pytest.mark.only_on("linux", "darwin")
def test_ctrl_c_before_the_signature_leaves_a_session_that_goes_on(dsh):
    with ModelServer([say("Never", reasoning="Unsigned").stalled(3), "On we go"]) as server:
        process = dsh.start(*command("anthropic", "go"), server=server)
        server.wait_for(lambda: server.stalled)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
        assert process.returncode == 130
        done = dsh(*command("anthropic", "--continue", "go on"), server=server)
    assert done.stdout == "On we go\n"


def test_a_bad_key_is_named_and_never_stored(dsh):
    with ModelServer([]) as server:
        env = {"DEEPSEEK_API_KEY": "sk-mistyped"}
        done = dsh(*command("deepseek", "go"), server=server, env=env, expect=1)
    assert done.stderr.count("DEEPSEEK_API_KEY") == 1
    assert "sk-mistyped" not in done.stderr + dsh.log().read_text()


def test_an_unreachable_server_is_given_up_early(dsh):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        env = {"OPENAI_BASE_URL": f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"}
        assert "OPENAI_BASE_URL" in dsh(*command("openai", "go"), env=env, expect=1).stderr
    assert len(dsh.events("llm/retry")) == 2


def test_doctor_names_the_missing_key(dsh):
    report, _ = dsh.start("doctor", "--profile", "local").communicate(timeout=150)
    assert "export DEEPSEEK_API_KEY=" in report


@pytest.mark.parametrize("model", ["deepseek", "anthropic", OVER_CHAT])
async def test_reasoning_survives_a_fork_and_a_compaction(served, model):
    first, second = (call("bash", command="true").thinking(plan) for plan in ("plan A", "plan B"))
    overflow = http_error(400, "prompt is too long: 20000 tokens > 16000 maximum")
    script = [first, "Done", second, overflow]
    script += [lambda seen: "A summary" if "that summary now" in seen.text else "Done again"] * 5
    settings = {"llm-openai.send_reasoning": "always"}
    async with served(script, model, set=settings) as (harness, server):
        fork = await harness.get(Sessions).fork((await harness.run("word " * 3000)).session_id)
        async with harness.agent(resume=fork.id) as chat:
            assert (await chat.run("more")).text == "Done again"
    kept = None if model == "anthropic" else "plan B"  # Claude's is bound to what came before.
    forked, compacted = server.requests[2], server.requests[-1]
    assert [each.reasoning for each in forked.messages if each.calls] == ["plan A"]
    assert "A summary" in compacted.text
    assert [each.reasoning for each in compacted.messages if each.calls][-1] == kept


async def test_a_live_agent_changes_vendor(served):
    turn = [call("bash", command="true").thinking("Mine"), "Done"]
    async with served(turn * 3, "anthropic") as (harness, server), harness.agent() as chat:
        for wire in ("anthropic", "deepseek", "anthropic"):
            chat.agent.options = replace(chat.agent.options, model=harness.model(ROUTES[wire]))
            assert (await chat.run("go")).reason == "completed"
    assert [each.reasoning for each in server.requests[-1].messages if each.calls] == [
        "Mine",
        None,
        "Mine",
    ]


@pytest.mark.parametrize("wire", CURRENT_ROUTES)
async def test_long_work_in_a_small_window_needs_no_setting(served, wire):
    work = (call("bash", command=f"seq {n} 1500") for n in range(14))
    steps = [*(each.saying("A note. " * 900).thinking("Hm") for each in work), "Done", "Resumed"]

    def model(seen):
        return "Notes" if "replaced by your summary" in seen.prompts[-1] else steps.pop(0)

    async with served(model, CURRENT_ROUTES[wire], window=30_000) as (harness, server):
        first = await harness.run("go")
        async with harness.agent(resume=first.session_id) as chat:
            assert (first.text, (await chat.run("more")).text) == ("Done", "Resumed")
    assert "Notes" in server.requests[-1].text
    assert not server.truncated
    assert not [each for each in server.refusals if "signature" in each or "encrypted" in each]


FALLBACK = {"llm-fallback.model": ROUTES["anthropic"], "llm-retry.retries": 1}


async def test_a_fallback_finishes_the_turn_with_retries_of_its_own(served):
    busy, work = http_error(503), call("bash", command="true").thinking("Hm")
    script = [work, busy, busy, busy, work, "Saved", "Back"]
    async with (
        served(script, "deepseek", set=FALLBACK) as (harness, server),
        harness.agent() as chat,
    ):
        assert [(await chat.run("go")).text for _ in range(2)] == ["Saved", "Back"]
    assert [seen.wire for seen in server.requests] == ["deepseek"] * 3 + ["anthropic"] * 3 + [
        "deepseek"
    ]


@pytest.mark.parametrize(("status", "requests"), [(401, 1), (402, 2), (503, 4)])
async def test_a_fallback_hides_no_bad_key_and_is_tried_once(served, status, requests):
    async with served(lambda _: http_error(status), "openai", set=FALLBACK) as (harness, server):
        assert (await harness.run("go")).error.status == status
    assert len(server.requests) == requests


async def test_a_misspelt_fallback_fails_at_the_start(served):
    async with served([], "openai", set={"llm-fallback.model": "antropic/x"}) as (harness, _):
        with pytest.raises(DshError, match="antropic"):
            await harness.run("go")


PRICED = {
    "llm-openai.models": {"gpt-test": {"price": {"input": 1, "output": 10, "cache_read": 0.5}}}
}
DOLLAR = Usage(input_tokens=400_000, output_tokens=10_000, cache_read_tokens=1_000_000)
WORK = call("bash", command="true").using(DOLLAR)


async def test_cost_is_known_for_each_request_turn_and_session_until_a_price_is_not(served):
    script = [WORK, *[say("Done", usage=DOLLAR)] * 4]
    async with served(script, "openai", set=PRICED) as (harness, _):
        async with harness.agent() as chat:
            assert [(await chat.run("go")).cost for _ in range(2)] == [2, 1]
        async with harness.agent(resume=chat.session_id) as chat:
            spent = chat.agent.session.project(SPENDING)
            assert (spent.request.cost, spent.turn.cost, spent.session.cost) == (1, 1, 3)
            for model, cost in [("openai/other", None), ("openai/gpt-test", 1)]:
                chat.agent.options = replace(chat.agent.options, model=harness.model(model))
                assert (await chat.run("go")).cost == cost
                assert chat.agent.session.project(SPENDING).session.cost is None


def test_a_cost_limit_stops_the_command(dsh):
    price = ("--set", "llm-openai.price={input=1, output=10, cache_read=0.5}")
    with ModelServer(lambda _: WORK) as server:
        done = dsh(*command("openai", *price, "--max-cost", "2.5", "go"), server=server, expect=3)
    assert "stopped (max-cost): 3 steps, 4,230,000 tokens (3,000,000 cached), $3.00" in done.stderr


async def test_a_cost_limit_binds_subagents(served):
    script = [call("subagent", description="x", prompt="Work").using(DOLLAR), *[WORK] * 9]
    async with served(script, "openai", set=PRICED) as (harness, server):
        result = await harness.run("go", limits=Limits(max_cost=2.5))
    assert (result.detail, result.cost, len(server.requests)) == ("max-cost", 3, 3)


async def test_a_cost_limit_that_cannot_be_kept_is_an_error(served):
    function = {"name": "bash", "arguments": '{"command": "true"}'}
    unmetered = raw_sse(chat_chunk("tool_calls", tool_calls=[{"id": "c", "function": function}]))
    settings = PRICED | {"agent-loop.max_cost": 5.0, "llm-fallback.model": ROUTES["anthropic"]}
    async with served([unmetered, http_error(402)], "openai", set=settings) as (harness, server):
        result = await harness.run("go")
        assert (result.error.code, result.cost) == ("UNKNOWN_COST", None)
        assert (await harness.run("go")).error.code == "UNKNOWN_PRICE"
        async with harness.agent(model="openai/other") as chat:
            assert 'models."other".price' in (await chat.run("go")).error.message
    assert len(server.requests) == 2
