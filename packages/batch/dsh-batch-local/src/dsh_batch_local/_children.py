"""A worker in a process of its own, as the driver sees it."""

import asyncio
import logging
import socket
import subprocess
import sys
from contextlib import suppress
from itertools import count
from typing import Any

import anyio
from anyio import to_thread

from dsh_batch_attempt import WorkerLostError
from dsh_batch_local._line import Line, open_line

_EXIT_SECONDS = 30
# Collecting garbage during the imports would be wasted.
_PROGRAM = "import gc; gc.disable(); from dsh_batch_local._serving import main; main()"


class Child:
    def __init__(self) -> None:
        self._end, theirs = socket.socketpair()
        with theirs:
            # -P, because a cloned repository must plant no code. In a session of its own, so that
            # Ctrl-C reaches it only through the driver.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM],
                stdin=theirs.fileno(),
                start_new_session=True,
            )
        self._line: Line | None = None
        self._settled = anyio.Event()
        self._numbers = count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}

    async def call(self, method: str, *arguments: object) -> Any:
        if not self._settled.is_set():
            await self._settled.wait()
        if self._line is None:
            raise self._lost()
        number = next(self._numbers)
        self._line.send((number, method, arguments))
        answer = self._waiting[number] = asyncio.Future()
        try:
            return await answer
        finally:
            del self._waiting[number]

    async def live(self) -> None:
        """Carry its answers. The process ends when this is cancelled, or the driver dies."""
        try:
            async with open_line(self._end) as self._line:
                self._settled.set()
                async for number, value in self._line.received():
                    if number is None:
                        logging.getLogger("dsh").handle(logging.makeLogRecord(value))
                    elif (answer := self._waiting.get(number)) and not answer.done():
                        answer.set_result(value)
        finally:
            self._line = None
            self._settled.set()
            with anyio.CancelScope(shield=True):
                await to_thread.run_sync(self._reap)
            for answer in self._waiting.values():
                if not answer.done():
                    answer.set_exception(self._lost())

    def _reap(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        self._process.kill()
        self._process.wait()

    def _lost(self) -> WorkerLostError:
        remedy = "If memory ran out, lower --jobs."
        return WorkerLostError(f"it ended with status {self._process.returncode}. {remedy}")
