from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from dsh_kernel import Next, Swap


class SwapGate:
    """Keeps tool calls and swaps apart.

    A waiting swap does not hold new calls back: a running call may depend on a subagent's.
    """

    def __init__(self) -> None:
        self._calls = 0
        self._swapping = False
        self._changed = anyio.Event()

    @asynccontextmanager
    async def passing(self) -> AsyncIterator[None]:
        while self._swapping:
            await self._changed.wait()
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            self._notify()

    async def around_swap(self, swap: Swap, rest: Next[Swap, None]) -> None:
        while self._swapping or self._calls:
            await self._changed.wait()
        self._swapping = True
        try:
            await rest(swap)
        finally:
            self._swapping = False
            self._notify()

    def _notify(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()
