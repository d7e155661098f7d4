"""Gives the model the AGENTS.md files that apply to its work."""

from collections.abc import AsyncIterator
from functools import partial

from dsh_agent import AGENT_DISPOSED, Agent
from dsh_agents_md._finder import Finder
from dsh_agents_md._log import CONTEXTS, TRAIL
from dsh_agents_md._render import WITHDRAWN, reminders
from dsh_fs import FileSystem
from dsh_kernel import Events, plugin
from dsh_launch import Launch
from dsh_sandbox import SandboxPolicy
from dsh_session import POSITION
from dsh_system_prompt import SystemPrompt

__all__ = ["agents_md"]


class _Instructions:
    """One agent's. It looks when a turn starts and after a file tool, not at each step."""

    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self._turn = -1
        self._touched = 0
        self._cwd: str | None = None
        self._texts: dict[str, str | None] = {}

    async def describe(self, context: str, agent: Agent) -> str | None:
        session = agent.session
        trail, turn = session.project(TRAIL), session.project(POSITION).turn
        if (turn, len(trail.touched), session.cwd) != (self._turn, self._touched, self._cwd):
            found = await self._finder.find(trail.touched[self._touched :])
            self._texts = dict(zip(CONTEXTS, reminders(*found), strict=True))
            self._turn, self._touched, self._cwd = turn, len(trail.touched), session.cwd
        return self._texts[context] or (WITHDRAWN[context] if context in trail.told else None)


@plugin
async def agents_md(
    prompt: SystemPrompt,
    launch: Launch,
    events: Events,
    fs: FileSystem | None,
    policies: SandboxPolicy | None,
) -> AsyncIterator[None]:
    by_agent: dict[str, _Instructions] = {}

    async def describe(context: str, agent: Agent) -> str | None:
        if agent.id not in by_agent:
            by_agent[agent.id] = _Instructions(Finder(agent, launch, fs, policies))
        return await by_agent[agent.id].describe(context, agent)

    standing, nested = CONTEXTS
    with (
        prompt.context(standing, partial(describe, standing)),
        prompt.context(nested, partial(describe, nested)),
        events.on(AGENT_DISPOSED, lambda agent: by_agent.pop(agent.id, None)),
    ):
        yield
