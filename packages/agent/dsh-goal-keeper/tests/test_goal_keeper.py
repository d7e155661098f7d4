import pytest

from dsh_agent import TURN_STOPPING, Limits
from dsh_bash_local import bash_local
from dsh_goal import GOAL, STALLED, GoalChecked, Goals
from dsh_goal_keeper import goal_keeper
from dsh_kernel import DshError, Mount
from dsh_llm import LlmError, Message
from dsh_plan import PlanMode
from dsh_plan_mode import plan_mode
from dsh_session import TurnEnded
from dsh_subprocess_local import subprocess_local
from dsh_testing.suites.goal import GoalsSuite
from dsh_tool_bash import tool_bash

GOALS, PROCESSES = Mount("goals", goal_keeper), Mount("subprocess", subprocess_local)
MOUNTS = (GOALS, PROCESSES, Mount("shell", bash_local), Mount("tool-bash", tool_bash))
WORK = [("bash", {"command": "true"})]


class TestKeeper(GoalsSuite):
    @pytest.fixture
    async def scope(self, bench):
        async with bench(*MOUNTS) as b:
            yield b.scope


def heard(b):
    return "\n".join(message.text for message in b.model.requests[-1].messages)


async def test_only_checks_with_no_work_before_them_count_towards_a_stall(bench):
    async with bench(*MOUNTS) as b:
        b.scope.get(Goals).set(b.agent, "false")
        reason = await b.say("go", "no", "no", WORK, "tried", "no", "no", "no", "unused")
        assert (reason.kind, reason.reason) == ("limit", STALLED)
        assert list(b.model.replies) == ["unused"]
        assert b.agent.session.project(GOAL).summary == "Goal (paused, check 6: exit 1): false"


async def test_a_limit_starts_no_turn_and_leaves_no_order_for_the_next(bench):
    async with bench(*MOUNTS, limits=Limits(max_steps=1)) as b:
        b.scope.get(Goals).set(b.agent, "false")
        assert (await b.say("go", "done")).reason == "max-steps"
        assert len(b.records(TurnEnded)) == 1
        assert (await b.say("Why?", "Because")).kind == "completed"
        assert "keep working" not in heard(b)
        assert heard(b).endswith("no check follows your turn.")


async def test_a_failed_turn_leaves_it_in_force(bench):
    async with bench(*MOUNTS) as b:
        b.scope.get(Goals).set(b.agent, "true")
        assert (await b.say("go", LlmError.of("SERVER", "Down"))).kind == "error"
        await b.say("again", "done")
        assert b.agent.session.project(GOAL).state == "met"


async def test_no_check_runs_while_planning_or_while_another_listener_objects(bench):
    objections = [Message.from_plugin("hook", "Not yet")]

    async def object_once(agent, rest):
        if objections:
            agent.steer(objections.pop())
        await rest(agent)

    async with bench(*MOUNTS, Mount("plan", plan_mode)) as b:
        b.scope.get(Goals).set(b.agent, "true")
        b.scope.get(PlanMode).set(b.agent.session, on=True)
        assert (await b.say("go", "A plan")).kind == "completed"
        assert not b.records(GoalChecked)
        b.scope.get(PlanMode).set(b.agent.session, on=False)
        with b.agent.events.around(TURN_STOPPING, object_once):
            await b.say("go", "done", "done now")
        kinds = [event.type for event in b.agent.session.events]
        assert kinds[-4:] == ["step/end", "goal/check-start", "goal/check", "turn/end"]


async def test_a_check_that_floods_hangs_and_exits_well_has_failed(bench):
    shell = Mount("shell", bash_local, bash_local.config(max_timeout=1))
    async with bench(GOALS, PROCESSES, shell, limits=Limits(max_steps=2)) as b:
        b.scope.get(Goals).set(b.agent, "[ -e ran ] && exit; touch ran; trap 'exit 0' TERM; yes")
        await b.say("go", "done", "done")
        assert [check.ending for check in b.records(GoalChecked)] == ["timed out", "exit 0"]
        assert "shell.max_timeout" in heard(b)
        assert len(heard(b)) < 20_000


async def test_a_goal_needs_a_shell(bench):
    async with bench(GOALS) as b:
        with pytest.raises(DshError, match=r"Add \[shell\]"):
            b.scope.get(Goals).set(b.agent, "true")
