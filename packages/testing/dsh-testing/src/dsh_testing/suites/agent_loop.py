"""What every agent loop promises.

Give the suite a `scope` fixture: a running `Scope` with your loop, `AgentRegistry`, `Llm` and
`Tools`. The suite brings its own model and tool.
"""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable

import anyio
import pytest
from typing_extensions import override

from dsh_agent import (
    AGENT_STATUS,
    PRE_STEP,
    Agent,
    AgentHandle,
    AgentOptions,
    AgentRegistry,
    Limits,
    PreStep,
    Rejected,
)
from dsh_kernel import Scope
from dsh_llm import (
    Adapter,
    CallConfig,
    Llm,
    LlmError,
    Message,
    OnDelta,
    Reply,
    Request,
    Text,
    ToolCall,
)
from dsh_session import POSITION, SessionHeader, TurnEnded
from dsh_tools import ToolArgs, Tools

_MODEL = CallConfig(provider="conformance", model="scripted")
_PING = Reply((ToolCall(id="call", name="ping", arguments="{}"),), "tool-calls")
_SECONDS = 30

_Step = str | Reply | Callable[[], Awaitable[str]]
_user = Message.from_user


class Trial(Adapter):
    """One agent, and the model behind it."""

    handle: AgentHandle

    def __init__(self) -> None:
        self.steps = deque[_Step]()
        self.heard: list[list[str]] = []
        """For each request, what the user, the model and the tools had said."""

    @property
    def agent(self) -> Agent:
        return self.handle.agent

    @override
    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        self.heard.append([m.text for m in request.messages if m.source.kind != "plugin"])
        step = self.steps.popleft()
        answer = await step() if callable(step) else step
        return Reply((Text(text=answer),), "stop") if isinstance(answer, str) else answer

    async def say(self, text: str, *steps: _Step) -> list[tuple[int, str]]:
        """Gives the number and the ending of every turn so far."""
        self.steps.extend(steps)
        self.agent.followup(_user(text))
        with anyio.fail_after(_SECONDS):
            await self.agent.when_idle()
        position = self.agent.session.project(POSITION)
        assert (self.agent.status, position.in_turn, position.in_step) == ("idle", False, False)
        records = (event.record for event in self.agent.session.events)
        return [(each.turn, each.reason.kind) for each in records if isinstance(each, TurnEnded)]


async def ping(args: ToolArgs) -> str:
    """Answer with pong."""
    return "pong"


@pytest.mark.anyio
class AgentLoopSuite:
    @pytest.fixture
    def scope(self) -> Scope:
        raise NotImplementedError("Give the suite a `scope` fixture")

    @pytest.fixture
    async def trial(self, scope: Scope) -> AsyncIterator[Trial]:
        trial = Trial()
        with (
            scope.get(Llm).register_adapter([_MODEL.provider], trial),
            scope.get(Tools).offer(ping),
        ):
            options = AgentOptions(_MODEL, Limits(max_steps=3))
            trial.handle = await scope.get(AgentRegistry).create(options, SessionHeader())
            yield trial
            await trial.handle.dispose()

    async def test_a_tools_result_reaches_the_model_and_the_log(self, trial: Trial) -> None:
        assert await trial.say("go", _PING, "done") == [(1, "completed")]
        assert trial.heard == [["go"], ["go", "", "pong"]]
        assert trial.agent.session.derive_messages()[-1].text == "done"

    async def test_followups_take_a_turn_each_in_order(self, trial: Trial) -> None:
        statuses: list[str] = []
        with trial.agent.events.on(AGENT_STATUS, lambda change: statuses.append(change.status)):
            trial.agent.followup(_user("one"))
            assert await trial.say("two", "1", "2") == [(1, "completed"), (2, "completed")]
        assert (trial.heard[-1], statuses) == (["one", "1", "two"], ["running", "idle"])

    async def test_steering_joins_the_running_turn(self, trial: Trial) -> None:
        async def busy() -> str:
            trial.agent.steer(_user("also"))
            return "first"

        assert await trial.say("go", busy, "second") == [(1, "completed")]
        assert trial.heard[-1] == ["go", "first", "also"]

    async def test_injected_input_waits_for_a_turn(self, trial: Trial) -> None:
        trial.agent.inject(_user("note"))
        assert trial.agent.status == "idle"
        await trial.say("go", "ok")
        assert sorted(trial.heard[0]) == ["go", "note"]

    async def test_cancel_aborts_one_turn_and_empties_the_queues(self, trial: Trial) -> None:
        async def cancelled() -> str:
            trial.agent.followup(_user("dropped"))
            trial.agent.cancel()
            await anyio.lowlevel.checkpoint()
            return "too late"

        assert await trial.say("go", cancelled) == [(1, "aborted")]
        assert (await trial.say("again", "ok"))[1:] == [(2, "completed")]
        assert trial.heard[-1] == ["go", "again"]

    async def test_a_failure_ends_the_turn_and_not_the_agent(self, trial: Trial) -> None:
        async def refused() -> str:
            raise LlmError.of("AUTH", "The key is wrong.")

        await trial.say("go", refused)
        assert await trial.say("again", "ok") == [(1, "error"), (2, "completed")]

    async def test_rejected_input_never_reaches_the_model(self, trial: Trial) -> None:
        async def reject(proposal: PreStep, rest: object) -> Rejected:
            return Rejected("not this")

        with trial.agent.events.around(PRE_STEP, reject):
            assert await trial.say("secret") == [(1, "blocked")]
        await trial.say("go", "ok")
        assert trial.heard == [["go"]]

    async def test_the_step_limit_holds(self, trial: Trial) -> None:
        assert await trial.say("go", *[_PING] * 4, "done") == [(1, "limit")]
        assert len(trial.heard) == 3

    async def test_a_resumed_agent_goes_on_from_its_log(self, trial: Trial, scope: Scope) -> None:
        await trial.say("one", "1")
        await trial.handle.dispose()
        trial.handle = await scope.get(AgentRegistry).resume(trial.agent.options, trial.agent.id)
        assert await trial.say("two", "2") == [(1, "completed"), (2, "completed")]
        assert trial.heard[-1] == ["one", "1", "two"]
