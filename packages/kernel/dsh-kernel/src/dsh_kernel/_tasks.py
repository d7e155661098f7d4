import math
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup

T = TypeVar("T")

_BRIEF_SECONDS = 0.005


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """Background tasks for a block: they are cancelled and awaited when it ends.

    A lone exception is raised as itself, not in a group, so that callers can catch it by type.
    """
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
            tasks.cancel_scope.cancel()
        return
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        [error] = group.exceptions
    raise error


class PausableDeadline:
    """Cancels `scope` after so many seconds from now, less those in which it was paused."""

    def __init__(self, seconds: float) -> None:
        self.scope = anyio.move_on_after(seconds)
        self._pauses = 0
        self._seconds_left = seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Pauses may overlap."""
        if not self._pauses:
            self._seconds_left = self.scope.deadline - anyio.current_time()
            self.scope.deadline = math.inf
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self.scope.deadline = anyio.current_time() + self._seconds_left


class BlockingCalls:
    """Blocking work of one kind, which goes to a thread unless the last call was brief.

    A trip to a thread and back takes about as long as an fsync on a fast disk.
    """

    def __init__(self) -> None:
        self._was_brief = False

    async def run(self, call: Callable[[], T]) -> T:
        def timed() -> T:
            began = time.monotonic()
            try:
                return call()
            finally:
                self._was_brief = time.monotonic() - began < _BRIEF_SECONDS

        if not self._was_brief:
            return await anyio.to_thread.run_sync(timed)
        await anyio.lowlevel.checkpoint()
        return timed()
