"""Tells the model which skills exist, and loads one for the `skill` tool or for `/name`."""

import re
from collections.abc import AsyncIterator, Sequence
from functools import partial

from dsh_agent import AGENT_DISPOSED, PRE_STEP, Agent, PreStep, Rejected, StepInput
from dsh_compaction import ESSENTIALS
from dsh_kernel import DshError, Events, Next, plugin
from dsh_launch import NOTICE, answer_checkup
from dsh_llm import Message, ToolSpec
from dsh_session import CONTEXTS_TOLD, POSITION
from dsh_skill import COMMAND_PATTERN, NAME_PATTERN, Catalog, Skills
from dsh_system_prompt import SystemPrompt
from dsh_tool_skill._checkup import examine
from dsh_tool_skill._commands import command_message, command_named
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
            told = agent.session.project(CONTEXTS_TOLD)
            was_told = text is not None if looked else _CONTEXT in told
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
        texts = [each.text for each in messages if each.source.kind == "user" and "/" in each.text]
        asked = {
            found[1]: found[2].strip()
            for text in texts
            for found in re.finditer(rf"(?<!\S)/({NAME_PATTERN})(?!\S)(?=(.{{0,4000}}))", text)
        }
        # Only at the start: `/test` in the middle of a sentence is more likely a folder.
        called = [m for text in texts if (m := re.match(rf"/({COMMAND_PATTERN})(?!\S)", text))]
        if not (asked or called):
            return messages
        catalog, added = await self._catalog(step.agent), []
        for found in called:
            if command := command_named(found[1], catalog):
                typed = found.string[found.end() :].strip()
                added.append(await command_message(step.agent, *command, typed))
        for name, arguments in asked.items():
            if (skill := catalog.skills.get(name)) and skill.for_user and not skill.command:
                added.append(Message.from_plugin("skill", content(skill, arguments)))
        return (*messages, *added)

    def forget(self, agent: Agent) -> None:
        self._listings.pop(agent.id, None)

    async def _catalog(self, agent: Agent) -> Catalog:
        catalog = await agent.scope.get(Skills).catalog(agent.session)
        for each in catalog.broken:
            notice = f"A {each.kind} was left out: {each.location}: {each.reason}"
            if notice not in self._reported:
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


@plugin
async def tool_skill(
    tools: Tools, prompt: SystemPrompt, events: Events, _skills: Skills
) -> AsyncIterator[None]:
    """Each agent takes `Skills` from its own scope. The one here is for `dsh doctor`."""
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
        answer_checkup(events, partial(examine, _skills)),
    ):
        yield
