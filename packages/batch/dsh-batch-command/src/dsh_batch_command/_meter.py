import math
from contextlib import suppress
from typing import TextIO

import anyio
from typing_extensions import override

from dsh_batch import Meter
from dsh_llm import dollars


class BatchMeter(Meter):
    """Each cost is noted in `journal` at once, so that attempts which never finish count too."""

    def __init__(self, journal: TextIO, budget: float | None, per_minute: int | None) -> None:
        self._journal = journal
        self._budget = budget
        self._interval = 60 / per_minute if per_minute else 0
        self._next_call = -math.inf
        self._queue = anyio.Lock(fast_acquire=True)
        self._unpriced = False
        self.spent = 0.0
        journal.seek(0)
        for line in journal:
            with suppress(ValueError):
                self.spent += float(line)

    @property
    def refusal(self) -> str | None:
        if self._budget is None:
            return None
        if self._unpriced:
            return "A call's cost is unknown, so --budget cannot be kept. Give the model a price."
        if self.spent >= self._budget:
            return f"The budget is spent: {dollars(self.spent)}. Raise --budget to go on."
        return None

    @override
    async def admit(self) -> bool:
        async with self._queue:
            if self._interval and not self.refusal:
                await anyio.sleep_until(self._next_call)
                self._next_call = anyio.current_time() + self._interval
        return not self.refusal

    @override
    async def charge(self, cost: float | None) -> None:
        if cost is None:
            self._unpriced = True
        else:
            self.spent += cost
            # The break comes first, so that a torn number cannot run into the next.
            print(f"\n{cost:.12f}", end="", file=self._journal, flush=True)
