"""Where plugins can watch or shape a turn. Each is dispatched in the agent's scope."""

from dataclasses import dataclass
from typing import NamedTuple

from dsh_agent._agent import Agent, Status
from dsh_kernel import Event, Waterfall
from dsh_llm import CallConfig, Delta, Failure, Message
from dsh_session import TurnReason


class StatusChange(NamedTuple):
    agent: Agent
    status: Status


class ModelDelta(NamedTuple):
    agent: Agent
    delta: Delta


@dataclass(frozen=True, slots=True)
class PlannedTurn:
    agent: Agent
    turn: int


@dataclass(frozen=True, slots=True)
class PreStep:
    agent: Agent
    turn: int
    step: int
    messages: tuple[Message, ...]
    """The input that this step would add to the history."""


@dataclass(frozen=True, slots=True)
class Rejected:
    """Drops the input, and ends the turn as `blocked`."""

    reason: str


StepInput = tuple[Message, ...] | Rejected
"""What a listener of `PRE_STEP` answers."""


@dataclass(frozen=True, slots=True)
class PlannedRequest:
    agent: Agent
    config: CallConfig


@dataclass(frozen=True, slots=True)
class FailedRequest:
    agent: Agent
    config: CallConfig
    failures: tuple[Failure, ...]
    """Every failure of this step so far. The last is the new one."""


AGENT_CREATED = Waterfall[Agent, None]("agent/created")
"""Runs before the first turn. An error undoes the creation."""

AGENT_DISPOSED = Event[Agent]("agent/disposed")
"""The agent has ended, and its log is closed."""

AGENT_STATUS = Event[StatusChange]("agent/status")
"""The agent began to work, or has nothing left to do."""

MODEL_DELTA = Event[ModelDelta]("agent/delta")
"""A piece of an answer that is still arriving. It is not logged."""

TURN = Waterfall[PlannedTurn, TurnReason]("agent/turn")
"""Surrounds a whole turn, and may change why it ended. Not calling `rest` drops the turn's input.

An error or a cancellation passes through the listener as an exception.
"""

PRE_STEP = Waterfall[PreStep, StepInput]("agent/pre-step")
"""Runs before each step. Answer with the messages to add, or `Rejected` to end the turn."""

REQUEST = Waterfall[PlannedRequest, CallConfig]("agent/request")
"""Runs before every attempt, so a listener can route a retry to another model."""

REQUEST_ERROR = Waterfall[FailedRequest, bool]("agent/request-error")
"""Answer `True` to try again in the same step. The request is rebuilt from the log."""

TURN_STOPPING = Waterfall[Agent, None]("agent/turn-stopping")
"""The model has finished. Steering the agent here continues the turn."""
