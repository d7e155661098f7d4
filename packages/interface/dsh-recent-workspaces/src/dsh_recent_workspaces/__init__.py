"""Remembers where agents have worked lately."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime

import anyio
from pydantic import AwareDatetime, Field

from dsh_agent import AGENT_CREATED, Agent
from dsh_kernel import Events, Next, Value, describe, plugin, task_group
from dsh_launch import NOTICE
from dsh_storage import Records, Storage, StorageChoice, Unit

__all__ = ["RecentConfig", "Visit", "recent_visits", "recent_workspaces"]

_UNIT = Unit("workspaces")


class RecentConfig(StorageChoice):
    keep: int = Field(default=50, ge=1)
    """How many workspaces are remembered."""


class Visit(Value):
    workspace: str
    session_id: str
    time: AwareDatetime


async def recent_visits(storage: Storage) -> list[Visit]:
    """The last visit to each workspace, newest first."""
    visits = await Records(storage, _UNIT, Visit).load()
    return sorted(visits.values(), key=lambda visit: visit.time, reverse=True)


@plugin
async def recent_workspaces(
    config: RecentConfig, storage: Storage, events: Events
) -> AsyncIterator[None]:
    storage = storage.backend(config.backend)

    async def record(workspace: str, session_id: str, time: datetime) -> None:
        # Off the path of the first request, yet finished before the harness exits.
        with anyio.move_on_after(60, shield=True):
            try:
                visit = Visit(workspace=workspace, session_id=session_id, time=time)
                await Records(storage, _UNIT, Visit).put(workspace, visit)
                for old in (await recent_visits(storage))[config.keep :]:
                    await storage.delete(_UNIT, old.workspace)
            except Exception as error:
                events.emit(NOTICE, f"This workspace is not remembered. {describe(error)}")

    async def on_created(agent: Agent, rest: Next[Agent, None]) -> None:
        await rest(agent)
        header = agent.session.header
        cwd = header.worktree.workspace if header.worktree else agent.session.cwd
        if cwd and not header.delegation_depth:
            tasks.start_soon(record, cwd, agent.id, datetime.now(UTC))

    async with task_group() as tasks:
        with events.around(AGENT_CREATED, on_created):
            yield
