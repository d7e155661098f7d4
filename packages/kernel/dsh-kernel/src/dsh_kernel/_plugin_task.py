"""The task in which one plugin lives.

anyio's cancel scopes must be entered and left by one task, in order. Giving each plugin its own
task is what lets plugins stop in any order, at the request of any other task.
"""

from collections.abc import Callable, Mapping

import anyio
from anyio.abc import TaskGroup

from dsh_kernel._errors import PluginError
from dsh_kernel._plan import Mount

STOP_SECONDS = 15.0


class PluginTask:
    def __init__(self, mount: Mount, on_crash: Callable[[PluginError], None]) -> None:
        self.mount = mount
        self.service: object = None
        self._on_crash = on_crash
        self._error: PluginError | None = None
        # Shielded, or one cancellation would hit providers and their consumers all at once.
        self._life = anyio.CancelScope(shield=True)
        self._ready, self._stop, self._done = anyio.Event(), anyio.Event(), anyio.Event()

    async def start(self, tasks: TaskGroup, arguments: Mapping[str, object]) -> None:
        """Return once the plugin has yielded. A failed or cancelled start leaves nothing."""
        tasks.start_soon(self._live, arguments, name=self.mount.slot)
        try:
            await self._ready.wait()
        except BaseException:
            if not self._ready.is_set():
                self._life.cancel()
            await self.stop()
            raise
        if self._error:
            raise self._error

    async def stop(self) -> PluginError | None:
        """Return once the plugin has ended, with what went wrong in its teardown."""
        self._stop.set()
        self._life.deadline = anyio.current_time() + STOP_SECONDS
        with anyio.CancelScope(shield=True):
            await self._done.wait()
        return self._error

    async def _live(self, arguments: Mapping[str, object]) -> None:
        slot = self.mount.slot
        try:
            with self._life:
                async with self.mount.plugin.start(**arguments) as self.service:
                    key = self.mount.plugin.yields
                    if key and not isinstance(self.service, key):
                        raise TypeError(f"it must yield a {key.__name__}")
                    self._ready.set()
                    await self._stop.wait()
            if self._life.cancelled_caught:
                raise TimeoutError(f"it was cancelled after {STOP_SECONDS:g} s")
        except Exception as error:
            if not self._ready.is_set():
                self._error = PluginError(slot, "failed to start", error)
            elif self._stop.is_set():
                self._error = PluginError(slot, "failed to stop", error)
            else:
                self._on_crash(PluginError(slot, "crashed", error))
        finally:
            self._ready.set()
            self._done.set()
