"""What stops a turn that would not stop by itself."""

import math
from collections.abc import Sequence

from pydantic import Field

from dsh_agent import Agent, Limits
from dsh_kernel import Config
from dsh_llm import Failure, Message, Request, message_tokens, text_tokens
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

    def filling(self, limits: Limits) -> Limits:
        """`limits`, with these settings wherever it is silent."""
        return Limits(
            limits.max_steps or self.max_steps,
            limits.max_tokens_total or self.max_tokens_total,
            limits.max_seconds or self.max_seconds,
            self.max_cost if limits.max_cost is None else limits.max_cost,
        )

    def max_cost_of(self, agent: Agent) -> float:
        cost = self.filling(agent.options.limits).max_cost
        return math.inf if cost is None else cost


class Budget:
    """The limits of one turn."""

    def __init__(self, agent: Agent, config: LoopConfig) -> None:
        limits = config.filling(agent.options.limits)
        self.max_seconds = limits.max_seconds or math.inf
        self._max_steps = limits.max_steps or math.inf
        self._max_tokens = limits.max_tokens_total or math.inf
        self._max_cost = config.max_cost_of(agent)
        self._max_unusable = config.max_unusable_steps
        self._session = agent.session
        self._tokens_before = self._session.project(USAGE).total_tokens
        self._estimated_tokens = 0
        self._measured: tuple[Sequence[Message], int] = (), 0
        """The messages of the last unmetered request, and their tokens."""
        self._unusable: list[ToolResult] = []

    def note_unmetered(self, request: Request) -> None:
        """A server that reports no usage must not switch the token limit off."""
        if self._max_tokens < math.inf:
            earlier, tokens = self._measured
            if not request.continues(earlier):
                earlier, tokens = (), 0
            tokens += message_tokens(request.messages[len(earlier) :])
            self._measured = request.messages, tokens
            self._estimated_tokens += text_tokens(request.system) + tokens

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
