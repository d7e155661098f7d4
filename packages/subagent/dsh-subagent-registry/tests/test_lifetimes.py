"""Children in the background: news, messages, interruption and teardown."""

import anyio
import pytest

from dsh_agent import AgentRegistry, Limits
from dsh_kernel import DshError
from dsh_llm import LlmError, Message
from dsh_session import SessionPersistence, TurnEnded, TurnStarted
from dsh_subagent import SubagentEnded, ToolFilter


def code(name):
    return pytest.raises(DshError, check=lambda error: error.code == name)


async def waiting_parent(f, *child_replies):
    """Start a turn whose model has finished while its child is still at work."""
    call = f.delegating("slow", *child_replies, run_in_background=True)
    f.scripts["root"].extend([[call], "I will wait"])
    f.agent.followup(Message.from_user("root"))
    await f.until(lambda: any(m.text == "I will wait" for m in f.agent.session.derive_messages()))


async def test_a_turn_stays_open_for_a_background_childs_answer(family):
    async with family() as f:
        await waiting_parent(f, gate := f.gate("forty-two"))
        await gate.reached.wait()
        assert not f.bench.records(TurnEnded)
        f.scripts["root"].append("it is forty-two")
        gate.open.set()
        await f.agent.when_idle()
        assert f.heard("root").count("ended: completed.\nIt said:\nforty-two") == 1
        assert len(f.bench.records(TurnEnded)) == 1


@pytest.mark.parametrize("how", ["steer", "followup"])
async def test_the_user_is_heard_while_the_parent_waits(family, how):
    async with family() as f:
        await waiting_parent(f, f.gate())
        f.scripts["hello?"].append("still here")
        getattr(f.agent, how)(Message.from_user("hello?"))
        await f.until(lambda: f.requests["hello?"])
        assert not f.ended


async def test_news_wakes_an_idle_parent(family):
    async with family() as f:
        await f.bench.say("root", "ready")
        f.scripts["root"].append("thanks")
        f.subagents.start("spawn", f.task("count", "three"))
        await f.until(lambda: len(f.bench.records(TurnEnded)) == 2)
        assert "three" in f.heard("root")


@pytest.mark.parametrize("background", [False, True])
async def test_cancelling_a_parent_ends_its_whole_tree(family, background):
    async with family(max_depth=2) as f:
        below = f.delegating("second", gate := f.gate(), run_in_background=background)
        first = f.delegating("first", [below], "waiting", run_in_background=background)
        f.scripts["root"].extend([[first], "waiting"])
        f.agent.followup(Message.from_user("root"))
        await gate.reached.wait()
        f.agent.cancel()
        await f.until(lambda: len(f.ended) == 2)
        await f.agent.when_idle()
        assert [(e.child.label, e.result.stop_reason) for e in f.ended] == [
            ("second", "aborted"),
            ("first", "aborted"),
        ]
        assert f.scope.get(AgentRegistry).list() == [f.agent]
        assert len(f.bench.records(TurnStarted)) == 1


@pytest.mark.parametrize("ticks", range(0, 40, 3))
async def test_a_parent_can_be_disposed_at_any_point_of_a_start(family, ticks):
    async with family() as f:
        f.subagents.start("spawn", f.task("count", f.gate()))
        for _ in range(ticks):
            await anyio.lowlevel.checkpoint()
        await f.bench.handle.dispose()
        await f.until(lambda: f.ended)
        assert f.scope.get(AgentRegistry).list() == []
        assert len(f.notices) == 1


async def test_work_that_a_failed_parent_leaves_behind_is_reported(family):
    async with family() as f:
        call = f.delegating("slow", gate := f.gate(), run_in_background=True)
        assert (await f.bench.say("root", [call], LlmError.of("AUTH", "no"))).kind == "error"
        await gate.reached.wait()
        await f.bench.handle.dispose()
        assert f.started[0].child.id in f.notices[0]
        stored = await f.scope.get(SessionPersistence).inspect(f.agent.id)
        assert isinstance(stored.events[-1].record, SubagentEnded)


async def test_a_parent_at_its_limit_stops_its_children(family):
    async with family(limits=Limits(max_steps=1)) as f:
        call = f.delegating("slow", f.gate(), run_in_background=True)
        assert (await f.bench.say("root", [call])).kind == "limit"
        await f.until(lambda: f.notices)
        assert f.agent.status == "idle"


async def test_a_message_steers_a_busy_child_even_before_it_exists(family):
    async with family() as f:
        child = f.subagents.start("spawn", f.task("count", gate := f.gate("one"), "uno"))
        await f.subagents.send_message(f.agent, child.id, "in Spanish")
        gate.open.set()
        await f.until(lambda: f.ended)
        assert "in Spanish" in f.heard("count")
        assert len(f.started) == 1


