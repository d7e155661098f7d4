"""Running plugins, and the services that they provide."""

import logging
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar, cast

import anyio
from anyio.abc import TaskGroup

from dsh_kernel._errors import DshError, PluginError, describe
from dsh_kernel._events import Event, Events, Waterfall
from dsh_kernel._plan import Mount, outdated, plan
from dsh_kernel._plugin import KernelParameter, Slot
from dsh_kernel._plugin_task import PluginTask
from dsh_kernel._service import Layered, Service
from dsh_kernel._tasks import task_group
from dsh_kernel._values import Config

S = TypeVar("S", bound=Service)
_log = logging.getLogger("dsh")


@dataclass(frozen=True)
class Swap:
    """Slots to fill or refill, and slots to empty, as one change."""

    mounts: Sequence[Mount] = ()
    remove: Sequence[str] = ()


SWAP = Waterfall[Swap, None]("kernel/swap")
"""Surrounds a swap, so that work in flight can be drained first."""

PLUGIN_CRASHED = Event[PluginError]("kernel/crashed")
"""A running plugin raised. Its dependents stop next."""


class Scope(KernelParameter):
    """A set of plugins. Lookups fall back to the parent, and children close first."""

    def __init__(self, tasks: TaskGroup, parent: "Scope | None" = None) -> None:
        self.events: Events = parent.events.child() if parent else Events()
        self._tasks = tasks
        self._parent = parent
        self._children: list[Scope] = []
        self._plan: list[Mount] = []
        self._running: dict[str, PluginTask] = {}
        self._services: dict[object, object] = {}
        self._layers: dict[object, object] = {}
        self._held = ExitStack()
        self._crashes: list[PluginError] = []
        self._ranks: dict[str, int] = {}
        self._lock = anyio.Lock(fast_acquire=True)
        self._closed = False

    @property
    def mounts(self) -> Sequence[Mount]:
        return tuple(self._plan)

    @property
    def crashes(self) -> Sequence[PluginError]:
        """The plugins that have crashed in this scope or above it."""
        return (*(self._parent.crashes if self._parent else ()), *self._crashes)

    def get(self, key: Callable[..., S]) -> S:
        if (service := self.find(key)) is None:
            message = f"Nothing provides {key.__name__}. Add a provider of it to the profile."
            raise DshError("NO_PROVIDER", message)
        return service

    def find(self, key: Callable[..., S]) -> S | None:
        return cast("S | None", self._services[key] if key in self._services else self._above(key))

    def hold(self, effect: AbstractContextManager[object]) -> None:
        """Enter a `with` block, such as a listener's, that lasts until every plugin has stopped."""
        self._require_open()
        self._held.enter_context(effect)

    def child(self) -> "Scope":
        """A scope that ends with this one, or earlier by `aclose`."""
        self._require_open()
        self._children.append(child := Scope(self._tasks, self))
        return child

    async def mount(self, *mounts: Mount) -> None:
        """Start more plugins: all of them, or none."""
        async with self._lock:
            await self._change_to([*self._plan, *mounts])

    async def swap(self, swap: Swap) -> None:
        """Replace plugins, restarting only their dependents. On failure the old ones return.

        A plugin or tool must use `request_swap`, because this would wait for its caller.
        """

        async def apply(swap: Swap) -> None:
            async with self._lock:
                await self._change_to(self._after(swap))

        plan(self._after(swap), self._inherited())
        await self.events.run(SWAP, swap, apply)

    def request_swap(self, swap: Swap) -> None:
        """Queue a swap. A failure is logged."""

        async def attempt() -> None:
            try:
                await self.swap(swap)
            except Exception as error:
                _log.error("The swap failed: %s", describe(error))

        self._tasks.start_soon(attempt)

    async def aclose(self) -> None:
        """Stop children, then plugins in reverse order. Several `PluginError`s come as a group."""
        if errors := await self._close():
            raise ExceptionGroup("Plugins failed to stop", errors) if errors[1:] else errors[0]

    async def _close(self) -> list[PluginError]:
        errors = []
        with anyio.CancelScope(shield=True):
            async with self._lock:
                self._closed = True
                for child in self._children[::-1]:
                    errors += await child._close()
                errors += await self._retire([])
                self._held.close()
        if self._parent and self in self._parent._children:
            self._parent._children.remove(self)
        return errors

    def _above(self, key: Callable[..., Service]) -> object:
        if key in self._layers:
            return self._layers[key]
        inherited = self._parent.find(key) if self._parent else None
        if isinstance(inherited, Layered):
            inherited = self._layers[key] = inherited.layer()
        return inherited

    def _after(self, swap: Swap) -> list[Mount]:
        slots = {mount.slot: mount for mount in (*self._plan, *swap.mounts)}
        return [mount for slot, mount in slots.items() if slot not in swap.remove]

    def _inherited(self) -> dict[type, Mount]:
        if self._parent is None:
            return {}
        nearest = {m.plugin.provides: m for m in self._parent._plan if m.plugin.provides}
        return self._parent._inherited() | nearest

    async def _change_to(self, mounts: Sequence[Mount]) -> None:
        self._require_open()
        before, after = self._plan, plan(mounts, self._inherited())
        try:
            _report(await self._retire(after))
            await self._start_missing()
        except BaseException:
            with anyio.CancelScope(shield=True):
                _report(await self._retire(before))
                await self._start_missing()
            raise

    async def _retire(self, new: list[Mount], above: Collection[object] = ()) -> list[PluginError]:
        """Adopt the plan `new`, and stop what it drops or rewires, here and in children.

        `above` holds the inherited services that change.
        """
        stale, changed = outdated(self._plan, new, above)
        self._plan = new
        errors = []
        for child in self._children[::-1]:
            own = {mount.plugin.provides for mount in child._plan}
            errors += await child._retire(child._plan, changed - own)
        for mount in reversed(stale):
            if (task := self._running.pop(mount.slot, None)) and (error := await task.stop()):
                errors.append(error)
        for key in changed:
            self._services.pop(key, None)
        for key in above:
            self._layers.pop(key, None)
        return errors

    async def _start_missing(self) -> None:
        outermost = {mount.plugin.yields: mount for mount in self._plan}
        inner: dict[object, object] = {}
        for mount in self._plan:
            if mount.slot not in self._running:
                task = PluginTask(mount, self._crashed)
                await task.start(self._tasks, self._arguments(mount, inner))
                self._running[mount.slot] = task
            if key := mount.plugin.yields:
                inner[key] = self._running[mount.slot].service
                if mount is outermost[key]:  # Nobody may get the service before it is wrapped.
                    self._services[key] = inner[key]
        for child in list(self._children):
            async with child._lock:
                await child._start_missing()

    def _arguments(self, mount: Mount, inner: dict[object, object]) -> dict[str, object]:
        # A slot keeps its first rank, so that a restart cannot reorder listeners.
        rank = self._ranks.setdefault(mount.slot, len(self._ranks))
        given = {Scope: self, Events: self.events.ranked(rank), Slot: Slot(mount.slot)}
        arguments: dict[str, object] = {}
        for name, key, optional in mount.plugin.parameters:
            if key is mount.plugin.wraps and key in inner:
                arguments[name] = inner[key]
            elif issubclass(key, Service):
                arguments[name] = self.find(key) if optional else self.get(key)
            elif issubclass(key, Config):
                arguments[name] = mount.config or key()
            else:
                arguments[name] = given[key]
        return arguments

    def _crashed(self, error: PluginError) -> None:
        _log.error("%s", error, exc_info=error)
        self._crashes.append(error)
        self.events.emit(PLUGIN_CRASHED, error)
        self._tasks.start_soon(self._drop, error.slot)

    async def _drop(self, slot: str) -> None:
        with anyio.CancelScope(shield=True):
            async with self._lock:
                _report(await self._retire(self._after(Swap(remove=[slot]))))
                self._forget_stopped()

    def _forget_stopped(self) -> None:
        self._plan = [mount for mount in self._plan if mount.slot in self._running]
        for child in self._children:
            child._forget_stopped()

    def _require_open(self) -> None:
        if self._closed:
            raise DshError("SCOPE_CLOSED", "This scope is closed.")


def _report(errors: Iterable[PluginError]) -> None:
    for error in errors:
        _log.error("%s", error, exc_info=error)


@asynccontextmanager
async def open_scope(*mounts: Mount) -> AsyncIterator[Scope]:
    """Start `mounts` in a root scope. They stop in reverse order, also under cancellation."""
    async with task_group() as tasks:
        root = Scope(tasks)
        try:
            await root.mount(*mounts)
            yield root
        finally:
            await root.aclose()
