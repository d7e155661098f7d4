from collections.abc import Callable

import anyio
from typing_extensions import override

from dsh_agent import Agent
from dsh_jobs import Ending, Job, Work
from dsh_kernel import describe


class LocalJob(Job):
    def __init__(self, owner: Agent, work: Work) -> None:
        self.owner, self.work = owner, work
        self.id, self.status, self.detail, self.expected = "", "running", "", False
        self.error: Exception | None = None
        self._scope = anyio.CancelScope()
        self._ended = anyio.Event()
        self._waiters = 0

    async def run(self, on_end: Callable[["LocalJob"], None]) -> None:
        ending = Ending("killed")
        try:
            with self._scope:
                ending = await self.work.run()
        except Exception as error:
            self.error, ending = error, Ending("failed", describe(error))
        finally:
            killed = self.status == "stopping"
            self.status, self.detail = Ending("killed", self.detail) if killed else ending
            self.expected = killed or self._waiters > 0
            self._ended.set()
            on_end(self)

    @override
    async def wait(self) -> None:
        self._waiters += 1
        try:
            await self._ended.wait()
        finally:
            self._waiters -= 1

    @override
    def kill(self, reason: str = "") -> None:
        if self.status == "running":
            self.status, self.detail = "stopping", reason
            self._scope.cancel()
