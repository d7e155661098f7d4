"""What every `Goals` provider must do."""

from collections.abc import AsyncIterator
from dataclasses import replace

import anyio
import pytest
from typing_extensions import override

from dsh_agent import Agent, AgentOptions, AgentRegistry, Limits
from dsh_goal import GOAL, Goal, Goals
from dsh_kernel import DshError, Scope
from dsh_llm import Adapter, CallConfig, Llm, Message, OnDelta, Reply, Request, Text
from dsh_session import SessionHeader, TurnEnded, TurnReason
from dsh_subprocess import Subprocess

__all__ = ["GoalsSuite"]

_SECOND_TIME = "test -e ran || { touch ran; printf 'not %s' yet; exit 7; }"
_OPTIONS = AgentOptions(CallConfig.parse("stopping/model"))


class _Stopping(Adapter):
    """A model that always says it is done."""

    def __init__(self) -> None:
        self.heard: list[str] = []

    @override
    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        self.heard.append("\n".join(message.text for message in request.messages))
        return Reply((Text(text="Done."),), "stop", None)


async def _turn(agent: Agent) -> TurnReason:
    agent.followup(Message.from_user("Go"))
    await agent.when_idle()
    records = (event.record for event in reversed(agent.session.events))
    return next(record.reason for record in records if isinstance(record, TurnEnded))


def _goal(agent: Agent) -> Goal:
    goal = agent.session.project(GOAL)
    assert goal
    return goal


async def _until_checking(agent: Agent) -> None:
    with anyio.fail_after(30):
        while _goal(agent).state != "checking":  # noqa: ASYNC110
            await anyio.sleep(0.01)


class GoalsSuite:
    """Give it a fixture `scope`: the provider, an agent loop and bash, in an empty workspace."""

    pytestmark = pytest.mark.anyio

    @pytest.fixture
    async def heard(self, scope: Scope) -> AsyncIterator[list[str]]:
        with scope.get(Llm).register_adapter(["stopping"], model := _Stopping()):
            yield model.heard

    @pytest.fixture
    async def agent(self, scope: Scope, heard: list[str]) -> Agent:
        header = SessionHeader(cwd=scope.get(Subprocess).cwd)
        return (await scope.get(AgentRegistry).create(_OPTIONS, header)).agent

    async def test_a_failure_goes_back_to_the_model(self, agent: Agent, heard: list[str]) -> None:
        agent.scope.get(Goals).set(agent, _SECOND_TIME)
        assert agent.status == "idle"
        assert (await _turn(agent)).kind == "completed"
        assert [(_SECOND_TIME in text, "not yet" in text) for text in heard] == [
            (True, False),
            (True, True),
        ]
        await _turn(agent)
        assert (_goal(agent).state, _goal(agent).checks) == ("met", 2)

    @pytest.mark.parametrize(
        ("limits", "command"),
        [(Limits(max_steps=1), "exit 7"), (Limits(max_seconds=0.3), "sleep 60")],
        ids=["steps", "seconds"],
    )
    async def test_a_limit_pauses_it(
        self, agent: Agent, heard: list[str], limits: Limits, command: str
    ) -> None:
        agent.options = replace(agent.options, limits=limits)
        agent.scope.get(Goals).set(agent, command)
        assert (await _turn(agent)).kind == "limit"
        assert len(heard) <= 1
        assert _goal(agent).state == "paused"

    async def test_an_interrupt_pauses_it_until_it_is_set_again(self, agent: Agent) -> None:
        agent.scope.get(Goals).set(agent, "sleep 60")
        agent.followup(Message.from_user("Go"))
        await _until_checking(agent)
        agent.cancel("user")
        await agent.when_idle()
        assert (await _turn(agent)).kind == "completed"
        assert _goal(agent) == Goal("sleep 60", "paused")
        agent.scope.get(Goals).set(agent, "sleep 60")
        assert _goal(agent).is_active

    async def test_a_check_counts_only_for_the_goal_that_started_it(self, agent: Agent) -> None:
        agent.scope.get(Goals).set(agent, "sleep 0.3")
        agent.followup(Message.from_user("Go"))
        await _until_checking(agent)
        agent.scope.get(Goals).set(agent, "exit 7")
        await agent.when_idle()
        assert _goal(agent).state != "met"
        assert (last := _goal(agent).last)
        assert last.ending == "exit 7"

    async def test_a_dropped_goal_binds_no_turn(self, agent: Agent, heard: list[str]) -> None:
        agent.scope.get(Goals).set(agent, "exit 7")
        agent.scope.get(Goals).drop(agent)
        assert (await _turn(agent)).kind == "completed"
        assert len(heard) == 1
        assert agent.session.project(GOAL) is None

    async def test_it_outlasts_the_agent(self, scope: Scope, heard: list[str]) -> None:
        agents, header = scope.get(AgentRegistry), SessionHeader(cwd=scope.get(Subprocess).cwd)
        first = await agents.create(_OPTIONS, header)
        scope.get(Goals).set(first.agent, _SECOND_TIME)
        await first.dispose()
        agent = (await agents.resume(_OPTIONS, header.id)).agent
        await _turn(agent)
        assert (_goal(agent).state, len(heard)) == ("met", 2)

    async def test_a_blank_command_and_a_subagent_are_refused(
        self, scope: Scope, agent: Agent
    ) -> None:
        header = SessionHeader(cwd=agent.session.cwd, parent_session=agent.id, delegation_depth=1)
        child = (await scope.get(AgentRegistry).create(_OPTIONS, header)).agent
        for target, command in ((agent, " \n"), (child, "true")):
            with pytest.raises(DshError, check=lambda error: error.code == "INVALID_GOAL"):
                scope.get(Goals).set(target, command)
            assert target.session.project(GOAL) is None
