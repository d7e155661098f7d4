"""The children that are at work, and how their parents' turns depend on them."""

from collections.abc import Iterator

import anyio
from anyio.abc import TaskGroup

from dsh_agent import Agent
from dsh_kernel import DshError, Next, task_group
from dsh_session import SESSION_EVENT, Appended, InboxSpliced, InboxTarget, TurnEnded
from dsh_subagent import Child
from dsh_subagent_registry._activation import Activation, Work


class ActiveSubagents:
    def __init__(self, tasks: TaskGroup) -> None:
        self.active: dict[str, Activation] = {}
        self._tasks = tasks
        self._draining = False

    def children(self, parent_id: str) -> list[Activation]:
        return [each for each in self.active.values() if each.parent.id == parent_id]

    def ancestors(self, agent_id: str) -> Iterator[Agent]:
        """Nearest first. A child never outlives its parent, so all of them are live."""
        while activation := self.active.get(agent_id):
            yield activation.parent
            agent_id = activation.parent.id

    def size_of_tree(self, agent: Agent) -> int:
        root = [agent, *self.ancestors(agent.id)][-1]
        return sum(root in self.ancestors(child_id) for child_id in self.active)

    def launch(self, parent: Agent, child: Child, work: Work, *, background: bool) -> Activation:
        """It never waits, so no other start can get between a check of the limits and this."""
        if self._draining:
            raise DshError("DRAINING", "dsh is shutting down, so no subagent can start.")
        activation = self.active[child.id] = Activation(parent, child, background=background)

        def release() -> None:
            del self.active[child.id]

        self._tasks.start_soon(activation.live, work, release)
        activation.announce()
        return activation

    async def drain(self) -> None:
        self._draining = True
        remaining = list(self.active.values())
        for activation in remaining:
            activation.stop()
        for activation in remaining:
            await activation.done.wait()

    def watch(self, appended: Appended) -> None:
        """A parent that is cancelled, or that reaches a limit, takes its children with it."""
        record = appended.event.record
        if isinstance(record, TurnEnded) and record.reason.kind in ("aborted", "limit"):
            own = self.active.get(appended.session.id)
            if not (own and own.interrupted and record.reason.reason == "parent"):
                for activation in self.children(appended.session.id):
                    activation.stop()

    async def hold_turn(self, agent: Agent, rest: Next[Agent, None]) -> None:
        """Keep a turn open for the children's news, since a host may dispose an idle agent."""
        if self.children(agent.id) and await self._next_input(agent) == "next-step":
            return  # The turn goes on, and the other listeners will hear when it does stop.
        await rest(agent)

    async def until_childless(self, agent: Agent) -> None:
        while children := self.children(agent.id):
            await children[0].done.wait()

    async def _next_input(self, agent: Agent) -> InboxTarget | None:
        """Where the next message goes, or `None` if the last child ends without one."""
        targets: list[InboxTarget] = []
        released = anyio.Event()

        def on_event(appended: Appended) -> None:
            record = appended.event.record
            own = appended.session is agent.session
            if own and isinstance(record, InboxSpliced) and record.inserted:
                targets.append(record.target)
                released.set()

        async def outlast_children() -> None:
            await self.until_childless(agent)
            released.set()

        with agent.events.on(SESSION_EVENT, on_event):
            async with task_group() as tasks:
                tasks.start_soon(outlast_children)
                await released.wait()
        return targets[0] if targets else None
