"""The agent seam: agents, their registry, the factory that a loop fills, and a turn's events."""

from dsh_agent._agent import Agent, AgentOptions, CancelCause, Driver, Limits, Status
from dsh_agent._events import (
    AGENT_CREATED,
    AGENT_DISPOSED,
    AGENT_STATUS,
    MODEL_DELTA,
    PRE_STEP,
    REQUEST,
    REQUEST_ERROR,
    TURN_STOPPING,
    FailedRequest,
    ModelDelta,
    PlannedRequest,
    PreStep,
    Rejected,
    StatusChange,
    StepInput,
)
from dsh_agent._registry import AgentFactory, AgentHandle, AgentRegistry, Setup

__all__ = [
    "AGENT_CREATED",
    "AGENT_DISPOSED",
    "AGENT_STATUS",
    "MODEL_DELTA",
    "PRE_STEP",
    "REQUEST",
    "REQUEST_ERROR",
    "TURN_STOPPING",
    "Agent",
    "AgentFactory",
    "AgentHandle",
    "AgentOptions",
    "AgentRegistry",
    "CancelCause",
    "Driver",
    "FailedRequest",
    "Limits",
    "ModelDelta",
    "PlannedRequest",
    "PreStep",
    "Rejected",
    "Setup",
    "Status",
    "StatusChange",
    "StepInput",
]
