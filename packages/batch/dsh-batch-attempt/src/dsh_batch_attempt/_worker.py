"""Hosts attempts. The meter stays with the driver, so each advances by questions and answers."""

import asyncio
import gc
from typing import NamedTuple

import anyio
from typing_extensions import override

from dsh_batch import Attempt, CustomAttempt, Meter, Outcome
from dsh_batch_attempt._attempt import run_attempt

_STARTING_AT_ONCE = 4
_START_SECONDS = 0.25
"""A start that takes longer is waiting for something other than the processor."""
_ENDED_BEFORE_COLLECTING = 64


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
        self.has_spoken = asyncio.Event()
        self.life = anyio.CancelScope()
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
        outcome = None
        with self.life:
            if isinstance(attempt, CustomAttempt):
                outcome = await attempt.run(self)
            else:
                outcome = await run_attempt(attempt, self)
        self._tell(Ended(outcome))

    def _tell(self, message: Message) -> asyncio.Future[bool]:
        answer = asyncio.Future[bool]()
        self._messages.put_nowait((message, answer))
        self.has_spoken.set()
        return answer


class Worker:
    """The arguments and results of its methods can be pickled."""

    def __init__(self) -> None:
        self._relays: dict[int, _Relay] = {}
        self._starting = asyncio.Semaphore(_STARTING_AT_ONCE)
        self._closed = False
        self._uncollected = 0

    async def ready(self) -> None:
        pass

    async def begin(self, key: int, attempt: Attempt) -> Message:
        # In turn, so that the first wait for the model while the others start. Started together,
        # all would ask at once, and leave the processor idle until the replies come.
        async with self._starting:
            if self._closed:
                return Ended(None)
            relay = self._relays[key] = _Relay(attempt)
            with anyio.move_on_after(_START_SECONDS):
                await relay.has_spoken.wait()
        return await self.advance(key, True)

    async def advance(self, key: int, answer: bool) -> Message:
        """Answer the attempt's last message, and wait for its next."""
        message = await self._relays[key].advance(answer)
        if isinstance(message, Ended):
            del self._relays[key]
            self._collect_if_due()
        return message

    def _collect_if_due(self) -> None:
        """Python's own schedule would let the remains of long attempts pile up."""
        self._uncollected += 1
        if self._uncollected >= max(len(self._relays), _ENDED_BEFORE_COLLECTING):
            self._uncollected = 0
            gc.collect()

    async def close(self) -> None:
        self._closed = True
        for relay in self._relays.values():
            relay.life.cancel()
        await asyncio.gather(*(relay.task for relay in self._relays.values()))
