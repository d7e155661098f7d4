"""The program of a worker's process. Its standard input is a socket that leads to the driver."""

import os
import socket

import anyio

from dsh_batch_attempt import Worker, collect_rarely
from dsh_batch_local._line import open_line
from dsh_kernel import task_group


def main() -> None:
    # Whatever a plugin starts must not inherit it.
    end = socket.socket(fileno=os.dup(0))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    collect_rarely()
    anyio.run(_serve, end)


async def _serve(end: socket.socket) -> None:
    worker = Worker()

    async def answer(number: int, method: str, arguments: tuple[object, ...]) -> None:
        line.send((number, await getattr(worker, method)(*arguments)))

    try:
        async with open_line(end) as line, task_group() as calls:
            async for call in line.received():
                calls.start_soon(answer, *call)
    finally:
        await worker.close()
