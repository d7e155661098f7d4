"""Stdin and stdout, kept for the protocol alone."""

import os
import select
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import anyio
from anyio import to_thread
from anyio.abc import ByteStream
from typing_extensions import override

T = TypeVar("T")

# A pipe that is ready takes this much without blocking. Making the descriptor non-blocking
# instead would also change it for whoever shares it, such as the user's terminal.
_SAFE_WRITE_BYTES: int = getattr(select, "PIPE_BUF", 65536)


class Wire(ByteStream):
    """Takes stdin and stdout from the rest of the process, for good.

    Afterwards a `print`, a C library or a child process writes to stderr, and reads nothing.
    """

    def __init__(self) -> None:
        self._input, self._output = os.dup(0), os.dup(1)  # Children do not inherit these.
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout.flush()
        sys.stdout = sys.stderr

    @override
    async def receive(self, max_bytes: int = 65536) -> bytes:
        if data := await _when_ready(anyio.wait_readable, os.read, self._input, max_bytes):
            return data
        raise anyio.EndOfStream

    @override
    async def send(self, item: bytes) -> None:
        sent = 0
        while sent < len(item):
            piece = item[sent : sent + _SAFE_WRITE_BYTES]
            sent += await _when_ready(anyio.wait_writable, os.write, self._output, piece)

    @override
    async def send_eof(self) -> None:
        """The client sees the end when the process exits, and so after the logs are closed."""

    @override
    async def aclose(self) -> None:
        await self.send_eof()


async def _when_ready(
    wait: Callable[[int], Awaitable[None]],
    transfer: Callable[..., T],
    descriptor: int,
    argument: int | bytes,
) -> T:
    if sys.platform == "win32":
        return await to_thread.run_sync(transfer, descriptor, argument, abandon_on_cancel=True)
    while True:
        with suppress(PermissionError):  # A plain file cannot be polled, and is always ready.
            await wait(descriptor)
        with suppress(BlockingIOError):
            return transfer(descriptor, argument)
