"""Keeps a planning session read-only, and puts its plan to the user."""

import math
from collections.abc import AsyncIterator
from contextlib import ExitStack
from dataclasses import replace

from pydantic import Field

from dsh_agent import AGENT_DISPOSED, PRE_STEP, Agent, PreStep, StepInput
from dsh_kernel import Config, DshError, Events, Next, provider
from dsh_llm import Message
from dsh_plan import PlanMode, PlanProposed
from dsh_plan_mode._mode import LAST_CHANGE, EnforcedPlanMode
from dsh_question import Respondent
from dsh_sandbox import SandboxPolicy
from dsh_slash import Frontend, SlashCommand, SlashCommands
from dsh_system_prompt import SystemPrompt
from dsh_tools import Invocation, Tool, ToolArgs, Tools, ToolTraits, tool

__all__ = ["PlanConfig", "plan_mode"]

_ON = (
    "Plan mode is on: nothing can be changed until the user accepts a plan. Read, search and run "
    "what changes nothing. Then call exit_plan_mode with a short, concrete plan. A mere question "
    "needs no plan: answer it."
)
_OFF = "Plan mode is off."


class PlanConfig(Config):
    always_offer: bool = False
    """Offer `exit_plan_mode` even outside plan mode. In a chat it is, so that the cache holds."""


class PlanArgs(ToolArgs):
    plan: str = Field(min_length=1, max_length=100_000, description="In Markdown.")


class _Planner:
    def __init__(self, mode: EnforcedPlanMode) -> None:
        self._mode = mode
        self._offers: dict[str, ExitStack] = {}

    async def exit_plan_mode(self, args: PlanArgs, call: Invocation) -> str:
        """In plan mode only: put your plan to the user. If they accept, you can make changes."""
        from dsh_plan_mode._review import review

        session = call.agent.session
        if not self._mode.is_on(session) or session.header.delegation_depth:
            raise DshError("NOT_PLANNING", "you have no plan mode to leave. Go on with the task.")
        outcome, plan, note = await review(call, args.plan)
        if outcome == "accepted":
            self._mode.set(session, on=False)
        session.append(PlanProposed(plan=plan, outcome=outcome))
        edited = f" The user edited it to read:\n\n{plan}" if plan != args.plan else ""
        if outcome == "accepted":
            return f"The plan is accepted, and plan mode is off. Carry it out.{edited}"
        if outcome == "unanswered":
            return "Nobody can accept the plan now. The user will be shown it, so end your turn."
        said = f"The user said: {note}" if note else "End your turn, and wait for what they say."
        return f"The plan is not accepted, and plan mode stays on. {said}{edited}"

    async def describe(self, agent: Agent) -> str | None:
        if agent.session.header.delegation_depth:
            is_bound = self._mode.binding(agent) is not None
            return "Nothing can be changed: only find out." if is_bound else None
        last = agent.session.project(LAST_CHANGE)
        return None if last is None else _ON if last.on else _OFF

    async def offer(self, step: PreStep, rest: Next[PreStep, StepInput]) -> StepInput:
        """Once an agent has the tool it keeps it, as a change of tools empties the cache."""
        agent = step.agent
        if agent.id not in self._offers:
            tools, held = agent.scope.get(Tools), ExitStack()
            if agent.session.header.delegation_depth:
                held.enter_context(tools.restrict(deny=["exit_plan_mode"]))
            elif agent.scope.find(Respondent) or agent.session.project(LAST_CHANGE):
                held.enter_context(tools.register(self.tool()))
            else:
                return await rest(step)
            self._offers[agent.id] = held
        return await rest(step)

    def tool(self) -> Tool:
        traits = ToolTraits(kind="plan", read_only=True)
        return replace(tool(self.exit_plan_mode, timeout=math.inf, traits=traits), gives_way=True)

    def forget(self, agent: Agent) -> None:
        if held := self._offers.pop(agent.id, None):
            held.close()

    def close(self) -> None:
        for held in self._offers.values():
            held.close()

    async def toggle(self, frontend: Frontend, text: str) -> None:
        session = frontend.agent.session
        on = {"on": True, "off": False, "": not self._mode.is_on(session)}.get(text.lower(), True)
        self._mode.set(session, on=on)
        frontend.show("Plan mode is on: nothing changes until you accept a plan." if on else _OFF)
        if text.lower() not in ("", "on", "off"):
            frontend.agent.steer(Message.from_user(text))


@provider(PlanMode)
async def plan_mode(
    config: PlanConfig,
    tools: Tools,
    prompt: SystemPrompt,
    events: Events,
    policies: SandboxPolicy | None,
    commands: SlashCommands | None,
) -> AsyncIterator[PlanMode]:
    mode = EnforcedPlanMode(policies)
    planner = _Planner(mode)
    with ExitStack() as held:
        held.callback(planner.close)
        held.enter_context(tools.guard(mode.guard))
        held.enter_context(prompt.context("plan", planner.describe))
        held.enter_context(events.around(PRE_STEP, planner.offer))
        held.enter_context(events.on(AGENT_DISPOSED, planner.forget))
        if config.always_offer:
            held.enter_context(tools.register(planner.tool()))
        if commands:
            summary = "change nothing until you accept a plan"
            command = SlashCommand("plan", summary, planner.toggle, "[TASK|off]", gives_way=True)
            held.enter_context(commands.register(command))
        yield mode
