import anyio
import anyio.lowlevel
import pytest

from dsh_agent import (
    AGENT_STATUS,
    PRE_STEP,
    REQUEST,
    REQUEST_ERROR,
    TURN,
    TURN_STOPPING,
    Limits,
    Rejected,
)
from dsh_kernel import DshError
from dsh_llm import (
    LlmError,
    Message,
    ReasoningDelta,
    Reply,
    Text,
    TextDelta,
    ToolCall,
    ToolCallDelta,
)
from dsh_session import (
    HISTORY,
    AssistantAttempt,
    AssistantMessage,
    Projection,
    RequestHeaderChanged,
    StepStarted,
    ToolReturned,
    TurnEnded,
    TurnReason,
    UserMessage,
)
from dsh_tools import ToolArgs, Tools

user = Message.from_user


def texts(request):
    return [message.text for message in request.messages]


def endings(b):
    return [record.reason.kind for record in b.records(TurnEnded)]


def doing(action, reply):
    """A reply that comes after something has happened while the model was busy."""

    async def answer(request, on_delta):
        action()
        await anyio.lowlevel.checkpoint()
        return reply

    return answer


async def noop(args: ToolArgs):
    return "ok"


async def test_a_turn_is_logged_in_order(bench):
    async with bench() as b:
        await b.say("hi", [("noop", {})], "bye")
        assert [event.type for event in b.agent.session.events] == [
            *("agent/inbox/spliced", "turn/start", "agent/inbox/spliced", "step/start"),
            *("system/message", "user/message", "request/header", "assistant/message"),
            *("tool/call", "tool/result", "step/end"),
            *("step/start", "assistant/message", "step/end", "turn/end"),
        ]


async def test_each_followup_gets_a_turn_and_the_agent_runs_once(bench):
    statuses = []
    async with bench() as b:
        with b.scope.events.on(AGENT_STATUS, lambda change: statuses.append(change.status)):
            b.agent.followup(user("one"))
            await b.say("two", "1", "2")
        assert texts(b.model.requests[1]) == ["one", "1", "two"]
        assert (endings(b), statuses) == (["completed"] * 2, ["running", "idle"])


async def test_steering_extends_the_turn(bench):
    async with bench() as b:
        await b.say("go", doing(lambda: b.agent.steer(user("and this")), "first"), "second")
        assert texts(b.model.requests[1]) == ["go", "first", "and this"]
        assert endings(b) == ["completed"]


async def test_injected_input_waits_but_steering_wakes(bench):
    async with bench() as b:
        b.agent.inject(user("fyi"))
        assert b.agent.status == "idle"
        b.model.replies.append("noted")
        b.agent.steer(user("now"))
        await b.agent.when_idle()
        assert texts(b.model.requests[0]) == ["fyi", "now"]


async def test_cancel_keeps_delivered_text_and_empties_the_queues(bench):
    async def interrupted(request, on_delta):
        for delta in ReasoningDelta("hm"), TextDelta("So "), TextDelta("far"), ToolCallDelta("{"):
            on_delta(delta)
        b.agent.followup(user("dropped"))
        b.agent.cancel()
        b.agent.followup(user("after"))
        await anyio.sleep_forever()

    async with bench() as b:
        await b.say("go", interrupted, "fine")
        partial = b.records(AssistantMessage)[0]
        assert (partial.interrupted, partial.message.tool_calls) == (True, [])
        assert texts(b.model.requests[1]) == ["go", "So far", "after"]
        assert endings(b) == ["aborted", "completed"]


async def test_cancel_can_keep_the_inbox_and_never_reaches_a_later_turn(bench):
    def interrupt():
        b.agent.followup(user("kept"))
        b.agent.cancel("parent", keep_inbox=True)

    async with bench() as b:
        b.agent.cancel()
        assert (await b.say("go", doing(interrupt, "lost"))).reason == "parent"
        await b.say("again", "1", "2")
        assert texts(b.model.requests[-1]) == ["go", "kept", "1", "again"]


async def test_rejected_input_is_dropped_without_a_step(bench):
    async def reject(proposal, rest):
        return Rejected("no secrets")

    async with bench() as b:
        with b.agent.events.around(PRE_STEP, reject):
            reason = await b.say("my password")
        assert (reason.kind, reason.reason, b.records(StepStarted)) == ("blocked", "no secrets", [])
        await b.say("hello", "hi")
        assert texts(b.model.requests[0]) == ["hello"]


async def test_a_plugins_exception_ends_the_turn_and_not_the_agent(bench):
    async def broken(planned, rest):
        raise KeyError("oops")

    async with bench() as b:
        with b.agent.events.around(REQUEST, broken):
            assert (await b.say("one")).error.code == "PLUGIN_FAILED"
        assert (await b.say("two", "ok")).kind == "completed"


