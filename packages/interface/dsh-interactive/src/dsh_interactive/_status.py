"""What a person needs to know about an agent at a glance."""

from typing import NamedTuple

from dsh_agent import Agent
from dsh_compaction import Compaction, ContextUse
from dsh_interactive._setup import is_planning
from dsh_llm import Usage
from dsh_permissions import Permissions
from dsh_plan import PLAN
from dsh_runtime import Harness
from dsh_session import SPENDING


class Status(NamedTuple):
    model: str
    world: str
    """Where files and commands are, such as `local` or `ssh`."""
    permission: str
    """A preset's name, or `unconfined` on a profile that has none."""
    context: ContextUse | None
    usage: Usage
    cost: float | None
    """In dollars, if every call so far had a price."""


async def status_of(harness: Harness, agent: Agent) -> Status:
    permissions, compaction = agent.scope.find(Permissions), agent.scope.find(Compaction)
    worlds = (mount.plugin.world for mount in harness.scope.mounts if mount.plugin.world)
    without_presets = PLAN if is_planning(agent) else "unconfined"
    spent = agent.session.project(SPENDING).session
    return Status(
        model=agent.options.model.route,
        world=next(worlds, "local"),
        permission=permissions.current(agent.session) if permissions else without_presets,
        context=await compaction.context_use(agent) if compaction else None,
        usage=spent.usage,
        cost=spent.cost,
    )
