"""A child that is an agent of this harness."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import anyio
from pydantic import JsonValue

from dsh_agent import PRE_STEP, Agent, AgentHandle, PreStep, Rejected, StepInput
from dsh_kernel import DshError, Events, Mount, Next, Scope, plugin
from dsh_llm import CallConfig, Message, Usage
from dsh_sandbox import SandboxPolicy
from dsh_session import (
    SESSION_EVENT,
    USAGE,
    Appended,
    AssistantMessage,
    Record,
    SessionEvent,
    TurnEnded,
    TurnReason,
    UsageCharged,
)
from dsh_structured_output import StructuredOutput
from dsh_subagent import Result, StopReason
from dsh_subagent_registry._activation import Activation
from dsh_subagent_registry._active import ActiveSubagents
from dsh_subagent_registry._ledger import out_of_tokens
from dsh_subagent_registry._rights import inherit_sandbox
from dsh_system_prompt import PERSONA, Section, SystemPrompt
from dsh_tools import Tools

_OUT_OF_TOKENS = "its parent reached max-tokens-total"


class Descriptor(Record):
    """How a child differs from its parent. It is logged so that a resume cannot drop it."""

    type = "subagent/descriptor"
    model: str | None = None
    persona: str | None = None
    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()


class Errand(NamedTuple):
    """One activation of an in-process child."""

    subagents: ActiveSubagents
    open_agent: Callable[[Scope], Awaitable[AgentHandle]]
    message: Message
    timeout: float
    output: StructuredOutput[JsonValue] | None = None

    async def run(self, activation: Activation) -> Result:
        handle = await self.open_agent(activation.scope)
        agent, start = handle.agent, len(handle.agent.session.events)
        try:
            await _bind(agent, activation.parent)
            with (
                self.output.expected_of(agent) if self.output else nullcontext(),
                anyio.move_on_after(self.timeout) as deadline,
            ):
                await self._converse(agent, activation)
        finally:
            activation.agent = None
            agent.cancel("disposed", keep_inbox=activation.interrupted)
            await handle.dispose()
            activation.result = _summarise(agent.session.events[start:])
        if deadline.cancelled_caught:
            diagnostic = f"It was stopped after {self.timeout:g} s, the [subagents] timeout."
            return activation.result._replace(stop_reason="error", diagnostic=diagnostic)
        return self._with_output(activation.result)

    async def _converse(self, agent: Agent, activation: Activation) -> None:
        agent.followup(self.message)
        activation.agent = agent
        activation.ready.set()
        await agent.when_idle()
        # An interrupted child keeps its own children, whose news wakes it again.
        while self.subagents.children(agent.id):
            await self.subagents.until_childless(agent)
            await agent.when_idle()

    def _with_output(self, result: Result) -> Result:
        if self.output is None or result.stop_reason != "completed":
            return result
        if problem := self.output.problem:
            return result._replace(stop_reason="error", diagnostic=f"No usable output: {problem}.")
        return result._replace(structured=self.output.value)


async def _bind(agent: Agent, parent: Agent) -> None:
    """Tie a child to its parent's mode and budget, and apply its descriptor."""
    records = (event.record for event in reversed(agent.session.events))
    descriptor = next((each for each in records if isinstance(each, Descriptor)), None)
    if descriptor is None:
        raise DshError("NOT_RESUMABLE", f"The log of {agent.id} is incomplete. Start a new one.")
    if descriptor.model:
        agent.options = replace(agent.options, model=CallConfig.parse(descriptor.model))
    if policy := agent.scope.find(SandboxPolicy):
        await inherit_sandbox(policy, agent.session, parent.session)

    def charge(appended: Appended) -> None:
        if appended.session is agent.session and (bill := _bill(agent, appended.event.record)):
            parent.session.append(bill)

    async def within_budget(step: PreStep, rest: Next[PreStep, StepInput]) -> StepInput:
        return Rejected(_OUT_OF_TOKENS) if out_of_tokens(parent) else await rest(step)

    @plugin
    async def binding(events: Events, tools: Tools, prompt: SystemPrompt) -> AsyncIterator[None]:
        persona = descriptor.persona and Section("persona", PERSONA, descriptor.persona)
        with (
            events.on(SESSION_EVENT, charge),
            events.around(PRE_STEP, within_budget),
            tools.restrict(allow=descriptor.allow, deny=(*descriptor.deny, "structured_output")),
            prompt.section(persona) if persona else nullcontext(),
        ):
            yield

    await agent.scope.mount(Mount("subagent", binding))


def _bill(agent: Agent, record: Record) -> UsageCharged | None:
    if isinstance(record, UsageCharged):
        return record.model_copy(update={"purpose": "subagent"})
    if not (isinstance(record, AssistantMessage) and record.usage):
        return None
    source, asked = record.message.source, agent.options.model
    return UsageCharged(
        purpose="subagent",
        provider=source.provider or asked.provider,
        model=source.model or asked.model,
        usage=record.usage,
    )


def _summarise(events: Sequence[SessionEvent]) -> Result:
    output, usage, ended = "", Usage(), TurnReason(kind="aborted")
    for event in events:
        usage = USAGE.apply(usage, event)
        match event.record:
            case AssistantMessage(message=message) if message.text.strip():
                output = message.text
            case TurnEnded(reason=reason):
                ended = reason
    stop_reason, diagnostic = _explain(ended)
    return Result(stop_reason, output, diagnostic, usage=usage)


def _explain(ended: TurnReason) -> tuple[StopReason, str | None]:
    match ended.kind:
        case "completed" | "aborted" | "max-tokens":
            return ended.kind, None
        case "blocked":
            out = ended.reason == _OUT_OF_TOKENS
            return "max-tokens" if out else "refusal", f"It was blocked: {ended.reason}."
        case "limit":
            out = ended.reason == "max-tokens-total"
            return "max-tokens" if out else "error", f"It reached its {ended.reason} limit."
        case _:
            return "error", ended.error.message if ended.error else None
