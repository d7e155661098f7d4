"""What stops a turn that would not stop by itself."""

import math
from collections.abc import Sequence

from pydantic import Field

from dsh_agent import Agent
from dsh_kernel import Config
from dsh_llm import Failure, Request
from dsh_session import USAGE, TurnReason
from dsh_tools import ToolResult

CUT_OFF = ToolResult.error(
    "CUT_OFF",
    "your reply was cut off at the output limit, so this call did not run. Send less at a time.",
)
_UNUSABLE = {CUT_OFF.error_code, "INVALID_ARGS", "UNKNOWN_TOOL"}


class LoopConfig(Config):
    max_steps: int = Field(default=1000, ge=1)
    max_tokens_total: int | None = Field(default=None, ge=1)
    max_seconds: float | None = Field(default=None, gt=0)
    max_unusable_steps: int = Field(default=5, ge=1)
    """Steps in a row whose calls were all cut off, malformed or for unknown tools."""


class Budget:
    """The limits of one turn."""

    def __init__(self, agent: Agent, config: LoopConfig) -> None:
        limits = agent.options.limits
        self.max_seconds = limits.max_seconds or config.max_seconds or math.inf
        self._max_steps = limits.max_steps or config.max_steps
        self._max_tokens = limits.max_tokens_total or config.max_tokens_total or math.inf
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
        return None
