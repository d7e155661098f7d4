"""The suite must fail a loop that breaks a promise."""

import pytest

from dsh_agent_loop._driver import LoopDriver
from dsh_agent_loop._limits import Budget
from dsh_testing.suites.agent_loop import AgentLoopSuite


@pytest.mark.parametrize(
    ("owner", "method", "fault", "check"),
    [
        (LoopDriver, "steer", LoopDriver.followup, "test_steering_joins_the_running_turn"),
        (LoopDriver, "inject", LoopDriver.steer, "test_injected_input_waits_for_a_turn"),
        (LoopDriver, "followup", LoopDriver.steer, "test_followups_take_a_turn_each_in_order"),
        (
            LoopDriver,
            "cancel",
            lambda *_: None,
            "test_cancel_aborts_one_turn_and_empties_the_queues",
        ),
        (Budget, "exhausted", lambda *_: None, "test_the_step_limit_holds"),
    ],
    ids=range(5),
)
class TestBrokenLoops:
    trial = AgentLoopSuite.trial

    @pytest.fixture
    async def scope(self, bench):
        async with bench() as b:
            yield b.scope

    async def test_the_fault_is_found(self, trial, monkeypatch, owner, method, fault, check):
        with monkeypatch.context() as broken:
            broken.setattr(owner, method, fault)
            with pytest.raises(AssertionError):
                await getattr(AgentLoopSuite(), check)(trial)
