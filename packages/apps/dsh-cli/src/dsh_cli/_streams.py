"""This process's standard streams, for a command that it stands in for."""

import os
import sys
from collections.abc import Callable

import anyio
import anyio.lowlevel
from anyio import to_thread
from anyio.abc import ByteReceiveStream, ByteSendStream
from typing_extensions import override

from dsh_shell import Relay

_TAIL_BYTES = 4096


def own_streams(on_failure: Callable[[OSError], object], tail: bytearray) -> Relay:
    """`tail` gets the end of the output. A terminal's keys are kept for answering questions.

    A failure of stdout ends the command, and goes to `on_failure`. One of stderr does neither.
    """
    is_fed = sys.stdin and not sys.stdin.isatty()
    return Relay(_Input() if is_fed else None, _Output(1, tail, on_failure), _Output(2, tail))


class _Input(ByteReceiveStream):
    @override
    async def receive(self, max_bytes: int = 65536) -> bytes:
        try:
            await anyio.wait_readable(0)
        except OSError:  # A file cannot be waited for, and need not be.
            await anyio.lowlevel.checkpoint()
        if data := os.read(0, max_bytes):
            return data
        raise anyio.EndOfStream

    @override
    async def aclose(self) -> None:
        """It is not ours to close."""


class _Output(ByteSendStream):
    def __init__(
        self,
        descriptor: int,
        tail: bytearray,
        on_failure: Callable[[OSError], object] | None = None,
    ) -> None:
        self._descriptor = descriptor
        self._tail = tail
        self._on_failure = on_failure

    @override
    async def send(self, item: bytes) -> None:
        self._tail[:] = (self._tail + item)[-_TAIL_BYTES:]
        # In a thread, because a slow reader must not stall the proxy's decisions.
        try:
            while item:
                item = item[await to_thread.run_sync(os.write, self._descriptor, item) :]
        except OSError as error:
            if self._on_failure:
                self._on_failure(error)
                raise anyio.BrokenResourceError from error

    @override
    async def aclose(self) -> None:
        """It is not ours to close."""
