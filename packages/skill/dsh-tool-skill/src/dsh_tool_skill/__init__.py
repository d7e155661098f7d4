"""Tells the model which skills exist, and loads one for the `skill` tool or for `/name`."""

import re
from collections.abc import AsyncIterator, Sequence
from functools import partial

from dsh_agent import AGENT_DISPOSED, PRE_STEP, Agent, PreStep, Rejected, StepInput
from dsh_compaction import ESSENTIALS
from dsh_kernel import DshError, Events, Next, plugin
from dsh_launch import NOTICE
from dsh_llm import Message, ToolSpec
from dsh_session import POSITION, UserMessage
from dsh_skill import NAME_PATTERN, Catalog, Skills
from dsh_system_prompt import SystemPrompt
from dsh_tool_skill._render import WITHDRAWN, content, listing
from dsh_tools import Invocation, Tool, ToolArgs, Tools, ToolTraits, parse_arguments, respell

__all__ = ["tool_skill"]

_CONTEXT = "skills"

# Written out, because deriving it from a model would slow every launch.
_SPEC = ToolSpec(
    name="skill",
    description="Load a skill that <available_skills> lists.",
    parameters={"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
)

_TRAITS = ToolTraits(kind="fetch", read_only=True, subject="name")


class SkillArgs(ToolArgs, spellings={"skill": "name", "command": "name", "args": "arguments"}):
    name: str
    arguments: str | None = None


class _Librarian:
    """Looks for skills when a turn starts and when one is asked for, not at each step."""

    def __init__(self) -> None:
        self._listings: dict[str, tuple[int, str | None]] = {}
        self._reported: set[str] = set()

    async def describe(self, agent: Agent) -> str | None:
        turn = agent.session.project(POSITION).turn
        looked, text = self._listings.get(agent.id, (None, None))
        if looked != turn:
            was_told = text is not None if looked else _has_listing(agent)
            text = listing(await self._catalog(agent)) or (WITHDRAWN if was_told else None)
            self._listings[agent.id] = turn, text
        return text

    async def load(self, call: Invocation) -> str:
        args = parse_arguments(SkillArgs, call.arguments, without=["arguments"])
        name, catalog = args.name, await self._catalog(call.agent)
        offered = {key: skill for key, skill in catalog.skills.items() if skill.for_model}
        if name not in offered:
            known = ", ".join(offered) or "none"
            raise DshError("UNKNOWN_SKILL", f'there is no skill "{name}". Skills: {known}')
        return content(offered[name], args.arguments)

    async def expand(self, step: PreStep, rest: Next[PreStep, StepInput]) -> StepInput:
        messages = await rest(step)
        # A subagent's prompt is written by a model, which must not reach the user's own skills.
        if isinstance(messages, Rejected) or step.agent.session.header.delegation_depth:
            return messages
        asked = {
            found[1]: found[2].strip()
            for message in messages
            if message.source.kind == "user" and "/" in message.text
            for found in re.finditer(
                rf"(?<!\S)/({NAME_PATTERN})(?!\S)(?=(.{{0,4000}}))", message.text
            )
        }
        skills = (await self._catalog(step.agent)).skills if asked else {}
        loaded = (
            Message.from_plugin("skill", content(skills[name], arguments))
            for name, arguments in asked.items()
            if name in skills and skills[name].for_user
        )
        return (*messages, *loaded)

    def forget(self, agent: Agent) -> None:
        self._listings.pop(agent.id, None)

    async def _catalog(self, agent: Agent) -> Catalog:
        catalog = await agent.scope.get(Skills).catalog(agent.session)
        for location, reason in catalog.broken:
            if (notice := f"A skill was left out: {location}: {reason}") not in self._reported:
                self._reported.add(notice)
                agent.events.emit(NOTICE, notice)
        return catalog


async def _keep_loaded(
    history: Sequence[Message], rest: Next[Sequence[Message], tuple[Message, ...]]
) -> tuple[Message, ...]:
    loaded, calls = {}, set[str]()
    for message in history:
        if message.role == "assistant":
            calls = {call.id for call in message.tool_calls if call.name == "skill"}
        is_ours = message.tool_call_id in calls or message.source.name == "skill"
        if is_ours and (opening := re.match("<skill_content .*", message.text)):
            loaded[opening[0]] = Message.from_plugin("skill", message.text)
    return (*await rest(history), *loaded.values())


def _has_listing(agent: Agent) -> bool:
    records = (event.record for event in agent.session.events)
    return any(isinstance(r, UserMessage) and r.message.source.name == _CONTEXT for r in records)


@plugin
async def tool_skill(
    tools: Tools, prompt: SystemPrompt, events: Events, _skills: Skills
) -> AsyncIterator[None]:
    """Each agent takes `Skills` from its own scope. Naming it here has the plan check it."""
    librarian = _Librarian()
    with (
        tools.register(
            Tool(
                _SPEC,
                librarian.load,
                concurrent=True,
                traits=_TRAITS,
                respell=partial(respell, SkillArgs),
            )
        ),
        prompt.context(_CONTEXT, librarian.describe),
        events.around(PRE_STEP, librarian.expand),
        events.around(ESSENTIALS, _keep_loaded),
        events.on(AGENT_DISPOSED, librarian.forget),
    ):
        yield