@pytest.mark.parametrize("ticks", range(0, 24, 3))
async def test_a_message_to_a_child_that_is_ending_is_not_lost(family, ticks):
    async with family() as f:
        child = f.subagents.start("spawn", f.task("count", gate := f.gate("one"), "uno"))
        await gate.reached.wait()
        gate.open.set()
        await anyio.sleep(ticks / 2000)
        await f.subagents.send_message(f.agent, child.id, "in Spanish")
        await f.until(lambda: f.ended and f.ended[-1].result.output == "uno")
        assert f.heard("count").count("in Spanish") == 1


async def test_a_child_messages_its_parent(family):
    async with family() as f:
        tell = [("send_message", {"agent_id": "parent", "message": "halfway"})]
        await f.bench.say("root", [f.delegating("count", tell, "done")], "ok")
        assert f"Message from agent {f.started[0].child.id}:\nhalfway" in f.heard("root")


async def test_a_cold_resume_keeps_history_and_restrictions(family):
    options = {"model": "queued/small", "persona": "Be terse.", "tool_filter": ToolFilter(())}
    async with family() as f:
        await f.bench.say("root", "ready")
        child, _ = await f.subagents.run("spawn", f.task("count", "one", **options))
    async with family(resume=f.agent.id) as f:
        [listed] = await f.subagents.list(f.agent)
        assert (listed.child, listed.running, f.started) == (child, False, [])
        f.scripts["count"].append("two")
        send = ("send_message", {"agent_id": child.id, "message": "go on"})
        await f.bench.say("again", [send], "waiting", "thanks")
        request = f.requests["count"][0]
        assert (request.config.model, request.tools) == ("small", ())
        assert "Be terse." in request.system
        assert f.heard("count").startswith("count\none\n")
        assert "It said:\ntwo" in f.heard("again")


async def test_a_child_whose_log_is_gone_is_reported(family):
    async with family() as f:
        child, _ = await f.subagents.run("spawn", f.task("count", "one"))
        await f.scope.get(SessionPersistence).delete(child.id)
        assert len(await f.subagents.list(f.agent, descendants=True)) == 1
        send = ("send_message", {"agent_id": child.id, "message": "go on"})
        await f.bench.say("root", [send], "waiting", "oh")
        assert "ended: error" in f.heard("root")


async def test_only_kin_can_reach_an_agent(family):
    async with family() as f:
        first = f.subagents.start("spawn", f.task("a", f.gate()))
        second = f.subagents.start("spawn", f.task("b", gate := f.gate()))
        await gate.reached.wait()
        sibling = f.scope.get(AgentRegistry).get(second.id)
        with code("UNAUTHORIZED"):
            await f.subagents.send_message(sibling, first.id, "psst")
        with code("UNAUTHORIZED"):
            f.subagents.interrupt(sibling, first.id)
        with code("UNAUTHORIZED"):
            await f.subagents.send_message(f.agent, "../other", "psst")
        assert not f.subagents.interrupt(f.agent, "nobody")

        task = f.task("c", [("structured_output", {})], output_schema={"type": "object"})
        once, _ = await f.subagents.run("spawn", task)
        with code("NOT_RESUMABLE"):
            await f.subagents.send_message(f.agent, once.id, "more")


async def test_an_interrupted_child_keeps_its_unread_messages(family):
    async with family() as f:
        child = f.subagents.start("spawn", f.task("count", gate := f.gate(), "ok"))
        await gate.reached.wait()
        await f.subagents.send_message(f.agent, child.id, "unread")
        assert f.subagents.interrupt(f.agent, child.id)
        await f.until(lambda: f.ended)
        assert (f.ended[0].result.stop_reason, f.notices) == ("aborted", [])
        await f.subagents.send_message(f.agent, child.id, "go on")
        await f.until(lambda: len(f.ended) == 2)
        assert "unread" in f.heard("count")


async def test_an_interrupted_child_keeps_its_children(family):
    async with family(max_depth=2) as f:
        below = f.delegating("second", low := f.gate("found it"), run_in_background=True)
        child = f.subagents.start("spawn", f.task("first", [below], high := f.gate(), "passed on"))
        await low.reached.wait()
        await high.reached.wait()
        f.subagents.interrupt(f.agent, child.id)
        await f.scope.get(AgentRegistry).get(child.id).when_idle()
        listed = await f.subagents.list(f.agent, descendants=True)
        assert [(each.child.label, each.running) for each in listed] == [
            ("first", True),
            ("second", True),
        ]
        low.open.set()
        await f.until(lambda: len(f.ended) == 2)
        assert [each.result.output for each in f.ended] == ["found it", "passed on"]
        assert len(await f.subagents.list(f.agent, descendants=True)) == 2
