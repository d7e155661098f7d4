"""A harness for each workspace in use."""

from argparse import Namespace
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup, TaskStatus

from dsh_command import blueprint_from, note
from dsh_interactive import Notices, interactive
from dsh_runtime import Blueprint, Harness, open_harness
from dsh_slash import SlashCommand, SlashCommands

_CLOSING_SECONDS = 30


@dataclass
class _Running:
    harness: Harness
    notices: list[str]
    stop: anyio.Event = field(default_factory=anyio.Event)


class Harnesses:
    def __init__(
        self,
        options: Namespace,
        tasks: TaskGroup,
        on_notice: Callable[[], None],
        before_stop: Callable[[Harness], Awaitable[None]],
    ) -> None:
        self._before_stop = before_stop
        self.commands: Sequence[SlashCommand] = ()
        """The page's own, for every harness that starts."""
        self._options, self._tasks, self._on_notice = options, tasks, on_notice
        self._running: dict[str, _Running] = {}

    @property
    def first(self) -> Harness:
        """That of the folder where dsh was started."""
        return next(iter(self._running.values())).harness

    def blueprint(self, cwd: str) -> Blueprint:
        """As the files are now."""
        return blueprint_from(Namespace(**vars(self._options) | {"cwd": cwd}))

    async def at(self, cwd: str) -> Harness:
        blueprint = self.blueprint(cwd)
        if (key := _key(blueprint)) not in self._running:
            self._running[key] = await self._tasks.start(self._keep, blueprint)
        return self._running[key].harness

    async def renew(self, old: Harness) -> Callable[[], None]:
        """Start its successor. What this returns stops `old`, which an error leaves in place."""
        retired = self._running[key := _key(old.blueprint)]
        self._running[key] = await self._tasks.start(self._keep, self.blueprint(key))
        return retired.stop.set

    def notices(self, harness: Harness) -> Notices:
        return Notices(self._running[_key(harness.blueprint)].notices)

    async def _keep(self, blueprint: Blueprint, task_status: TaskStatus[_Running]) -> None:
        notices: list[str] = []

        def report(notice: str) -> None:
            note(notice, "yellow")
            notices.append(notice)
            self._on_notice()

        async with open_harness(interactive(blueprint).with_defaults("recall"), report) as harness:
            with ExitStack() as registered:
                if registry := harness.scope.find(SlashCommands):
                    for command in self.commands:
                        registered.enter_context(registry.register(command))
                task_status.started(running := _Running(harness, notices))
                try:
                    await running.stop.wait()
                finally:
                    with anyio.move_on_after(_CLOSING_SECONDS, shield=True):
                        await self._before_stop(harness)


def _key(blueprint: Blueprint) -> str:
    return str(blueprint.launch.cwd)
