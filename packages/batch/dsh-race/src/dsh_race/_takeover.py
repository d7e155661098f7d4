"""A turn that dsh answers itself. All else about it is as usual: its hooks, its log, its undo."""

import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from dsh_agent import (
    PRE_STEP,
    REQUEST,
    TURN,
    Agent,
    Limits,
    PlannedRequest,
    PlannedTurn,
    PreStep,
    StepInput,
)
from dsh_kernel import Next
from dsh_llm import CallConfig, Message
from dsh_session import TurnReason


class Opening(NamedTuple):
    events_before: int
    """How long the log was before the turn."""
    messages: Sequence[Message]
    """The turn's input, before any plugin added to it."""


Answer = Callable[[Opening], Awaitable[TurnReason]]


class _AnsweredError(Exception):
    """Leaves the step without a request."""

    def __init__(self, reason: TurnReason) -> None:
        self.reason = reason


@contextmanager
def in_place_of_the_model(agent: Agent, message: Message, answer: Answer) -> Iterator[None]:
    """For the turn that `message` starts within the block. `answer` runs in its first step."""
    takeover = _Takeover(agent, message, answer)
    # The time limit binds each attempt, which is then checked. It must not end the whole race.
    agent.options = replace(agent.options, limits=replace(takeover.limits, max_seconds=math.inf))
    try:
        with (
            agent.events.around(TURN, takeover.around_turn),
            agent.events.around(PRE_STEP, takeover.before_step),
            agent.events.around(REQUEST, takeover.before_request),
        ):
            yield
    finally:
        takeover.restore_limits()


class _Takeover:
    def __init__(self, agent: Agent, message: Message, answer: Answer) -> None:
        self._agent, self._message, self._answer = agent, message, answer
        self.limits: Limits = agent.options.limits
        self._events_before = 0
        self._messages: Sequence[Message] = ()

    def restore_limits(self) -> None:
        self._agent.options = replace(self._agent.options, limits=self.limits)

    async def around_turn(
        self, planned: PlannedTurn, rest: Next[PlannedTurn, TurnReason]
    ) -> TurnReason:
        if planned.agent is not self._agent:
            return await rest(planned)
        self.restore_limits()
        events = self._agent.session.events
        self._events_before = next(e.seq for e in reversed(events) if e.type == "turn/start")
        try:
            return await rest(planned)
        except _AnsweredError as answered:
            return answered.reason
        finally:
            self._messages = ()

    async def before_step(self, step: PreStep, rest: Next[PreStep, StepInput]) -> StepInput:
        own = [each for each in step.messages if each.id == self._message.id]
        if step.agent is self._agent and own:
            self._messages = [*(each for each in step.messages if each not in own), *own]
        return await rest(step)

    async def before_request(
        self, planned: PlannedRequest, rest: Next[PlannedRequest, CallConfig]
    ) -> CallConfig:
        if planned.agent is not self._agent or not self._messages:
            return await rest(planned)
        raise _AnsweredError(await self._answer(Opening(self._events_before, self._messages)))
