"""The kinds of child that a model can name as `subagent_type`."""

import re
from collections.abc import Callable, Sequence

from dsh_agent import Agent
from dsh_session import CONTEXTS_TOLD, POSITION
from dsh_subagent import ROLES, Provider, Role, Task, ToolFilter
from dsh_tools import Tools

MAX_DESCRIPTION_CHARS = 500
MAX_LISTING_CHARS = 24_000

_GENERAL = ("general-purpose", "general", "default", "worker")
_READING = ("explore", "explorer", "plan")
_CHANGING = ToolFilter(deny=("write", "edit", "apply_patch"))
_WITHDRAWN = "<available_agents>\nThere are none any more.\n</available_agents>"


async def roles_of(parent: Agent) -> dict[str, Role]:
    """By name in lower case."""

    async def none(_: Agent) -> Sequence[Role]:
        return ()

    found = await parent.events.run(ROLES, parent, none)
    return dict(sorted({role.name.lower(): role for role in reversed(found)}.items()))


async def in_its_role(task: Task, name: str | None, provider: Provider, *, defined: bool) -> Task:
    """With `defined`, a role of that name applies. Models also name those of other harnesses."""
    if not name:
        return task
    only_reads = name.lower() in _READING
    if defined and (role := (await roles_of(task.parent)).get(name.lower())):
        task = await role.assign(task)
    elif name.lower() not in _GENERAL:
        opening = f"Your role: {name}.{' Change no files.' * only_reads}"
        task = task._replace(prompt=f"{opening}\n\n{task.prompt}")
    if only_reads and "tool_filter" in provider.capabilities:
        return task._replace(tool_filter=_CHANGING.within(task.tool_filter))
    return task


class Announcer:
    """Tells the model of the roles. It looks when a turn starts, not at each step."""

    def __init__(self, context: str, tool_name: str, on_found: Callable[[], None]) -> None:
        self._context = context
        self._tool_name = tool_name
        self._on_found = on_found
        self._listings: dict[str, tuple[int, str | None]] = {}

    async def describe(self, agent: Agent) -> str | None:
        if agent.session.header.delegation_depth:
            return None
        turn = agent.session.project(POSITION).turn
        looked, text = self._listings.get(agent.id, (None, None))
        if looked != turn:
            was_told = text is not None if looked else self._was_told(agent)
            text = await self._listing(agent) or (_WITHDRAWN if was_told else None)
            self._listings[agent.id] = turn, text
        return text

    def forget(self, agent: Agent) -> None:
        self._listings.pop(agent.id, None)

    async def _listing(self, agent: Agent) -> str | None:
        if not (roles := (await roles_of(agent)).values()):
            return None
        if all(spec.name != self._tool_name for spec in await agent.scope.get(Tools).schemas()):
            return None
        self._on_found()
        width = min(MAX_DESCRIPTION_CHARS, MAX_LISTING_CHARS // len(roles))
        lines = "\n".join(f"- {role.name}: {role.description[:width]}" for role in roles)
        escaped = re.sub(r"(?i)<(?=\s*/\s*available_agents)", "&lt;", lines)
        opening = f"When one of these fits, name it as subagent_type in the {self._tool_name} tool."
        return f"<available_agents>\n{opening}\n{escaped}\n</available_agents>"

    def _was_told(self, agent: Agent) -> bool:
        return self._context in agent.session.project(CONTEXTS_TOLD)
