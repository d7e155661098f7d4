"""Wakes a task that does something each time there is news."""

import anyio


class Bell:
    """Rings that come while its one listener is busy count as one."""

    def __init__(self) -> None:
        self._rung = anyio.Event()

    def ring(self) -> None:
        self._rung.set()

    async def wait(self) -> None:
        await self._rung.wait()
        self._rung = anyio.Event()