async def test_a_failed_attempt_is_retried_in_its_step_and_leaves_no_history(bench):
    async def cut(request, on_delta):
        on_delta(TextDelta("half"))
        return LlmError.of("STREAM_CLOSED", "cut")

    async def once(failed, rest):
        return len(failed.failures) == 1

    async with bench() as b:
        with b.agent.events.around(REQUEST_ERROR, once):
            await b.say("go", cut, "whole")
            assert (await b.say("more", cut, cut)).error.code == "STREAM_CLOSED"
        assert texts(b.model.requests[-1]) == ["go", "whole", "more"]
        assert b.records(AssistantAttempt)[0].content == (Text(text="half"),)
        assert len(b.records(StepStarted)) == 2


async def test_steering_at_the_stop_continues_the_turn(bench):
    async def nag(agent, rest):
        if len(b.model.requests) == 1:
            agent.steer(user("tests too"))

    async with bench() as b:
        with b.agent.events.around(TURN_STOPPING, nag):
            await b.say("go", "done", "really done")
        assert (len(b.model.requests), endings(b)) == (2, ["completed"])


@pytest.mark.parametrize("message", [user("more"), Message.from_plugin("nag", "more")])
async def test_a_listener_that_steers_gets_no_step_past_the_limit(bench, message):
    async def nag(agent, _):
        agent.steer(message)

    async with bench(limits=Limits(max_steps=2)) as b:
        with b.agent.events.around(TURN_STOPPING, nag):
            await b.say("go", *["done"] * 9)
        assert (len(b.model.requests), endings(b)) == (2, ["limit"])


async def test_a_person_who_steers_as_the_last_step_stops_gets_a_turn(bench):
    reached, typed = anyio.Event(), anyio.Event()

    async def linger(*_):
        reached.set()
        await typed.wait()

    async with bench(limits=Limits(max_steps=1)) as b, anyio.create_task_group() as tasks:
        with b.agent.events.around(TURN_STOPPING, linger):
            tasks.start_soon(b.say, "go", "done", "done too")
            await reached.wait()
            b.agent.steer(user("also"))
            typed.set()
            await b.agent.when_idle()
        assert endings(b) == ["limit", "completed"]


@pytest.mark.parametrize(
    ("limits", "which", "steps"),
    [(Limits(max_steps=2), "max-steps", 2), (Limits(max_tokens_total=40), "max-tokens-total", 3)],
)
async def test_limits_stop_each_turn(bench, limits, which, steps):
    async with bench(limits=limits) as b:
        with b.scope.get(Tools).offer(noop):
            for turn in (1, 2):
                reason = await b.say("go", *[[("noop", {})]] * steps)
                assert (reason.kind, reason.reason) == ("limit", which)
                assert len(b.model.requests) == steps * turn


async def test_the_token_limit_holds_when_the_server_reports_no_usage(bench):
    unmetered = Reply((ToolCall(id="a", name="noop", arguments="{}"),), "tool-calls")
    async with bench(limits=Limits(max_tokens_total=50)) as b:
        assert (await b.say("go", unmetered)).reason == "max-tokens-total"


async def test_the_time_limit_stops_a_silent_model(bench):
    async with bench(limits=Limits(max_seconds=0.05)) as b:
        assert (await b.say("go", lambda *_: anyio.sleep_forever())).reason == "max-seconds"


async def test_a_cut_off_call_never_runs_and_repeats_are_capped(bench):
    cut = Reply((ToolCall(id="a", name="noop", arguments="{}"),), "max-tokens")
    async with bench() as b:
        with b.scope.get(Tools).offer(noop):
            assert (await b.say("go", cut, "smaller then")).kind == "completed"
            assert (await b.say("go", *[cut] * 5)).error.code == "UNUSABLE_CALLS"
        assert {result.error.code for result in b.records(ToolReturned)} == {"CUT_OFF"}


async def test_a_cut_off_answer_ends_as_max_tokens(bench):
    async with bench() as b:
        assert (await b.say("go", Reply((Text(text="Once"),), "max-tokens"))).kind == "max-tokens"


async def test_half_a_surrogate_pair_does_not_break_the_log(bench):
    async with bench() as b:
        await b.say("caf\udce9", "\ud83d" + "\ude00 and \ud83d")
    async with bench(resume=b.agent.id) as again:
        said = [message.text for message in again.agent.session.derive_messages()]
    assert said == ["caf\ufffd", "😀 and \ufffd"]


