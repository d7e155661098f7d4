"""The program of a worker's process. Its standard input is a socket that leads to the driver."""

import asyncio
import logging
import os
import socket

import anyio
from typing_extensions import override

from dsh_batch_attempt import Worker, collect_rarely
from dsh_batch_local._line import Line, open_line
from dsh_kernel import task_group


def main() -> None:
    # Whatever a plugin starts must not inherit it.
    end = socket.socket(fileno=os.dup(0))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    collect_rarely()
    anyio.run(_serve, end)


class _ToDriver(logging.Handler):
    """Only the driver knows of the progress bar, and of --debug."""

    def __init__(self, line: Line) -> None:
        super().__init__()
        self._line = line
        self._loop = asyncio.get_running_loop()

    @override
    def emit(self, record: logging.LogRecord) -> None:
        self.format(record)  # It turns the traceback into text.
        plain = {**vars(record), "msg": record.getMessage(), "args": None, "exc_info": None}
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._line.send, (None, plain))


async def _serve(end: socket.socket) -> None:
    worker = Worker()

    async def answer(number: int, method: str, arguments: tuple[object, ...]) -> None:
        line.send((number, await getattr(worker, method)(*arguments)))

    try:
        async with open_line(end) as line, task_group() as calls:
            logging.getLogger("dsh").addHandler(_ToDriver(line))
            async for call in line.received():
                calls.start_soon(answer, *call)
    finally:
        await worker.close()
