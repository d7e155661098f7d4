"""The worktrees in which open sessions work. A fork shares that of its original."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup, TaskStatus

from dsh_command import note
from dsh_kernel import DshError
from dsh_runtime import Harness
from dsh_worktree import Work, Worktree, Worktrees

_SETTLING_SECONDS = 120


@dataclass
class Held:
    service: Worktrees
    worktree: Worktree
    users: int = 0
    discarding: Work | None = None
    """What the person has given up. It is dropped once the last session has closed."""
    is_kept: bool = True
    unused: anyio.Event = field(default_factory=anyio.Event)
    released: anyio.Event = field(default_factory=anyio.Event)


class HeldWorktrees:
    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._held: dict[tuple[str, str | None], Held] = {}

    @asynccontextmanager
    async def using(self, harness: Harness, name: str | None) -> AsyncIterator[Held]:
        """One that is gone is made again, and with no name a new one. It is removed if empty."""
        held = self._held.get((harness.cwd, name))
        if held is None:
            held = await self._tasks.start(self._hold, harness, name)
        key = harness.cwd, held.worktree.name
        self._held[key] = held
        held.users += 1
        try:
            yield held
        finally:
            held.users -= 1
            if not held.users:
                del self._held[key]
                held.unused.set()
                with anyio.CancelScope(shield=True):
                    await held.released.wait()

    async def _hold(
        self, harness: Harness, name: str | None, task_status: TaskStatus[Held]
    ) -> None:
        held = None
        try:
            async with harness.worktrees() as service, service.open(harness.cwd, name) as worktree:
                task_status.started(held := Held(service, worktree))
                try:
                    await held.unused.wait()
                finally:
                    with anyio.move_on_after(_SETTLING_SECONDS, shield=True):
                        await held.unused.wait()  # If dsh is stopping, its sessions close first.
                        await _settle(held)
        finally:
            if held:
                held.released.set()


async def _settle(held: Held) -> None:
    """Whatever goes wrong, it is kept."""
    try:
        if held.discarding or (await held.service.work(held.worktree)).is_empty:
            await held.service.drop(held.worktree, discarding=held.discarding)
            held.is_kept = False
        else:
            note(f"The worktree {held.worktree.name} is kept, in {held.worktree.path}")
    except DshError as error:
        note(str(error), "red")