async def test_resume_continues_numbering_inbox_and_projections(bench):
    applied = []

    def count_steps(total, event):
        applied.append(event.seq)
        return total + isinstance(event.record, StepStarted)

    steps = Projection(int, count_steps)
    async with bench() as b:
        for expected in (1, 2):
            await b.say("one", "1")
            assert b.agent.session.project(steps) == expected
        assert applied == list(range(len(b.agent.session.events)))
        b.agent.inject(user("left over"))
        b.agent.cancel("disposed", keep_inbox=True)
    with pytest.raises(DshError, match="has ended"):
        b.agent.followup(user("too late"))

    async with bench(resume=b.agent.id) as b:
        await b.say("two", "2")
        assert texts(b.model.requests[0])[-2:] == ["left over", "two"]
        assert (b.agent.session.project(steps), b.records(TurnEnded)[-1].turn) == (3, 3)
        assert [header.reason for header in b.records(RequestHeaderChanged)] == [
            "initial",
            "resume",
        ]


async def test_a_prompt_cancelled_before_its_step_enters_with_the_next_turn(bench):
    async def interrupt(proposal, rest):
        proposal.agent.cancel()
        await anyio.sleep_forever()

    async with bench() as b:
        with b.agent.events.around(PRE_STEP, interrupt):
            assert (await b.say("first")).kind == "aborted"
        assert not b.model.requests
    async with bench(resume=b.agent.id) as b:
        await b.say("second", "ok")
        assert texts(b.model.requests[0]) == ["first", "second"]


@pytest.mark.parametrize(
    ("role", "problem"), [("tool", "call-1 has no result"), ("assistant", "call-1 answers no call")]
)
async def test_pairing_is_checked_before_every_request(bench, role, problem):
    async with bench() as b:
        await b.say("hello", "hi")
        await b.call("missing")
        history = b.agent.session.project(HISTORY)
        seq = history.seqs[[each.role for each in history.messages].index(role, 2)]
        b.agent.session.append(UserMessage(message=user("gap")), replaces=(seq, seq))
        asked = len(b.model.requests)
        error = (await b.say("again", "never")).error
        assert len(b.model.requests) == asked
    assert error.code == "SESSION_DAMAGED"
    assert problem in error.message
    assert error.message.endswith("--turn 1")


async def test_the_pairing_check_reads_no_old_message(bench, monkeypatch):
    read, tool_calls = [], Message.tool_calls.fget
    async with bench() as b:
        await b.say("old", "old")
        spy = property(lambda message: read.append(message.text) or tool_calls(message))
        monkeypatch.setattr(Message, "tool_calls", spy)
        await b.say("middle", "new")
        read.clear()
        await b.say("latest", "new")
    assert "latest" in read
    assert not {"old", "middle"} & set(read)


async def test_a_guard_can_still_reject_a_prompt_that_was_cancelled(bench):
    verdicts = ["cancel", "reject"]

    async def guard(proposal, rest):
        if verdicts.pop(0) == "cancel":
            proposal.agent.cancel()
            await anyio.sleep_forever()
        return Rejected(proposal.messages[0].text)

    async with bench() as b:
        with b.agent.events.around(PRE_STEP, guard):
            await b.say("secret")
            assert (await b.say("go on")).reason == "secret"
        await b.say("third", "ok")
        assert texts(b.model.requests[0]) == ["third"]


async def test_a_listener_surrounds_each_turn_and_may_change_why_it_ended(bench):
    seen = []

    async def around(turn, rest):
        seen.append((turn.turn, len(b.model.requests)))
        reason = await rest(turn)
        seen.append((reason.kind, len(b.model.requests)))
        return TurnReason(kind="blocked", reason="unchecked") if turn.turn == 2 else reason

    async with bench() as b:
        with b.scope.events.around(TURN, around):
            reasons = [await b.say("one", [("missing", {})], "A"), await b.say("two", "B")]
    assert seen == [(1, 0), ("completed", 2), (2, 2), ("completed", 3)]
    assert [reason.kind for reason in reasons] == ["completed", "blocked"]


async def refusing(turn, rest):
    return TurnReason(kind="blocked")


async def failing(turn, rest):
    raise RuntimeError("down")


async def forgetting(turn, rest):
    return None


@pytest.mark.parametrize(
    ("listener", "kind"), [(refusing, "blocked"), (failing, "error"), (forgetting, "error")]
)
async def test_a_turn_that_a_listener_keeps_from_running_ends_once(bench, listener, kind):
    async with bench() as b:
        with b.scope.events.around(TURN, listener):
            await b.say("one")
        await b.say("two", "B")
    assert [record.reason.kind for record in b.records(TurnEnded)] == [kind, "completed"]
    assert [texts(request)[-1] for request in b.model.requests] == ["two"]
