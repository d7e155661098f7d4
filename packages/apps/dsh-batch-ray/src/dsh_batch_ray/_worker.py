"""The actor. The meter stays with the driver, so an attempt advances by questions and answers."""

import asyncio
from typing import NamedTuple

from typing_extensions import override

from dsh_batch import Attempt, Meter, Outcome
from dsh_batch_attempt import run_attempt


class Admit(NamedTuple):
    """May a model call start?"""


class Charge(NamedTuple):
    cost: float | None


class Ended(NamedTuple):
    outcome: Outcome | None


Message = Admit | Charge | Ended


class _Relay(Meter):
    def __init__(self, attempt: Attempt) -> None:
        self._messages = asyncio.Queue[tuple[Message, asyncio.Future[bool]]]()
        self._asked: asyncio.Future[bool] | None = None
        self.task = asyncio.create_task(self._run(attempt))

    @override
    async def admit(self) -> bool:
        return await self._tell(Admit())

    @override
    async def charge(self, cost: float | None) -> None:
        self._tell(Charge(cost))

    async def advance(self, answer: bool) -> Message:
        if self._asked and not self._asked.done():
            self._asked.set_result(answer)
        message, self._asked = await self._messages.get()
        return message

    async def _run(self, attempt: Attempt) -> None:
        self._tell(Ended(await run_attempt(attempt, self)))

    def _tell(self, message: Message) -> asyncio.Future[bool]:
        answer = asyncio.Future[bool]()
        self._messages.put_nowait((message, answer))
        return answer


class Worker:
    """Hosts many attempts, as the local runner does."""

    def __init__(self) -> None:
        self._relays: dict[int, _Relay] = {}

    async def ready(self) -> None:
        pass

    async def begin(self, key: int, attempt: Attempt) -> Message:
        self._relays[key] = _Relay(attempt)
        return await self.advance(key, True)

    async def advance(self, key: int, answer: bool) -> Message:
        """Answer the attempt's last message, and wait for its next."""
        message = await self._relays[key].advance(answer)
        if isinstance(message, Ended):
            del self._relays[key]
        return message

    async def close(self) -> None:
        tasks = [relay.task for relay in self._relays.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
