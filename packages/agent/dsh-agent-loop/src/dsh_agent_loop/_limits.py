"""What stops a turn that would not stop by itself."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pydantic import Field

from dsh_agent import Agent, AgentRegistry, PlannedRequest
from dsh_kernel import Config, DshError, Next
from dsh_llm import CallConfig, Failure, Llm, Request
from dsh_session import SPENDING, USAGE, TurnReason
from dsh_tools import ToolResult

CUT_OFF = ToolResult.error(
    "CUT_OFF",
    "your reply was cut off at the output limit, so this call did not run. Send less at a time.",
)
_UNUSABLE = {CUT_OFF.error_code, "INVALID_ARGS", "UNKNOWN_TOOL"}


class LoopConfig(Config):
    max_steps: int = Field(default=1000, ge=1)
    """Model calls in one turn. The flags of `dsh run` override each limit."""
    max_tokens_total: int | None = Field(default=None, ge=1)
    """For one turn, cached ones too. Checked between steps, and estimated if none are reported."""
    max_seconds: float | None = Field(default=None, gt=0)
    """Wall time for one turn."""
    max_cost: float | None = Field(default=None, gt=0)
    """Dollars for one turn and its subagents. The model needs a `price`."""
    max_unusable_steps: int = Field(default=5, ge=1)
    """Steps in a row whose calls were all cut off, malformed or for unknown tools."""


class Budget:
    """The limits of one turn."""

    def __init__(self, agent: Agent, config: LoopConfig) -> None:
        limits = agent.options.limits
        self.max_seconds = limits.max_seconds or config.max_seconds or math.inf
        self._max_steps = limits.max_steps or config.max_steps
        self._max_tokens = limits.max_tokens_total or config.max_tokens_total or math.inf
        self._max_cost = _max_cost(agent, config)
        self._max_unusable = config.max_unusable_steps
        self._session = agent.session
        self._tokens_before = self._session.project(USAGE).total_tokens
        self._estimated_tokens = 0
        self._unusable: list[ToolResult] = []

    def note_unmetered(self, request: Request) -> None:
        """A server that reports no usage must not switch the token limit off."""
        if self._max_tokens < math.inf:
            characters = sum(len(message.model_dump_json()) for message in request.messages)
            self._estimated_tokens += (len(request.system) + characters) // 4

    def note_results(self, results: Sequence[ToolResult]) -> None:
        unusable = all(result.error_code in _UNUSABLE for result in results)
        self._unusable = [*self._unusable, results[0]] if unusable else []

    def exhausted(self, steps_taken: int) -> TurnReason | None:
        tokens = self._session.project(USAGE).total_tokens - self._tokens_before
        if len(self._unusable) >= self._max_unusable:
            message = (
                f"The model sent unusable tool calls {len(self._unusable)} times in a row. "
                f"Try a stronger model. The last: {self._unusable[-1].text}"
            )
            return TurnReason(kind="error", error=Failure(code="UNUSABLE_CALLS", message=message))
        if steps_taken >= self._max_steps:
            return TurnReason(kind="limit", reason="max-steps")
        if tokens + self._estimated_tokens >= self._max_tokens:
            return TurnReason(kind="limit", reason="max-tokens-total")
        if steps_taken and (self._session.project(SPENDING).turn.cost or 0) >= self._max_cost:
            return TurnReason(kind="limit", reason="max-cost")
        return None


class CostGuard(NamedTuple):
    """Lets no request go out that a cost limit could not count, or that a parent cannot afford."""

    config: LoopConfig
    agents: AgentRegistry

    async def check(
        self, planned: PlannedRequest, rest: Next[PlannedRequest, CallConfig]
    ) -> CallConfig:
        model, agent = await rest(planned), planned.agent
        limits = {each: _max_cost(each, self.config) for each in self._with_ancestors(agent)}
        if min(limits.values()) == math.inf:
            return model
        if not agent.scope.get(Llm).adapter(model.provider).model_info(model.model).price:
            message = (
                f"A cost limit needs a price, and {model.route} has none. In its provider's slot, "
                f'set models."{model.model}".price = {{ input = ..., output = ... }}, in dollars '
                "for a million tokens."
            )
            raise DshError("UNKNOWN_PRICE", message)
        for payer, limit in limits.items():
            spent = payer.session.project(SPENDING).turn
            if spent.has_unknown_cost:
                message = (
                    "The cost limit cannot be kept: a call in this turn reported no usage, or went "
                    "to a model with no price. Limit tokens or steps instead."
                )
                raise DshError("UNKNOWN_COST", message)
            if payer is not agent and (spent.cost or 0) >= limit:
                raise DshError("COST_LIMIT_REACHED", "The parent's turn has used up its max-cost.")
        return model

    def _with_ancestors(self, agent: Agent | None) -> Iterator[Agent]:
        while agent:
            yield agent
            header = agent.session.header
            agent = (
                self.agents.get(header.parent_session or "") if header.delegation_depth else None
            )


def _max_cost(agent: Agent, config: LoopConfig) -> float:
    own = agent.options.limits.max_cost
    return (config.max_cost or math.inf) if own is None else own
