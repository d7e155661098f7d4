"""The `ralph` tool: fresh subagents take turns at one objective until it is met."""

import math
from collections.abc import AsyncIterator
from dataclasses import dataclass

from pydantic import Field

from dsh_agent import Agent
from dsh_kernel import Config, DshError, plugin
from dsh_shell import Shell
from dsh_subagent import Subagents, Task
from dsh_tool_ralph._report import Report, read_report
from dsh_tools import Invocation, ToolArgs, ToolResult, Tools, ToolTraits, parameters_of, tool
from dsh_verifier import verify

__all__ = ["RalphConfig", "tool_ralph"]

_VERIFIER_BYTES = 4000
_BRIEF = """\
You are round {round} of at most {rounds} at the objective below. Each round is a new agent: only \
the workspace and the last report carry over. Look at the workspace, make real progress and check \
it. Then report:
- continue, with nextSteps;
- complete, with evidence and no nextSteps; or
- blocked, with a blocker that only a person can remove. Otherwise leave blocker empty.

Objective:
{objective}"""


class RalphConfig(Config):
    provider: str = "spawn"
    """What makes each round's child."""
    max_rounds: int = Field(default=256, ge=1)
    """Then the outcome is `budget-limited`."""
    verifier: str | None = Field(default=None, min_length=1)
    """A command that must exit with 0 before a round's `complete` counts."""
    verifier_timeout: float = Field(default=600, gt=0)
    """Seconds."""


class RalphArgs(ToolArgs):
    objective: str = Field(pattern=r"\S")
    max_rounds: int | None = Field(default=None, ge=1, alias="maxRounds")


@dataclass
class Rounds:
    config: RalphConfig
    subagents: Subagents
    shell: Shell | None
    parent: Agent
    objective: str
    limit: int
    number: int = 0
    report: Report | None = None
    objection: str | None = None
    """What the verifier said against the last report."""

    async def run(self) -> ToolResult:
        try:
            outcome = await self._until_decided()
        except DshError as error:
            text = f"Error: round {self.number} failed: {error}{self._handover()}"
            return ToolResult(text, error_code=error.code)
        text = f"Outcome: {outcome}, in round {self.number}.{self._handover()}"
        return ToolResult(text, meta={"outcome": outcome, "rounds": self.number})

    async def _until_decided(self) -> str:
        while self.number < self.limit:
            self.number += 1
            self.report, self.objection = await self._next_report(), None
            if self.report.status == "complete":
                self.objection = await self._verify()
            if self.report.status != "continue" and not self.objection:
                return self.report.status
        return "budget-limited"

    async def _next_report(self) -> Report:
        name = self.config.provider
        if (provider := self.subagents.providers.get(name)) and provider.inherits_context:
            message = f'[tool-ralph] needs fresh children, and "{name}" inherits. Use "spawn".'
            raise DshError("UNSUPPORTED_CAPABILITY", message)
        brief = _BRIEF.format(round=self.number, rounds=self.limit, objective=self.objective)
        if self.config.verifier:
            brief += f"\n\nIt is complete only if this succeeds: {self.config.verifier}"
        task = Task(
            self.parent,
            brief + self._handover(),
            f"ralph round {self.number}",
            output_schema=parameters_of(Report),
        )
        _, result = await self.subagents.run(name, task)
        if result.stop_reason != "completed":
            raise DshError("SUBAGENT_FAILED", result.diagnostic or result.stop_reason)
        return read_report(result.structured)

    async def _verify(self) -> str | None:
        if not (self.shell and self.config.verifier):
            return None
        verdict = await verify(
            self.shell,
            self.config.verifier,
            timeout=self.config.verifier_timeout,
            session=self.parent.session,
            max_output_bytes=_VERIFIER_BYTES,
        )
        return None if verdict.passed else f"It printed:\n{verdict.report}"

    def _handover(self) -> str:
        report = f"\n\nLast report:\n{self.report.model_dump_json()}" if self.report else ""
        objection = f"\n\nThe verifier disagrees. {self.objection}" if self.objection else ""
        return report + objection


@plugin
async def tool_ralph(
    config: RalphConfig, tools: Tools, subagents: Subagents, shell: Shell | None
) -> AsyncIterator[None]:
    if config.verifier and shell is None:
        raise DshError("NO_PROVIDER", "A verifier needs a shell. Add [shell] to the profile.")

    async def ralph(args: RalphArgs, call: Invocation) -> ToolResult:
        """Work at a long objective in rounds, each by a fresh subagent that sees only the
        objective and the last round's report. It is costly: use it only if the user asks.
        """
        limit = args.max_rounds or config.max_rounds
        if limit > config.max_rounds:
            raise DshError("INVALID_ARGS", f"maxRounds can be at most {config.max_rounds}")
        return await Rounds(config, subagents, shell, call.agent, args.objective, limit).run()

    # Its provider may not be registered yet, so any other counts as another program.
    traits = ToolTraits(kind="delegate", subject="objective", external=config.provider != "spawn")
    with tools.register(tool(ralph, timeout=math.inf, traits=traits)):
        yield
